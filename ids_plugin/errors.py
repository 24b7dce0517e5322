"""Errors that a user can act on. Each message is one line with the cause and the remedy."""


class IdsError(Exception):
    """The job failed: an unreadable input, a damaged bundle, a dead worker."""

    exit_code = 1


class UsageError(IdsError):
    """The command line or the configuration asks for something that cannot work."""

    exit_code = 2
