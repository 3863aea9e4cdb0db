"""A click log encoded once into a folder of compact arrays, which every trial maps."""

import math
import mmap
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any, Literal

import numpy as np

from autoctr.config import Config
from autoctr.data.columns import ids
from autoctr.data.columns.schema import Schema
from autoctr.data.encode.catalog import Catalog
from autoctr.data.encode.channels import Channels
from autoctr.data.encode.fields import MAX_COMBINATIONS, Encoding, make_fields
from autoctr.data.encode.gaps import Gaps, Tally
from autoctr.data.labelled import SavedColumns
from autoctr.data.log import ClickLog, DataRequest, read_log
from autoctr.data.read.column import Column
from autoctr.data.read.table import OnProgress
from autoctr.errors import Damaged, UserError

Role = Literal["train", "valid", "test"]
ENCODERS = "encoders"
REFIT = "refit"  # the subfolder in which the validation rows count as training rows
JUDGING_ARRAYS = ("label", "weight", "impressions", "group", "cluster")
WAS_VALID = "was_valid"  # the array there that marks them
CLOSES_FILE: dict[str, Any] = {"trackfd": False} if sys.version_info >= (3, 13) else {}  # GPU images still have 3.12


class Provenance(Config):
    """What it takes to recognise the data again and to repeat its split."""

    fingerprints: dict[str, str]
    seed: int
    rows: dict[str, int]
    cut: tuple[str, ...] | None = None  # the parts that were cut out of `train`, if not all that have no fingerprint
    periods: dict[str, tuple[str, str]] | None = None  # each part's first and last time, if they are in time order

    @classmethod
    def of(cls, request: DataRequest, log: ClickLog) -> "Provenance":
        sizes = {role: len(rows) for role, rows in log.split.rows.items()}
        provenance = cls(
            fingerprints=request.fingerprints, seed=request.seed, rows=sizes, periods=log.split.periods or None
        )
        cut = tuple(log.split.cut_roles)
        return provenance if cut == provenance.cut_roles else provenance.replace(cut=cut)

    @property
    def cut_roles(self) -> tuple[str, ...]:
        return self.cut or tuple(role for role in ("valid", "test") if role not in self.fingerprints)

    def has_rows_of(self, other: "Provenance") -> bool:
        return (self.fingerprints, self.seed, self.rows) == (other.fingerprints, other.seed, other.rows)


@dataclass(frozen=True)
class Dataset:
    """Every array holds the training rows, then the validation rows, then the test rows, each part shuffled."""

    catalog: Catalog
    arrays: Channels  # with `label`, and maybe `weight`, `impressions`, `group` and `cluster`
    sizes: dict[str, int]

    @classmethod
    def open(cls, folder: Path, provenance: Provenance) -> "Dataset":
        arrays = {file.stem: load_array(file) for file in sorted(folder.glob("*.npy"))}
        catalog = Catalog.load(folder / ENCODERS)
        richest = Encoding(label_statistics=True, n_combinations=MAX_COMBINATIONS, weak_combinations=True, history=True)
        fields = make_fields(catalog, richest)
        if lost := {"label", *(channel for field in fields for channel in field.channels)} - set(arrays):
            raise Damaged(folder / f"{min(lost)}.npy", "it is missing")
        return cls(catalog, arrays, provenance.rows)

    @classmethod
    def open_refit(cls, folder: Path, provenance: Provenance) -> "Dataset":
        rows = provenance.rows
        joined = rows | {"train": rows["train"] + rows["valid"], "valid": 0}
        return cls.open(folder / REFIT, provenance.replace(rows=joined))

    @property
    def n_bytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())

    def rows(self, role: Role) -> range:
        start = {"train": 0, "valid": self.sizes["train"], "test": self.sizes["train"] + self.sizes["valid"]}[role]
        return range(start, start + self.sizes[role])

    def held_out_gaps(self) -> dict[str, Gaps]:
        tally = Tally(self.catalog.columns)
        tally.add({name: array[self.sizes["train"] :] for name, array in self.arrays.items()})
        return tally.gaps

    def without_test(self) -> "Dataset":
        end = self.rows("valid").stop
        arrays = {name: array[:end] for name, array in self.arrays.items()}
        return Dataset(self.catalog, arrays, self.sizes | {"test": 0})


def read_with_provenance(request: DataRequest, on_progress: OnProgress) -> tuple[ClickLog, Provenance]:
    """The files are hashed while they are read, as reading leaves a core partly idle."""

    def hash_ahead() -> None:
        with suppress(UserError, OSError):  # it is raised again below, unless the reading has more to say
            _ = request.fingerprints

    hashing = threading.Thread(target=hash_ahead, daemon=True)  # so that an error need not wait for it
    hashing.start()
    log = read_log(request, on_progress)
    hashing.join()
    return log, Provenance.of(request, log)


def saved_columns(folder: Path, role: str, schema: Schema) -> SavedColumns:
    """A held-out part of a timed log as it was read, in the order of the data set's arrays."""
    return SavedColumns(folder / role, schema.needed_columns)


def load_array(file: Path) -> np.ndarray:
    """Mapped. `np.load` would keep the file open, and a wide log has more channels than a process may open files."""
    try:
        with file.open("rb") as stream:
            np.lib.format.read_magic(stream)
            shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
            mapped = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ, **CLOSES_FILE)
            cells = np.frombuffer(mapped, dtype, math.prod(shape), stream.tell())
        return cells.reshape(shape, order="F" if is_fortran else "C")
    except (ValueError, EOFError, SyntaxError, TokenError) as error:
        raise Damaged(file, error) from None


def judging_arrays(log: ClickLog) -> Channels:
    """What scores are judged against, in file order."""
    arrays = log.outcomes.arrays()
    if log.schema.group:
        arrays["group"] = group_numbers(log.table.column(log.schema.group))
    if log.split.clusters is not None:
        arrays["cluster"] = log.split.clusters
    return arrays


def group_numbers(column: Column) -> np.ndarray:
    return ids.merged(column).codes.astype(np.int32)
