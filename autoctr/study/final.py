"""The files of a search's final stage: finalists' scores over folds, and the networks that make up the winner."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import Field

from autoctr import checksums
from autoctr.config import FORMAT_VERSION, Config
from autoctr.errors import Damaged, UserError
from autoctr.files import remove, write_whole
from autoctr.serving.frozen import Member

MEND = "Run the same `autoctr search` again, which makes it anew, or restore it from a copy."


class Lineup(Config):
    """The winner's networks."""

    format_version: int = FORMAT_VERSION
    n_trials: int  # that the study had when they were chosen
    networks: tuple[Member, ...] = Field(min_length=1)
    seconds: float = 0  # that their refits took


@dataclass(frozen=True)
class FoldScores:
    logits: np.ndarray  # for each training and validation row, by the network that didn't train on it
    n_epochs: float  # to the best check, on average
    seconds: float


class FinalFolder:
    """A lineup is `planned` while its networks train, and replaces the `finished` one only once they all have."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._planned = path / "planned.yaml"
        self._finished = path / "finished.yaml"

    @property
    def planned(self) -> Lineup | None:
        try:
            return Lineup.read(self._planned)
        except UserError:  # none, or damaged: it is then planned again
            return None

    @property
    def finished(self) -> Lineup | None:
        if not self._finished.exists():
            return None
        try:
            return Lineup.read(self._finished)
        except UserError as error:
            raise Damaged(self._finished, error, MEND) from None

    def plan(self, lineup: Lineup) -> None:
        lineup.write(self._planned)

    def finish(self, lineup: Lineup) -> None:
        lineup.write(self._finished)
        remove(self._planned)
        needed = {self.weights(member).stem for member in lineup.networks if member.refit}
        for file in self.path.glob("network-*"):
            if file.stem not in needed:
                remove(file)

    def weights(self, member: Member) -> Path:
        """Named by all that decides them, so that a later lineup finds those that it shares with an earlier one."""
        assert member.refit
        return self.path / f"network-{member.trial}-{member.refit.seed}-{member.refit.n_steps}.safetensors"

    def keep_weights(self, member: Member, weights: bytes) -> None:
        file = self.weights(member)
        write_whole(file, weights)
        checksums.write(file.with_suffix(".sha256"), [file])

    def read_weights(self, member: Member) -> bytes:
        file = self.weights(member)
        checksums.verify(file.with_suffix(".sha256"), MEND, [file])
        return file.read_bytes()

    def has_weights(self, member: Member) -> bool:
        try:
            self.read_weights(member)
        except Damaged:
            return False
        return True

    def keep_fold_scores(self, number: int, scores: FoldScores) -> None:
        packed = io.BytesIO()
        np.savez(packed, logits=scores.logits, n_epochs=scores.n_epochs, seconds=scores.seconds)
        write_whole(self.path / f"folds-{number}.npz", packed.getvalue())

    def fold_scores(self) -> dict[int, FoldScores]:
        """By trial. A damaged file counts as none, so its folds are run again."""
        found = {}
        for file in sorted(self.path.glob("folds-*.npz")):
            try:
                with np.load(file) as saved:
                    scores = FoldScores(saved["logits"], float(saved["n_epochs"]), float(saved["seconds"]))
            except (zipfile.BadZipFile, KeyError, ValueError, EOFError):
                continue
            found[int(file.stem.removeprefix("folds-"))] = scores
        return found
