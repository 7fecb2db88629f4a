"""The error that users are meant to see."""


class CaptionerError(Exception):
    """Bad input or a missing prerequisite. The message is one line that names the cause and says what to do."""
