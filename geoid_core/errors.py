"""The exceptions that users are meant to read. They name no command-line flag: the commands add those."""

from pathlib import Path


class GeoidError(Exception):
    """A failure the user can act on. The message is one line: the cause and, where there is one, the fix."""

    def __init__(self, cause: str, **try_with: object) -> None:
        """`try_with` names arguments or settings that would get round it, for each front end to spell its own way."""
        super().__init__(cause)
        self.cause = cause
        self.try_with = try_with

    def __reduce__(self) -> tuple:
        """For other processes. The subclasses' constructors take other arguments."""
        return type(self).__new__, (type(self), self.cause), vars(self)

    def __str__(self) -> str:
        changes = ", ".join(f"{name}={value!r}" for name, value in self.try_with.items())
        return f"{self.cause} Try {changes}." if changes else self.cause


class WeightsUnavailable(GeoidError):
    """A model could not be downloaded or read."""


class TooLarge(GeoidError):
    """A picture is past the stated limit."""


class WouldOverwrite(GeoidError):
    """Going on would replace something that the user made."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Write somewhere else, or allow it to be replaced.", overwrite=True)


class NotProcessed(GeoidError):
    """What was given to train on is a capture, and not yet a dataset."""

    def __init__(self, capture: Path) -> None:
        super().__init__(f"{capture} has no material maps. Process it first.")
        self.capture = capture
