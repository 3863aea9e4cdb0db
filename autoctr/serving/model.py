"""A model folder, loaded to score raw rows."""

import logging
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from autoctr.data.encode import gaps
from autoctr.data.encode.channels import Channels
from autoctr.data.read import names
from autoctr.data.read.batch import Hints
from autoctr.data.read.column import Column
from autoctr.data.read.source import Files, Rows, Source, named_by_position, open_source
from autoctr.data.read.table import OnProgress, read_ahead
from autoctr.serving import evaluation, scores_file
from autoctr.serving.evaluation import Evaluation
from autoctr.serving.folder import load
from autoctr.training import devices

log = logging.getLogger(__name__)


@dataclass
class Pass:
    """One pass over some rows: what is asked for beside the features, and what was found on the way."""

    source: Source
    time_format: str | None = None
    extras: Sequence[str] = ()
    optional_extras: Collection[str] = ()
    keeps_blank_rows: bool = True
    shifts: list[gaps.Shift] = field(default_factory=list)


class Model:
    """`config` is its frozen config. Wherever rows are taken, `time_format` says how they spell ambiguous dates."""

    def __init__(self, folder: str | os.PathLike[str], device: str | None = None) -> None:
        self.config, self._catalog, self._tables, scorer = load(Path(folder).expanduser())
        self._scorer = scorer.to(device or devices.best())

    def predict(self, rows: Rows, *, time_format: str | None = None) -> np.ndarray:
        """The probability of a positive label for each row, in order."""
        parts = [logits.sigmoid().numpy() for logits, _ in self._scored(Pass(open_source(rows), time_format))]
        return np.concatenate([np.empty(0), *parts])

    def write_scores(
        self,
        rows: Rows,
        output: str | os.PathLike[str],
        carry: Sequence[str] = (),
        on_progress: OnProgress = lambda _: None,
        *,
        time_format: str | None = None,
    ) -> int:
        """Stream the scores, with the `carry` columns before them, into a CSV or Parquet file. Returns the count."""
        run = Pass(open_source(rows), time_format, carry)
        parts = ((logits.sigmoid().numpy(), cells) for logits, cells in self._scored(run, on_progress))
        return scores_file.write(Path(output).expanduser(), parts, run.source)

    def evaluate(
        self, rows: Rows, on_progress: OnProgress = lambda _: None, *, time_format: str | None = None
    ) -> Evaluation:
        """Score labelled rows. For a folder of train, valid and test files, that is the test file."""
        source, schema = open_source(rows), self.config.reading
        source = source.parts_by_role().get("test", source)
        needed = [name for name in (schema.label.column, schema.weight, schema.group) if name]
        optional = [name for name in (schema.impressions, *(schema.requests or ())) if name]
        run = Pass(source, time_format, needed, optional, keeps_blank_rows=False)
        parts = [
            (logits, {name: Column.of(name, array) for name, array in cells.items()})
            for logits, cells in self._scored(run, on_progress)
        ]
        return evaluation.evaluate(self.config, source, parts, run.shifts)

    def encode(self, rows: Rows, *, time_format: str | None = None) -> np.ndarray:
        """The `codes` input of the ONNX graph."""
        encoded = self._encoded(Pass(open_source(rows), time_format))
        parts = [np.column_stack([arrays[c] for c in self._scorer.columns]) for arrays, _ in encoded]
        return np.concatenate(parts, dtype=np.int32)

    def _scored(
        self, run: Pass, on_progress: OnProgress = lambda _: None
    ) -> Iterator[tuple[torch.Tensor, dict[str, pa.Array]]]:
        n_rows = 0
        for arrays, cells in self._encoded(run):
            logits = self._scorer.logits(arrays, range(len(next(iter(arrays.values())))))
            yield logits.double(), cells
            n_rows += len(logits)
            on_progress(f"Scoring: {n_rows:,} rows")

    def _encoded(self, run: Pass) -> Iterator[tuple[Channels, dict[str, pa.Array]]]:
        schema, source = self.config.reading, run.source
        catalog = self._catalog.with_time_format(run.time_format) if run.time_format else self._catalog
        features = catalog.column_names
        batches = source.batches(Hints(features, schema.ignored, run.keeps_blank_rows))
        for_features, for_extras = source.aligner(), source.aligner()
        tally = gaps.Tally(catalog.columns)
        for batch in read_ahead(batches) if isinstance(source, Files) else batches:
            if schema.headerless:
                batch = named_by_position(batch, schema.headerless, schema.label.column)
            columns = {name: Column.of(name, cells) for name, cells in for_features.align(batch, features).items()}
            channels = catalog.encode(columns, self._tables)
            tally.add(channels)
            present = [name for name in run.optional_extras if names.find(name, batch.columns())]
            yield channels, for_extras.align(batch, [*run.extras, *present])
        for_features.finish()
        for_extras.finish()
        run.shifts = tally.shifts_from(catalog.held_out or {})
        for shift in run.shifts:
            log.warning("%s", shift.describe())
