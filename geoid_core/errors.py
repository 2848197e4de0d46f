"""The exceptions that users are meant to read."""


class GeoidError(Exception):
    """A failure the user can act on. The message is one line: the cause and, where there is one, the fix."""


class WeightsUnavailable(GeoidError):
    """The commands add the ways round it."""


class WouldOverwrite(GeoidError):
    """Going on would replace something that the user made. The commands add how to allow that."""
