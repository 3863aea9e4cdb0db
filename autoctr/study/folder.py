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
from safetensors import SafetensorError, safe_open

from autoctr import checksums
from autoctr.checksums import CHECKSUMS
from autoctr.config import FORMAT_VERSION, Config
from autoctr.data.columns.schema import Schema
from autoctr.data.dataset import ENCODERS, Provenance, load_array
from autoctr.data.encode.tables import Tables
from autoctr.errors import Damaged, UserError
from autoctr.files import PARTIAL, remove, write_whole
from autoctr.study.final import MEND, FinalFolder
from autoctr.training.encoded_log import EncodedLog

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
    warnings: tuple[str, ...] = ()  # from reading the data. Version 1 kept none.

    @property
    def shared_name(self) -> str:
        """In a team's database, where others may search the same data."""
        return f"{self.name}-{self.id}"


class Clock(Config):
    total: float = 0  # seconds, over all runs
    unfinished: float = 0  # seconds of the time budget used by a run that was cut off
    budget: float | None = None  # that run's time budget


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
        self.baseline = path / "baseline.json"
        self.refresh_gains = path / "refresh.json"
        self.final = FinalFolder(path / "final")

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
    def encoded_log(self) -> EncodedLog:
        if not self.data.is_dir():
            raise UserError(f"{self.data} is missing. Run the same `autoctr search` again to rebuild it.")
        return EncodedLog(self.data, self.manifest.reading, self.manifest.data, self.manifest.max_params)

    def verify_data(self) -> None:
        """Version 1 wrote no checksums. There, only what can't be opened is found."""
        if (self.encoded_log.folder / CHECKSUMS).exists():
            checksums.verify(self.data / CHECKSUMS, MEND)
        else:
            Tables().read(self.data / ENCODERS, self.encoded_log.dataset().catalog.table_keys)

    @property
    def clock(self) -> Clock:
        try:
            return Clock.read(self._clock)
        except UserError:  # none yet, or damaged: it only shortens a resumed time budget
            return Clock()

    @clock.setter
    def clock(self, clock: Clock) -> None:
        clock.write(self._clock)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees the lock however the process ends. A folder that never became a study is removed."""
        if self.exists:
            Manifest.read(self.path / MANIFEST)  # or another program's study.yaml would pass
        elif self.path.exists() and not (self.path.is_dir() and all(map(_is_left_by_us, self.path.iterdir()))):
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
                remove(self.path / "lock")
                for folder in made:
                    if not any(folder.iterdir()):
                        folder.rmdir()

    def weights(self, number: int) -> Path:
        return self.path / "weights" / f"{number}.safetensors"

    def checkpoint(self, number: int) -> Path:
        return self.path / "checkpoints" / f"{number}.safetensors"

    def read_checkpoint(self, number: int) -> bytes | None:
        """Without a whole one, the trial starts again."""
        return self.checkpoint(number).read_bytes() if _holds_tensors(self.checkpoint(number)) else None

    def read_weights(self, number: int) -> bytes:
        file = self._verified(self.weights(number))
        if not _holds_tensors(file):
            raise Damaged(file, "it is cut short or overwritten", MEND)
        return file.read_bytes()

    def valid_logits(self, number: int) -> torch.Tensor:
        return torch.tensor(load_array(self._verified(self.weights(number).with_suffix(".npy"))))

    def keep(self, number: int, weights: bytes | None, valid_logits: np.ndarray) -> None:
        np.save(packed := io.BytesIO(), valid_logits)
        contents = {self.weights(number).with_suffix(".npy"): packed.getvalue()}
        if weights is not None:
            contents[self.weights(number)] = weights
        for file, content in contents.items():
            write_whole(file, content)
        checksums.write(self.weights(number).with_suffix(".sha256"), contents)

    def drop_weights_except(self, numbers: Collection[int]) -> None:
        """Where designs can be refitted, any trial may join the winner, so all keep their logits."""
        pattern = "[0-9]*.safetensors" if self.encoded_log.has_refit_rows else "[0-9]*"
        for file in (self.path / "weights").glob(pattern):
            if file.stem.isdigit() and int(file.stem) not in numbers:
                file.unlink()

    def _verified(self, file: Path) -> Path:
        if not file.is_file():
            raise Damaged(file, "it is missing", MEND)
        if (listing := file.with_suffix(".sha256")).exists():  # version 1 wrote none
            checksums.verify(listing, MEND, [file])
        return file


def _holds_tensors(file: Path) -> bool:
    try:
        with safe_open(file, "numpy"):
            return True
    except (OSError, SafetensorError):
        return False


def _is_left_by_us(entry: Path) -> bool:
    """By a search that was killed before it wrote the manifest."""
    return entry.name.startswith(PARTIAL) or (entry.name == "lock" and entry.is_file() and not entry.stat().st_size)


def _last_change(folder: Path) -> float:
    return max(file.stat().st_mtime for file in folder.glob("*.[jy]*"))
