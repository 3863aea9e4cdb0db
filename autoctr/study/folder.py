"""What lies where in a study folder. No path in it is absolute, so it can be moved."""

import io
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import BaseFileLock, FileLock, Timeout
from safetensors import SafetensorError, safe_open

from autoctr import checksums
from autoctr.checksums import CHECKSUMS
from autoctr.config import FORMAT_VERSION, Config
from autoctr.data.columns.schema import Schema
from autoctr.data.dataset import ENCODERS, Provenance, load_array
from autoctr.data.encode.tables import LookupTables
from autoctr.errors import Damaged, UserError
from autoctr.files import PARTIAL, remove, write_whole
from autoctr.study.final import MEND, FinalFolder
from autoctr.training.encoded_log import EncodedLog

MANIFEST = "study.yaml"
LOCK = "lock"
DEFAULT_ROOT = Path("studies")
WHOLE = "nothing"  # what an ablation removes from the winner as it is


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


class TimeSpent(Config):
    """On a study, so that a resumed search can go on with its time budget."""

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
        self.data = path / "data"
        self.database = path / "study.db"
        self.best = path / "best.yaml"
        self.report = path / "report.html"
        self.ablation = path / "ablation.json"
        self.linear_scores = path / "linear.json"
        self.refresh_gains = path / "refresh.json"
        self.final = FinalFolder(path / "final")
        self._time_spent = path / "clock.json"
        self._lock = path / LOCK

    @classmethod
    def find(cls, given: str | Path | None) -> "StudyFolder":
        """A study by path or by name, or else the latest one."""
        for path in _latest_first() if given is None else _places_of(Path(given).expanduser()):
            folder = cls(path)
            if folder.exists:
                folder.refuse_foreign_manifest()
                return folder
        raise UserError(f"There is no study in {given or DEFAULT_ROOT}. Start one with `autoctr search`.")

    @property
    def exists(self) -> bool:
        return (self.path / MANIFEST).is_file()

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.read(self.path / MANIFEST)

    def refuse_foreign_manifest(self) -> None:
        """Another program's study.yaml must not pass for ours."""
        Manifest.read(self.path / MANIFEST)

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
            LookupTables().read(self.data / ENCODERS, self.encoded_log.dataset().catalog.table_keys)

    @property
    def time_spent(self) -> TimeSpent:
        try:
            return TimeSpent.read(self._time_spent)
        except UserError:  # none yet, or damaged: it only shortens a resumed time budget
            return TimeSpent()

    @time_spent.setter
    def time_spent(self, spent: TimeSpent) -> None:
        spent.write(self._time_spent)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees the lock however the process ends. A folder that never became a study is removed."""
        self._refuse_other_contents()
        new_folders = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        lock = self._acquire_lock()
        try:
            self._remove_drafts()
            yield
        finally:
            lock.release()
            if not self.exists:
                remove(self._lock)
                _remove_if_empty(new_folders)

    def weights(self, number: int) -> Path:
        return self.path / "weights" / f"{number}.safetensors"

    def checkpoint(self, number: int) -> Path:
        return self.path / "checkpoints" / f"{number}.safetensors"

    def read_checkpoint(self, number: int) -> bytes | None:
        """Without a whole one, the trial starts again."""
        file = self.checkpoint(number)
        return file.read_bytes() if _holds_tensors(file) else None

    def read_weights(self, number: int) -> bytes:
        file = self.weights(number)
        self._verify(number, file)
        if not _holds_tensors(file):
            raise Damaged(file, "it is cut short or overwritten", MEND)
        return file.read_bytes()

    def valid_logits(self, number: int) -> torch.Tensor:
        file = self._logits(number)
        self._verify(number, file)
        return torch.tensor(load_array(file))

    def keep(self, number: int, weights: bytes | None, valid_logits: np.ndarray) -> None:
        packed_logits = io.BytesIO()
        np.save(packed_logits, valid_logits)
        contents = {self._logits(number): packed_logits.getvalue()}
        if weights is not None:
            contents[self.weights(number)] = weights
        for file, content in contents.items():
            write_whole(file, content)
        checksums.write(self._checksums(number), contents)

    def drop_weights_except(self, numbers: Collection[int]) -> None:
        """Where designs can be refitted, any trial may join the winner, so all keep their logits."""
        pattern = "[0-9]*.safetensors" if self.encoded_log.has_refit_rows else "[0-9]*"
        for file in (self.path / "weights").glob(pattern):
            if file.stem.isdigit() and int(file.stem) not in numbers:
                file.unlink()

    def _logits(self, number: int) -> Path:
        return self.weights(number).with_suffix(".npy")

    def _checksums(self, number: int) -> Path:
        return self.weights(number).with_suffix(".sha256")

    def _verify(self, number: int, file: Path) -> None:
        if not file.is_file():
            raise Damaged(file, "it is missing", MEND)
        if self._checksums(number).exists():  # version 1 wrote none
            checksums.verify(self._checksums(number), MEND, [file])

    def _refuse_other_contents(self) -> None:
        if self.exists:
            self.refuse_foreign_manifest()
        elif self.path.exists() and not _holds_only_leftovers(self.path):
            raise UserError(f"{self.path} exists and is not a study. Choose another folder with --study.")

    def _acquire_lock(self) -> BaseFileLock:
        lock = FileLock(self._lock, blocking=False, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            message = f"Another search is running in {self.path}. Wait for it, or pass another --study."
            raise UserError(message) from None
        return lock

    def _remove_drafts(self) -> None:
        """A killed search leaves the files that it was writing."""
        for pattern in (f"{PARTIAL}*", f"*/{PARTIAL}*"):
            for draft in list(self.path.glob(pattern)):
                remove(draft)


def _holds_tensors(file: Path) -> bool:
    try:
        with safe_open(file, "numpy"):
            return True
    except (OSError, SafetensorError):
        return False


def _holds_only_leftovers(path: Path) -> bool:
    """Of a search that was killed before it wrote the manifest."""

    def is_leftover(entry: Path) -> bool:
        is_our_lock = entry.name == LOCK and entry.is_file() and entry.stat().st_size == 0
        return is_our_lock or entry.name.startswith(PARTIAL)

    return path.is_dir() and all(is_leftover(entry) for entry in path.iterdir())


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        if not any(folder.iterdir()):
            folder.rmdir()


def _places_of(given: Path) -> list[Path]:
    """It may be a study's folder, a file in that folder, or a study's name."""
    return [given.parent if given.is_file() else given, DEFAULT_ROOT / given]


def _latest_first() -> list[Path]:
    folders = [database.parent for database in DEFAULT_ROOT.glob("*/study.db")]
    return sorted(folders, key=_last_change, reverse=True)


def _last_change(folder: Path) -> float:
    """By the JSON and YAML files, which only a search or an ablation writes."""
    files = [*folder.glob("*.json"), *folder.glob("*.yaml")]
    return max((file.stat().st_mtime for file in files), default=0)
