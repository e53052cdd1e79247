"""The errors that report a user's mistake. The command line prints them as one line."""


class InputError(ValueError):
    """A file, a setting or an argument cannot be used, and the message says why."""


class MissingExtraError(ImportError):
    """A feature needs an extra that is not installed."""
