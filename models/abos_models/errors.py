"""The error that a user can act on."""


class AbosError(Exception):
    """Bad input or an unusable file. The message is one line that names the cause."""
