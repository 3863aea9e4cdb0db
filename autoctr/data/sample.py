"""A synthetic click log whose true click probabilities are known."""

import filecmp
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from autoctr.data.columns.times import DAY
from autoctr.errors import UserError
from autoctr.files import scratch_folder
from autoctr.outputs import writing

SIZES = {"user_id": 2000, "ad_id": 400, "site": 24, "category": 16, "device": 3, "slot": 4, "format": 4, "browser": 6}
N_TAGS, MAX_TAGS = 20, 4
CHUNK_ROWS = 100_000
PLANTED = (("site", "category"), ("device", "slot", "format"))  # `browser` is noise

START = np.datetime64("2024-01-01T00:00:00")
N_DAYS = 14  # in one sample. That of the next seed follows it.
N_FORTNIGHTS = 1000  # after which the seeds start again from the first
AD_DAYS = 3  # every second ad runs for so long, and then a new one takes its place
N_AD_EFFECTS = 100_003
DRIFT_DAYS = 20  # in which a category's appeal rises and falls once


class World:
    """The effects are the same for every seed, so that one sample can test or update a model of an earlier one."""

    def __init__(self) -> None:
        rng = np.random.default_rng(2027)
        self.effects = {name: rng.normal(0, 0.3, SIZES[name]) for name in ("user_id", "ad_id", "site", "category")}
        self.tag_effects = rng.normal(0, 0.5, N_TAGS)
        self.pairs = rng.normal(0, 0.8, (SIZES["site"], 2)) @ rng.normal(0, 0.8, (2, SIZES["category"]))
        self.triples = 0.8 * np.einsum("i,j,k->ijk", [1, -1, 0.5], [1, -1, -1, 1], [-1, 1, 1, -1])
        self.ad_phases = rng.random(SIZES["ad_id"])
        self.short_ad_effects = rng.normal(0, 0.6, N_AD_EFFECTS)
        self.category_phases = rng.random(SIZES["category"])

    def rows(self, n_rows: int, seed: int) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """Chunks of rows in time order, each with its true probabilities."""
        for start in range(0, n_rows, CHUNK_ROWS):
            places = np.arange(start, min(start + CHUNK_ROWS, n_rows))
            days = N_DAYS * (seed % N_FORTNIGHTS + places / n_rows)
            yield self._chunk(days, np.random.default_rng([seed, start]))

    def _chunk(self, days: np.ndarray, rng: np.random.Generator) -> tuple[pa.Table, np.ndarray]:
        n = len(days)
        ids = {name: (size * rng.random(n) ** (3 if size > 100 else 1.2)).astype(int) for name, size in SIZES.items()}
        price = rng.lognormal(2, 0.8, n).round(2)
        age = rng.integers(18, 70, n)
        offsets = np.r_[0, rng.integers(0, MAX_TAGS + 1, n).cumsum()]
        tags = rng.integers(0, N_TAGS, offsets[-1])
        owners = np.repeat(np.arange(n), np.diff(offsets))
        logits = -1.9 + sum(effect[ids[name]] for name, effect in self.effects.items())
        logits += self.pairs[ids["site"], ids["category"]] + self.triples[ids["device"], ids["slot"], ids["format"]]
        logits += np.bincount(owners, self.tag_effects[tags], n) / np.diff(offsets).clip(1)
        hidden_age = rng.random(n) < 0.05
        logits += -0.4 * (np.log(price + 0.01) - 2) + np.where(hidden_age, 0, 0.4 * np.cos((age - 18) / 10))
        logits += 0.4 * np.sin(2 * np.pi * (days / DRIFT_DAYS + self.category_phases[ids["category"]]))
        ids["ad_id"], ad_logits = self._ads(ids["ad_id"], days)
        probabilities = 1 / (1 + np.exp(-logits - ad_logits))
        tag_lists = pa.ListArray.from_arrays(offsets.astype(np.int32), _named("tag", tags))
        columns = {
            "click": (rng.random(n) < probabilities).astype(np.int8),
            "shown_at": START + (days * DAY).astype("timedelta64[s]"),
            **{name: _named(name.removesuffix("_id"), codes) for name, codes in ids.items()},
            "price": price,
            "age": pa.array(age, mask=hidden_age),
            "tags": pc.binary_join(tag_lists, "|"),
        }
        return pa.table(columns), probabilities

    def _ads(self, places: np.ndarray, days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ad that holds each place on that day, and its effect. A short-lived one wears off as it runs."""
        generations, share_run = np.divmod(days / AD_DAYS + self.ad_phases[places], 1)
        is_short_lived = places % 2 == 0
        ads = np.where(is_short_lived, places + SIZES["ad_id"] * generations.astype(int), places)
        return ads, np.where(is_short_lived, self.short_ad_effects[ads % N_AD_EFFECTS] + 0.6 * (0.5 - share_run), 0)


def write(output: Path, n_rows: int, seed: int) -> float:
    """Stream a sample into a CSV or Parquet file, and return the best AUC that any model can expect on such rows."""
    if n_rows < 1:
        raise UserError(f"--rows must be at least 1, not {n_rows}.")
    with writing(output, "a synthetic sample", lambda path: _is_sample(path, {0, seed})) as draft:
        _write(draft, n_rows, seed)
    _, probabilities = next(World().rows(CHUNK_ROWS, seed))
    ordered = np.sort(probabilities)
    negatives_below = np.cumsum(1 - ordered) - (1 - ordered) / 2
    return float(ordered @ negatives_below / (ordered.sum() * (1 - ordered).sum()))


def _write(path: Path, n_rows: int, seed: int) -> None:
    schema = next(World().rows(1, seed))[0].schema
    with pa.output_stream(path) as stream:
        if path.suffix == ".parquet":
            writer = pyarrow.parquet.ParquetWriter(stream, schema)
        else:
            options = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
            writer = pyarrow.csv.CSVWriter(stream, schema, write_options=options)
        with writer:
            for table, _ in World().rows(n_rows, seed):
                writer.write_table(table)


def _is_sample(path: Path, seeds: set[int]) -> bool:
    """Only if it can be written again byte for byte. A user's own rows may have the sample's columns."""
    try:
        if path.suffix == ".parquet":
            file = pyarrow.parquet.ParquetFile(path)
            schema = file.schema_arrow
            batches = file.iter_batches()
        else:
            batches = pyarrow.csv.open_csv(path)
            schema = batches.schema
        if schema.names != next(World().rows(1, 0))[0].column_names:
            return False
        n_rows = sum(map(len, batches))
    except (OSError, pa.ArrowException):
        return False
    with scratch_folder() as scratch:
        for seed in seeds:
            _write(again := scratch / f"{seed}-{path.name}", n_rows, seed)
            if filecmp.cmp(path, again, shallow=False):
                return True
    return False


def _named(prefix: str, codes: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(codes).cast(pa.string()), "")
