"""A model folder, loaded to score raw rows."""

import logging
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from autoctr import devices
from autoctr.data.encode import gaps, updating
from autoctr.data.encode.catalog import Catalog
from autoctr.data.encode.channels import Channels
from autoctr.data.encode.rows import RowEncoder
from autoctr.data.labelled import LabelledRows
from autoctr.data.read import names, request
from autoctr.data.read.batch import Hints
from autoctr.data.read.column import Column
from autoctr.data.read.source import Files, Rows, Source, named_by_position, open_source
from autoctr.data.read.table import OnProgress, read_ahead
from autoctr.errors import UserError
from autoctr.serving import evaluation, scores_file
from autoctr.serving.contents import Contents
from autoctr.serving.evaluation import Evaluation, Scored
from autoctr.serving.scores_file import Chunk

logger = logging.getLogger(__name__)


@dataclass
class Pass:
    """One pass over some rows: what is asked for beside the features, and what was found on the way."""

    source: Source
    time_format: str | None = None
    extras: Sequence[str] = ()
    optional_extras: Collection[str] = ()
    keeps_blank_rows: bool = True
    shifts: list[gaps.Shift] = field(default_factory=list)


@dataclass(frozen=True)
class ScoredBatch:
    logits: torch.Tensor
    channels: Channels
    extras: dict[str, pa.Array]  # the cells of the other columns that were asked for

    @property
    def probabilities(self) -> np.ndarray:
        return self.logits.sigmoid().numpy()


