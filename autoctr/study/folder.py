"""What lies where in a study folder. No path in it is absolute, so it can be moved."""

import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout

from autoctr.config import FORMAT_VERSION, Config
from autoctr.data.columns.schema import Schema
from autoctr.data.dataset import Provenance
from autoctr.errors import UserError
from autoctr.files import PARTIAL, remove, write_whole
from autoctr.serving.folder import Source

MANIFEST = "study.yaml"
DEFAULT_ROOT = Path("studies")


class Manifest(Config):
    """What a study is about. None of it may change on a resume."""

    format_version: int = FORMAT_VERSION
    name: str
    id: str
    reading: Schema
    request: dict[str, Any]  # the flags that led to `reading`
    data: Provenance
    space: dict[str, Any]
    max_params: int | None = None
    max_latency: float | None = None

    @property
    def shared_name(self) -> str:
        """In a team's database, where others may search the same data."""
        return f"{self.name}-{self.id}"


class Clock(Config):
    total: float = 0  # seconds, over all runs
    unfinished: float = 0  # seconds of the time budget used by a run that was cut off


class Ablation(Config):
    """Validation AUCs, one for each seed."""

    format_version: int = FORMAT_VERSION
    trial: int
    whole: list[float]
    without: dict[str, list[float]]


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database, self.best, self.report = path / "study.db", path / "best.yaml", path / "report.html"
        self.data, self.ablation, self._clock = path / "data", path / "ablation.json", path / "clock.json"

    @classmethod
    def find(cls, given: str | Path | None) -> "StudyFolder":
        """A study by path or by name, or else the latest one."""
        if given is None:
            candidates = sorted((db.parent for db in DEFAULT_ROOT.glob("*/study.db")), key=_last_change, reverse=True)
        else:
            path = Path(given).expanduser()
            candidates = [path.parent if path.is_file() else path, DEFAULT_ROOT / path]
        for path in candidates:
            if (folder := cls(path)).exists and folder.manifest:
                return folder
        raise UserError(f"There is no study in {given or DEFAULT_ROOT}. Start one with `autoctr search`.")

    @property
    def exists(self) -> bool:
        return (self.path / MANIFEST).is_file()

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.read(self.path / MANIFEST)

    @property
    def source(self) -> Source:
        if not self.data.is_dir():
            raise UserError(f"{self.data} is missing. Run the same `autoctr search` again to rebuild it.")
        return Source(self.data, self.manifest.reading, self.manifest.data)

    @property
    def clock(self) -> Clock:
        return Clock.read(self._clock) if self._clock.exists() else Clock()

    @clock.setter
    def clock(self, clock: Clock) -> None:
        clock.write(self._clock)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees the lock however the process ends. A folder that never became a study is removed."""
        own = ("lock", "data", PARTIAL)
        if self.path.exists() and not self.exists:
            is_ours = self.path.is_dir() and all(entry.name.startswith(own) for entry in self.path.iterdir())
            if not is_ours or (self.data.exists() and not (self.data / "label.npy").exists()):
                raise UserError(f"{self.path} exists and is not a study. Choose another folder with --study.")
        made = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / "lock", blocking=False, thread_local=False).acquire().lock
        except Timeout:
            raise UserError(
                f"Another search is running in {self.path}. Wait for it, or pass another --study."
            ) from None
        try:
            for draft in (*self.path.glob(f"{PARTIAL}*"), *self.path.glob(f"*/{PARTIAL}*")):
                remove(draft)
            yield
        finally:
            lock.release()
            if not self.exists:
                remove(self.data)
                remove(self.path / "lock")
                for folder in made:
                    if not any(folder.iterdir()):
                        folder.rmdir()

    def weights(self, number: int) -> Path:
        return self.path / "weights" / f"{number}.safetensors"

    def checkpoint(self, number: int) -> Path:
        return self.path / "checkpoints" / f"{number}.safetensors"

    def valid_logits(self, number: int) -> torch.Tensor:
        return torch.from_numpy(np.load(self.weights(number).with_suffix(".npy")))

    def keep(self, number: int, weights: bytes, valid_logits: np.ndarray) -> None:
        np.save(packed := io.BytesIO(), valid_logits)
        write_whole(self.weights(number).with_suffix(".npy"), packed.getvalue())
        write_whole(self.weights(number), weights)

    def drop_weights_except(self, numbers: Collection[int]) -> None:
        for file in (self.path / "weights").glob("[0-9]*"):
            if file.stem.isdigit() and int(file.stem) not in numbers:
                file.unlink()


def _last_change(folder: Path) -> float:
    return max(file.stat().st_mtime for file in folder.glob("*.[jy]*"))
