"""Expected errors, whose messages are shown to the user."""

import traceback


class InvalidInputError(Exception):
    """A file, setting or argument can't be used. The message says what, where, and what to do."""


class Abstention(Exception):
    """The input is readable, but no number from it would be founded. The message is the reason."""


class DeliveryError(Exception):
    """A peer didn't confirm that it has what we sent. The message says why, and holds no patient data."""


class DeliveryRefusedError(DeliveryError):
    """A peer declined what we sent, so it certainly doesn't have it."""


class PeerUnreachableError(DeliveryError):
    """No connection or association could be established, so nothing was sent."""


def format_redacted_traceback(error: BaseException) -> str:
    """Format the type and traceback of error for the log, without its message, which may contain patient data."""
    return f"{type(error).__name__} at\n{''.join(traceback.format_tb(error.__traceback__)[-3:])}"
