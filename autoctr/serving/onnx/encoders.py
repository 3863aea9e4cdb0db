"""The encoders as a graph. It holds their tables, and traces their own arithmetic.

Channels of one kind are a matrix [channels, rows], as a graph too is bound by its number of steps.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from onnx import numpy_helper

from autoctr.data.columns import times
from autoctr.data.encode import numeric
from autoctr.data.encode.categorical import Categorical, Multi
from autoctr.data.encode.channels import MISSING, PADDING, UNSEEN
from autoctr.data.encode.columns import ColumnEncoder
from autoctr.data.encode.counters import Counters
from autoctr.data.encode.history import History
from autoctr.data.encode.numeric import MAX_BINS, Datetime, Elapsed, Numeric, Scaled, Vector
from autoctr.data.encode.rows import RowEncoder
from autoctr.serving.onnx import spellings
from autoctr.serving.onnx.inputs import Input, RawColumns
from autoctr.serving.onnx.tracing import Graph, Traced

ML_DOMAIN = "ai.onnx.ml"
ZEROS = "zeros"  # a channel of its own, for the parts that a key lacks
# Cast fails on other texts, and past a double's range.
NUMBER = r"[-+]?(\d{1,50}(\.\d{0,50})?|\.\d{1,50})([eE][-+]?\d\d?)?"


class TracedEncoders:
    def __init__(self, graph: Graph, encoder: RowEncoder) -> None:
        self._graph = graph
        self._tables = encoder.tables
        self._clock = encoder.clock
        encoders = encoder.catalog.columns
        inputs = [_input_of(own) for own in encoders]
        if self._clock:
            inputs.append(_time_input(self._clock.column, self._clock.time_format or times.UNIX))
        self.raw = RawColumns(graph, inputs)
        self._names: list[str] = []  # a list's channel comes once for each slot
        self._matrices: list[Traced] = []

        self._add([ZEROS], self.raw.for_all_rows(np.zeros(1, np.int32)))
        for own in encoders:
            if isinstance(own, Multi):
                self._add_list(own)
            elif isinstance(own, Categorical):
                self._add([f"{own.key}.id"], self.raw.for_all_rows(self._ids(own, self._texts(own))))
            elif isinstance(own, Vector):
                self._add_vector(own)
        self._add_quantities([own for own in encoders if isinstance(own, Scaled)])
        for counters in encoder.counters:
            self._add_counters(counters)

    def codes(self, columns: dict[str, int]) -> Traced:
        """[rows, columns], as a `Scorer` takes them."""
        places = [self._names.index(name) + slot for name, width in columns.items() for slot in range(width)]
        return self._transposed(self._rows(places))

    def _add(self, names: Iterable[str], matrix: Traced) -> None:
        self._names += names
        self._matrices.append(matrix.astype(np.int32))

    def _rows(self, places: Sequence[int]) -> Traced:
        if len(self._matrices) > 1:
            self._matrices = [np.concatenate(self._matrices)]
        return self._matrices[0][np.array(places)]

    def _transposed(self, matrix: Traced) -> Traced:
        return self._graph.call("Transpose", matrix, perm=[1, 0])

    def _texts(self, encoder: Categorical) -> Traced:
        texts = self.raw[_input_of(encoder)]
        if not spellings.needs_lowering(encoder, self._tables):
            return texts
        # Every host has the locale C, which knows only A to Z.
        return self._graph.call("StringNormalizer", texts, case_change_action="LOWER", is_case_sensitive=1, locale="C")

    def _ids(self, encoder: Categorical, texts: Traced) -> Traced:
        known, ids = spellings.with_ids(encoder, self._tables)
        return self._look_up(texts, known.to_numpy(zero_copy_only=False), ids, UNSEEN)

    def _look_up(self, wanted: Traced, keys: np.ndarray, numbers: np.ndarray, default: int) -> Traced:
        arrays = {"keys": keys, "values": numbers.astype(np.int64), "default": np.array([default])}
        name = f"table_{len(self._graph.nodes)}"  # external data is found by its name
        tensors = {f"{role}_tensor": numpy_helper.from_array(own, f"{name}_{role}") for role, own in arrays.items()}
        return self._graph.call("LabelEncoder", wanted, dtype=np.int64, domain=ML_DOMAIN, **tensors)

    def _add_list(self, encoder: Multi) -> None:
        """As `Multi` does: the ids of each list's last items, then padding."""
        graph = self._graph
        width = encoder.width
        # With a separator at its end, even an empty list has items. Those are empty, and so left out.
        texts = graph.call("StringConcat", self._texts(encoder), np.array(encoder.separator, object))
        items, _ = graph.call_many("StringSplit", texts, dtypes=[object, np.int64], delimiter=encoder.separator)
        ids = self._ids(encoder, items)  # [rows, items of the longest list]

        is_item = ids > MISSING
        n_so_far = graph.call("CumSum", is_item.astype(np.int64), np.array(1))
        n_too_many = np.maximum(n_so_far[..., -1:] - width, 0)
        slots = n_so_far - 1 - n_too_many
        slots = np.where(is_item & (slots >= 0), slots, width)  # one slot more takes what is left out

        empty = graph.call("Expand", np.array([MISSING] + [PADDING] * width), texts[..., None].shape)
        padded = graph.call("ScatterElements", empty, slots, ids, axis=1)[..., :width]
        self._add([f"{encoder.key}.id"] * width, self.raw.for_all_rows(self._transposed(padded)))

    def _add_vector(self, encoder: Vector) -> None:
        vectors = self.raw[_input_of(encoder)]
        is_present = self._graph.call("ReduceMax", np.isfinite(vectors).astype(np.int32), [1])
        channels = np.concatenate([is_present, encoder.values(vectors)], axis=1)
        self._add([f"{encoder.key}.bin", *encoder.value_channels], self.raw.for_all_rows(self._transposed(channels)))

    def _add_quantities(self, encoders: list[Scaled]) -> None:
        in_texts = [own for own in encoders if isinstance(own, Numeric) and own.keeps_text]
        others = [own for own in encoders if own not in in_texts]
        rows = [self._parsed(in_texts)] if in_texts else []
        rows += [self.raw.for_all_rows(self._amounts(own)) for own in others]
        if not rows:
            return
        amounts = np.concatenate(rows)
        encoders = [*in_texts, *others]
        self._add([f"{own.key}.bin" for own in encoders], numeric.bins(amounts, self._n_edges(encoders, amounts)))
        values = numeric.standardised(amounts, numeric.scales(encoders)[..., None])
        self._add([f"{own.key}.value" for own in encoders], values)
        for place, own in enumerate(encoders):
            if isinstance(own, Datetime):
                cycles = numeric.cycles(amounts[np.array([place])])
                self._add([f"{own.key}.{name}" for name in cycles], np.concatenate(list(cycles.values())))

    def _parsed(self, encoders: Sequence[Numeric]) -> Traced:
        """The numbers in columns that are read as ids too."""
        texts = np.concatenate([self.raw.for_all_rows(self.raw[_input_of(own)]) for own in encoders])
        is_number = self._graph.call("RegexFullMatch", texts, dtype=bool, pattern=NUMBER)
        return np.where(is_number, texts, np.array("nan", object)).astype(np.float64)

    def _amounts(self, encoder: Scaled) -> Traced:
        if isinstance(encoder, Datetime):
            return self._seconds(encoder.column, encoder.time_format)
        if isinstance(encoder, Elapsed):
            now = self._seconds(encoder.event_column, encoder.event_format)
            return now - self._seconds(encoder.column, encoder.time_format)
        return self.raw[Input(encoder.column, "number")]

    def _seconds(self, column: str, time_format: str | None) -> Traced:
        given = self.raw[_time_input(column, time_format)]
        return times.from_unix(given) if time_format == times.UNIX else given

    def _n_edges(self, encoders: Sequence[Scaled], amounts: Traced) -> Traced:
        """How many of its encoder's edges lie at or below each amount, by a binary search."""
        n_halvings = MAX_BINS.bit_length()
        edges = np.full((len(encoders), 2**n_halvings), np.nan)  # no amount is at or above NaN
        for own, encoder in zip(edges, encoders):
            own[: len(encoder.edges)] = encoder.edges
        count = np.full_like(amounts, 0).astype(np.int32)
        for step in (2**power for power in reversed(range(n_halvings))):
            edge = self._graph.call("GatherElements", edges, count + (step - 1), axis=1)
            count = count + (edge <= amounts).astype(np.int32) * step
        return count

    def _add_counters(self, counters: Counters) -> None:
        entries = np.concatenate(counters.entries)
        found = self._entry_rows(counters)
        first = counters.statistics[0]
        if isinstance(first, History) and first.scales:
            codes = first.codes(self._graph.call("Gather", entries, found), *self._times_and_cutoffs())
        else:  # they don't depend on the time, so the graph holds them worked out
            codes_of_entries = first.codes(entries, None, None)
            codes = {name: self._graph.call("Gather", own, found) for name, own in codes_of_entries.items()}
        for name, matrix in codes.items():
            self._add([f"{statistic.key}.{name}" for statistic in counters.statistics], matrix)

    def _entry_rows(self, counters: Counters) -> Traced:
        """[statistics, rows]: each row's place in the entries of all statistics, which lie end to end."""
        channels = [ZEROS, *(part.channel for part in counters.parts)]
        codes = self._rows([self._names.index(channel) for channel in channels])
        all_keys = counters.keys(codes.astype(np.int64))
        n_statistics = len(counters.statistics)
        keys = self._graph.call_many("Split", all_keys, dtypes=[np.int64] * n_statistics, num_outputs=n_statistics)

        rows = []
        start = 0  # a statistic's first entry is its empty one
        for wanted, known in zip(keys, counters.known_keys):
            rows.append(self._look_up(wanted, known.to_numpy(), start + np.arange(len(known)), default=start))
            start += len(known)
        return np.concatenate(rows)

    def _times_and_cutoffs(self) -> tuple[Traced, Traced]:
        clock = self._clock
        assert clock
        if clock.time_format:
            row_times = clock.filled(self._seconds(clock.column, clock.time_format))
        else:
            row_times = clock.filled(self.raw[Input(clock.column, "number")])
        return row_times, clock.cutoffs(row_times)


def _input_of(encoder: ColumnEncoder) -> Input:
    if isinstance(encoder, Multi):
        return Input(encoder.column, "list", separator=encoder.separator)
    if isinstance(encoder, Vector):
        return Input(encoder.column, "vector", length=len(encoder.means))
    if isinstance(encoder, Datetime | Elapsed):
        return _time_input(encoder.column, encoder.time_format)
    if isinstance(encoder, Categorical) or (isinstance(encoder, Numeric) and encoder.keeps_text):
        return Input(encoder.column, "id")
    return Input(encoder.column, "number")


def _time_input(column: str, time_format: str | None) -> Input:
    """Unix times need no conversion."""
    return Input(column, "number" if time_format == times.UNIX else "time")
