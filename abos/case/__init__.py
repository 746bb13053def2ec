"""`Case`, the library's entry point: a store, with a method for each command. Every logged action starts here.

Heavy imports are inside the methods, so that a command loads only what it needs.
"""

from abos.case.whole import Case

__all__ = ["Case"]
