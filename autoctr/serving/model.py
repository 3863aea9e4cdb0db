"""A model folder, loaded to score raw rows."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from safetensors import SafetensorError

from autoctr.data import split
from autoctr.data.columns import label
from autoctr.data.dataset import ENCODERS, outcomes
from autoctr.data.encode.catalog import Catalog
from autoctr.data.encode.columns import Channels
from autoctr.data.encode.tables import Tables
from autoctr.data.log import read_moments
from autoctr.data.read import names
from autoctr.data.read.column import Column
from autoctr.data.read.source import Batch, Source, batches, describe, fingerprint, parts_by_role
from autoctr.data.read.table import OnProgress, align, read_ahead
from autoctr.errors import UserError
from autoctr.serving import scores_file
from autoctr.serving.folder import CONFIG
from autoctr.serving.frozen import FrozenConfig, weights_file
from autoctr.serving.scorer import Scorer
from autoctr.training import devices
from autoctr.training.metrics import Judge, Scores


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    seen: bool = False  # the model was trained or chosen on some of these rows
    held_out: Scores | None = None  # then, on the others alone


class Model:
    """`config` is its frozen config."""

    def __init__(self, folder: str | os.PathLike[str], device: str | None = None) -> None:
        folder = Path(folder).expanduser()
        if not (folder / CONFIG).is_file():
            raise UserError(f"{folder} is not a model folder: it has no {CONFIG}. Make one with `autoctr export`.")
        self.config = config = FrozenConfig.read(folder / CONFIG)
        self._catalog, self._tables = Catalog.load(folder / ENCODERS), Tables()
        try:
            self._tables.read(folder / ENCODERS, self._catalog.table_keys)
            weights = [weights_file(folder, index).read_bytes() for index in range(len(config.networks))]
            scorer = Scorer(config.networks, weights, config.calibration, self._catalog)
        except (OSError, RuntimeError, SafetensorError, pa.ArrowException) as error:
            raise UserError(f"The model in {folder} is damaged. Export it again. ({str(error)[:300]})") from None
        self._scorer = scorer.to(device or devices.best())

    def predict(self, rows: Source) -> np.ndarray:
        """The probability of a positive label for each row, in order."""
        parts = [logits.sigmoid().numpy() for logits, _ in self._scored(rows)]
        return np.concatenate([np.empty(0), *parts])

    def write_scores(
        self,
        rows: Source,
        output: str | os.PathLike[str],
        carry: Sequence[str] = (),
        on_progress: OnProgress = lambda _: None,
    ) -> int:
        """Stream the scores, with the `carry` columns before them, into a CSV or Parquet file. Returns the count."""
        parts = ((logits.sigmoid().numpy(), cells) for logits, cells in self._scored(rows, carry, on_progress))
        return scores_file.write(Path(output).expanduser(), parts, rows)

    def evaluate(self, rows: Source, on_progress: OnProgress = lambda _: None) -> Evaluation:
        """Score labelled rows. For a folder of train, valid and test files, that is the test file."""
        rows, schema, data = parts_by_role(rows).get("test", rows), self.config.reading, self.config.data
        role = {digest: role for role, digest in data.fingerprints.items()}.get(fingerprint(rows))
        holds_test_rows = role == "train" and "test" not in data.fingerprints
        needed = (schema.label.column, schema.weight, schema.group, schema.time if holds_test_rows else None)
        extras = list(dict.fromkeys(filter(None, needed)))
        parts = [
            (logits, {name: Column.of(name, cells[name]) for name in extras})
            for logits, cells in self._scored(rows, extras, on_progress)
        ]
        if not parts:
            raise UserError(f"{describe(rows)} has no rows.")
        columns = {name: Column.concatenate([part[name] for _, part in parts]) for name in extras}
        logits, labels = torch.cat([part for part, _ in parts]), label.read(columns[schema.label.column], schema.label)
        arrays = outcomes(schema, labels, columns)
        split.check_classes(labels, "evaluated", arrays.get("weight"))

        def judged(part: slice | np.ndarray) -> Scores:
            chosen = {name: array[part] for name, array in arrays.items()}
            return Judge.of(chosen, range(len(chosen["label"]))).scores(logits[part])

        if not holds_test_rows:
            return Evaluation(judged(slice(None)), seen=role in ("train", "valid"))
        moments = None if schema.time is None else read_moments(columns[schema.time], schema.columns[schema.time])
        cut = [role for role in ("valid", "test") if role not in data.fingerprints]
        return Evaluation(judged(slice(None)), True, judged(split.split(labels, cut, data.seed, moments)["test"]))

    def encode(self, rows: Source) -> np.ndarray:
        """The `codes` input of the ONNX graph."""
        parts = [np.column_stack([arrays[c] for c in self._scorer.columns]) for arrays, _ in self._encoded(rows, ())]
        return np.concatenate(parts, dtype=np.int32)

    def _scored(
        self, rows: Source, extras: Sequence[str] = (), on_progress: OnProgress = lambda _: None
    ) -> Iterator[tuple[torch.Tensor, dict[str, pa.Array]]]:
        n_rows = 0
        for arrays, cells in self._encoded(rows, extras):
            logits = self._scorer.logits(arrays, range(len(next(iter(arrays.values())))))
            yield logits.double(), cells
            n_rows += len(logits)
            on_progress(f"Scoring: {n_rows:,} rows")

    def _encoded(self, rows: Source, extras: Sequence[str]) -> Iterator[tuple[Channels, dict[str, pa.Array]]]:
        features, source = [encoder.column for encoder in self._catalog.columns], batches(rows)
        for batch in read_ahead(source) if isinstance(rows, str | os.PathLike) else source:
            batch = self._named(batch)
            columns = {name: Column.of(name, cells) for name, cells in align(batch, features).items()}
            yield self._catalog.encode(columns, self._tables), align(batch, extras)

    def _named(self, batch: Batch) -> Batch:
        """A file with no header is matched by position, with or without its label."""
        schema, present = self.config.reading, batch.cells.column_names
        if schema.headerless is None or present != names.positional(len(present)) or present == schema.headerless:
            return batch
        unlabelled = [name for name in schema.headerless if name != schema.label.column]
        if len(present) != len(unlabelled):
            raise UserError(
                f"{batch.origin} has no header and {len(present)} columns, but the model needs "
                f"{len(schema.headerless)} with the label or {len(unlabelled)} without it."
            )
        return Batch(batch.cells.rename_columns(unlabelled), batch.origin)
