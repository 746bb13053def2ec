"""The `abos` command: find where a person appears in pictures and footage."""

__version__ = "0.2.0"
