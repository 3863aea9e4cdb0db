"""The exceptions that users are meant to see."""

from pathlib import Path


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the mend."""


class Damaged(UserError):
    """A file that autoctr wrote is no longer as it was written."""

    def __init__(self, path: Path, cause: object, mend: str = "Restore it from a copy.") -> None:
        super().__init__(path, str(cause)[:200], mend)
        self.path, self.cause, self.mend = self.args

    def __str__(self) -> str:
        return f"{self.path} is damaged ({self.cause}). {self.mend}"
