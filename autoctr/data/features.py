"""Settling, from the training rows of a split log, how each column is read and whether it leaks the label."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from autoctr.data.columns import candidates, kinds, leaks, numbers, overrides, times
from autoctr.data.columns.outcomes import Outcomes
from autoctr.data.columns.schema import ColumnSpec, Overrides
from autoctr.data.read.column import Column
from autoctr.data.read.table import RawTable, sampled
from autoctr.data.split import requests
from autoctr.data.split.plan import Split, Structure

SAMPLE_ROWS = 200_000


@dataclass(frozen=True)
class Finding:
    spec: ColumnSpec
    leak: str | None = None


class Examiner:
    def __init__(
        self, table: RawTable, given: Overrides, structure: Structure, split: Split, outcomes: Outcomes
    ) -> None:
        self._table = table
        self._given = given
        self._structure = structure
        self._split = split
        self._sample = sampled(split.rows["train"], SAMPLE_ROWS)
        # Among copies, any value would seem to tell the label.
        self._originals = np.arange(len(self._sample))
        if split.is_copy is not None:
            self._originals = self._originals[~split.is_copy[self._sample]]
        self._outcomes = outcomes.select(self._sample[self._originals])
        self._event_seconds: np.ndarray | None = None  # in the sample, if the model reads the event time as a date
        if time := structure.event_time:
            column = table.sample(time, self._sample)
            if (spec := self._spec(column)).kind == "datetime":
                self._event_seconds = times.as_seconds(column, spec.time_format)[column.codes[self._originals]]

    def examine(self, name: str) -> Finding:
        column = self._table.sample(name, self._sample)
        spec = self._spec(column)
        if spec.kind == "datetime":
            spec = spec.replace(measured_from=self._origin(name, spec))
        if name in self._given.keep:
            spec = spec.replace(keep=True)
        if spec.kind == "ignored" or spec.keep:
            return Finding(spec)
        if len(self._originals) < len(column):
            column = column.select(self._originals)
        return Finding(spec, self._find_leak(column, spec))

    def with_candidates(self, specs: dict[str, ColumnSpec]) -> dict[str, ColumnSpec]:
        """Each list with the column whose ids it holds, if any. A schema's word stands, as long as those are ids."""
        with_ids = [name for name, spec in specs.items() if spec.has_ids]
        list_names = [name for name, spec in specs.items() if spec.kind == "multi"]
        found = {name: specs[name].items_of for name in list_names if specs[name].items_of in with_ids}
        reasons = {name: spec.reason for name, spec in specs.items()}
        if list_names and not self._given.schema_file:
            samples = {name: self._table.sample(name, self._sample) for name in with_ids}
            for name in list_names:
                if candidate := candidates.find(self._table.sample(name, self._sample), specs[name], samples):
                    found[name] = candidate
                    reasons[name] += f", of the ids in {candidate!r}"
        return {name: spec.replace(items_of=found.get(name), reason=reasons[name]) for name, spec in specs.items()}

    def _spec(self, column: Column) -> ColumnSpec:
        name = column.name
        train = self._split.rows["train"]
        time_format = self._structure.time_formats.get(name)
        if spec := overrides.given_spec(column, self._given, time_format):
            return spec
        spec = kinds.infer(column, time_format or self._given.time_format)
        if kinds.may_leave_something_out(spec, column) and len(column) < len(train):
            spec = kinds.infer(self._table.sample(name, train), time_format or self._given.time_format)
        if name == self._split.time and spec.is_read_both_ways:  # no later row has a training row's time
            return ColumnSpec(kind="numeric", reason="the event time, as a plain number")
        if name not in self._split.requests or not (spec.kind == "categorical" or spec.is_read_both_ways):
            return spec
        if spec.is_read_both_ways and not requests.is_named_as_request(name):
            return ColumnSpec(kind="numeric", reason="whole numbers, of which each request has its own")
        return ColumnSpec(kind="ignored", reason="a request id: later rows never have its values")

    def _origin(self, name: str, spec: ColumnSpec) -> str | None:
        """The date from which this one is measured. A schema's word stands, as long as that date is read."""
        schema = self._given.schema_file
        if schema and name not in self._given.datetime:
            origin = spec.measured_from
            is_overridden = origin in (*self._given.ignore, *self._given.numeric, *self._given.categorical)
            return origin if origin and schema.is_date(origin) and not is_overridden else None
        time = self._structure.event_time
        return time if self._event_seconds is not None and name != time else None

    def _find_leak(self, column: Column, spec: ColumnSpec) -> str | None:
        has_amounts = (spec.kind == "numeric" and not spec.length) or spec.is_read_both_ways
        leak = leaks.find_leak(column, numbers.of(column) if has_amounts else None, self._outcomes)
        if leak or not spec.measured_from or self._event_seconds is None:
            return leak
        # The time at which a page was left tells nothing, but its distance from the event does.
        elapsed = self._event_seconds - times.as_seconds(column, spec.time_format)[column.codes]
        distinct, codes = np.unique(elapsed, return_inverse=True)
        as_column = Column(column.name, pa.array(distinct).cast(pa.large_string()), codes)
        return leaks.find_leak(as_column, distinct, self._outcomes)