class ScoringModel:
    """All of `autoctr.Model` that trains nothing."""

    def __init__(self, folder: str | os.PathLike[str], device: str | None = None) -> None:
        self._folder = Path(folder).expanduser()
        contents = Contents.read(self._folder)
        self.config = contents.config
        self._catalog = contents.catalog
        self._tables = contents.tables
        self._scorer = contents.scorer.to(device or devices.best())
        self._tally = gaps.Tally(self._catalog.columns)
        devices.one_thread_after_fork()

    def predict(self, rows: Rows, *, time_format: str | None = None) -> np.ndarray:
        """The probability of a positive label for each row, in order.

        Args:
            rows: A path or a glob, a DataFrame, an Arrow table, a dict of columns or a list of dicts.
            time_format: How the rows spell ambiguous dates, such as "%d/%m/%Y".
        """
        if not self.config.reading.headerless and (few := request.read(rows, self._encoder.column_names)):
            return self._predict_request(few, time_format)
        batches = self._scored(Pass(open_source(rows), time_format))
        return np.concatenate([np.empty(0), *(batch.probabilities for batch in batches)])

    def write_scores(
        self,
        rows: Rows,
        output: str | os.PathLike[str],
        carry: Sequence[str] = (),
        on_progress: OnProgress = lambda _: None,
        *,
        time_format: str | None = None,
    ) -> int:
        """Stream the probabilities into a file, and return their number.

        Args:
            rows: As for `predict`.
            output: A .csv, .csv.gz or .parquet file.
            carry: Columns to copy, before the scores.
            on_progress: Is called with a line of text now and then.
            time_format: How the rows spell ambiguous dates, such as "%d/%m/%Y".
        """
        run = Pass(open_source(rows), time_format, carry)
        chunks = (Chunk(batch.probabilities, batch.extras) for batch in self._scored(run, on_progress))
        return scores_file.write(Path(output).expanduser(), chunks, run.source)

    def evaluate(
        self,
        rows: Rows,
        on_progress: OnProgress = lambda _: None,
        *,
        by: str | None = None,
        against: str | None = None,
        time_format: str | None = None,
    ) -> Evaluation:
        """Score labelled rows. For a folder of train, valid and test files, that is the test file.

        A model with a refresh period replays the rows: each one's history has those from before its period.

        Args:
            rows: As for `predict`, with the label.
            on_progress: Is called with a line of text now and then.
            by: A column whose values are segments, each to be scored by itself.
            against: A column with another model's scores, to compare with.
            time_format: How the rows spell ambiguous dates, such as "%d/%m/%Y".
        """
        source = open_source(rows)
        source = source.parts_by_role().get("test", source)
        by = self._as_in_training(by)
        against = self._as_in_training(against)
        run = self._labelled_pass(source, time_format, [name for name in (by, against) if name])
        scored = self._replayed(run, on_progress) if self._catalog.replays else self._streamed(run, on_progress)
        return evaluation.evaluate(self.config, self._catalog_for(run), scored, by, against)

    @cached_property
    def _encoder(self) -> RowEncoder:
        """It sorts the statistics' keys, which a model that is only updated can do without."""
        return RowEncoder(self._catalog, self._tables)

    def _as_in_training(self, column: str | None) -> str | None:
        """Its name as the model spells it, if the model knows it."""
        if not column:
            return None
        return names.find(column, self.config.reading.columns) or column

    def _predict_request(self, few: request.Request, time_format: str | None) -> np.ndarray:
        channels = self._encoder.with_time_format(time_format).encode(few.columns)
        if few.n_rows >= gaps.MIN_ROWS:
            tally = self._tally.anew(without=few.shared)  # one user says nothing of the traffic
            tally.add(channels)
            self._shifts(tally)
        return self._scorer.probabilities(channels, few.n_rows)

    def _scored(self, run: Pass, on_progress: OnProgress = lambda _: None) -> Iterator[ScoredBatch]:
        encoder = self._encoder.with_time_format(run.time_format)
        tally = self._tally.anew()
        n_rows = 0
        for features, extras in self._batches(run, encoder.column_names):
            channels = encoder.encode(features)
            tally.add(channels)
            logits = self._scorer.logits(channels, range(_n_rows(features)))
            yield ScoredBatch(logits.double(), channels, extras)
            n_rows += len(logits)
            on_progress(f"Scoring: {n_rows:,} rows")
        run.shifts = self._shifts(tally)

    def _streamed(self, run: Pass, on_progress: OnProgress) -> Scored:
        logits = []
        has_new_id = []
        extras = []
        for batch in self._scored(run, on_progress):
            logits.append(batch.logits)
            has_new_id.append(gaps.has_new_id(self._catalog.columns, batch.channels))
            extras.append(_columns(batch.extras))
        joined = _joined(run.source, extras)
        return Scored(run.source, torch.cat(logits), joined, np.concatenate(has_new_id), run.shifts)

    def _replayed(self, run: Pass, on_progress: OnProgress) -> Scored:
        catalog = self._catalog_for(run)
        labelled = self._read_labelled(run, on_progress)
        channels = updating.replay(catalog, self._tables, labelled, skips_counted=True).channels
        tally = self._tally.anew()
        tally.add(channels)
        run.shifts = self._shifts(tally)
        logits = self._scorer.logits(channels, range(len(labelled))).double()
        has_new_id = gaps.has_new_id(catalog.columns, channels)
        return Scored(run.source, logits, dict(labelled.columns), has_new_id, run.shifts)

    def _labelled_pass(self, source: Source, time_format: str | None, more: Sequence[str] = ()) -> Pass:
        schema = self.config.reading
        optional = (schema.weight, schema.impressions, schema.group, schema.time, *(schema.requests or ()))
        needed = [schema.label.column, *more]
        return Pass(source, time_format, needed, [name for name in optional if name], keeps_blank_rows=False)

    def _read_labelled(self, run: Pass, on_progress: OnProgress) -> LabelledRows:
        """All rows at once, as they must be put in time order."""
        read = []
        n_rows = 0
        for columns, cells in self._batches(run, self.config.reading.needed_columns):
            read.append(_columns(cells) | columns)
            n_rows += _n_rows(columns)
            on_progress(f"Reading: {n_rows:,} rows")
        joined = _joined(run.source, read)
        return LabelledRows(joined, evaluation.judging_arrays(self.config.reading, joined))

    def _batches(self, run: Pass, features: list[str]) -> Iterator[tuple[dict[str, Column], dict[str, pa.Array]]]:
        """Each batch's features, and its cells of the extra columns."""
        schema = self.config.reading
        source = run.source
        batches = source.batches(Hints(features, schema.ignored, run.keeps_blank_rows))
        for_features = source.aligner()
        for_extras = source.aligner()
        for batch in read_ahead(batches) if isinstance(source, Files) else batches:
            if schema.headerless:
                batch = named_by_position(batch, schema.headerless, schema.label.column)
            columns = _columns(for_features.align(batch, features))
            present = [name for name in run.optional_extras if names.find(name, batch.columns())]
            yield columns, for_extras.align(batch, [*run.extras, *present])
        for_features.finish()
        for_extras.finish()

    def _catalog_for(self, run: Pass) -> Catalog:
        return self._catalog.with_time_format(run.time_format) if run.time_format else self._catalog

    def _shifts(self, tally: gaps.Tally) -> list[gaps.Shift]:
        shifts = tally.shifts_from(self._catalog.held_out or {})
        for shift in shifts:
            logger.warning("%s", shift.describe())
        return shifts


def _n_rows(columns: dict[str, Column]) -> int:
    return len(next(iter(columns.values())))


def _columns(cells: dict[str, pa.Array]) -> dict[str, Column]:
    return {name: Column.of(name, array) for name, array in cells.items()}


def _joined(source: Source, batches: Sequence[dict[str, Column]]) -> dict[str, Column]:
    """A column that some batches lack is empty there."""
    sizes = [_n_rows(batch) for batch in batches]
    if not sum(sizes):
        raise UserError(f"{source.name} has no rows.")
    joined = {}
    for name in {name for batch in batches for name in batch}:
        pieces = [batch.get(name) or Column.empty(name, size) for batch, size in zip(batches, sizes)]
        joined[name] = Column.concatenate(pieces)
    return joined
