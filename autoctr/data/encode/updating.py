"""Bringing a timed log's encoders up to date with later rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoctr import memory
from autoctr.data.columns import ids
from autoctr.data.encode.catalog import LAST_ROWS, Catalog
from autoctr.data.encode.categorical import Categorical
from autoctr.data.encode.channels import FIRST_ID, PADDING, Channels, Columns
from autoctr.data.encode.columns import ColumnEncoder
from autoctr.data.encode.history import History
from autoctr.data.encode.ledger import BLOCK_ROWS, Ledger
from autoctr.data.encode.tables import LookupTables
from autoctr.data.labelled import LabelledRows

MAX_THREADS = 4  # each holds a ledger
HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # odd, with its bits well mixed


@dataclass(frozen=True)
class Replayed:
    """Rows as they would have been scored, and the encoders after them. A new id is past a vocabulary's counted ids."""

    channels: Channels
    catalog: Catalog
    tables: LookupTables


def replay(catalog: Catalog, tables: LookupTables, rows: LabelledRows, skips_counted: bool = False) -> Replayed:
    """Encode the rows period by period, counting each period once it is over. `tables` is left as it is."""
    clock = catalog.clock
    assert clock
    tables = tables.copy()
    channels = encode_with_new_ids(catalog.columns, tables, rows.columns)
    times = clock.without_strays(clock.times(rows.columns))
    outcomes = rows.outcomes
    if skips_counted:
        n_shown = 1 if outcomes.impressions is None else outcomes.impressions
        is_counted = already_counted(catalog, tables, rows)
        outcomes = replace(outcomes, impressions=np.where(is_counted, 0, n_shown))
    timeline = clock.later(times, outcomes)

    def replay_one(history: History) -> Channels:
        past = Ledger(history.scales, tables[history.key])
        own = history.replay(channels, timeline, past)
        tables[history.key] = past.table()
        return own

    for own in list(for_each(replay_one, catalog.histories, len(rows))):
        channels |= own

    until = max(clock.until, float(times.max()))
    last_rows = row_hashes(catalog, rows.columns, outcomes.labels, np.flatnonzero(times == until))
    if until == clock.until:
        last_rows = np.union1d(last_rows, tables[LAST_ROWS]["hash"].to_numpy())
    tables[LAST_ROWS] = pa.table({"hash": last_rows})
    return Replayed(channels, catalog.replace(clock=clock.replace(until=until)), tables)


def encode_with_new_ids(encoders: Iterable[ColumnEncoder], tables: LookupTables, columns: Columns) -> Channels:
    """The values that the vocabularies lack are appended to them first."""
    channels: Channels = {}
    for encoder in encoders:
        own = {name: columns[name] for name in encoder.needed_columns}
        if isinstance(encoder, Categorical):
            encoder.append_new_values(own[encoder.column], tables)
        channels |= encoder.encode(own, tables)
    return channels


def for_each[Result](work: Callable[[History], Result], histories: Sequence[History], n_rows: int) -> Iterator[Result]:
    """Those with time scales take several times the memory, so on a large log they are counted one at a time."""
    is_large = n_rows > BLOCK_ROWS
    with ThreadPoolExecutor(min(pa.cpu_count(), MAX_THREADS)) as pool:
        yield from pool.map(work, [history for history in histories if not (is_large and history.scales)])
    for history in histories:
        if is_large and history.scales:
            memory.release_freed()
            yield work(history)


def already_counted(catalog: Catalog, tables: LookupTables, rows: LabelledRows) -> np.ndarray:
    """The rows from before the last counted one, and those of its very time that look like one that was counted."""
    assert catalog.clock
    times = catalog.clock.times(rows.columns)
    is_counted = times < catalog.clock.until
    tied = np.flatnonzero(times == catalog.clock.until)
    hashes = row_hashes(catalog, rows.columns, rows.outcomes.labels, tied)
    is_counted[tied] = np.isin(hashes, tables[LAST_ROWS]["hash"].to_numpy())
    return is_counted


def row_hashes(catalog: Catalog, columns: Columns, labels: np.ndarray, picked: np.ndarray) -> np.ndarray:
    """Of the ids and the label, which another kind of file spells alike."""
    hashes = pd.util.hash_array(labels[picked].astype(np.float32))
    for encoder in catalog.columns:
        if type(encoder) is Categorical and len(picked):
            column = columns[encoder.column].select(picked)
            texts = pc.utf8_lower(ids.as_ids(column.texts)).to_numpy(zero_copy_only=False)
            hashes = hashes * HASH_FACTOR + pd.util.hash_array(texts)[column.codes]
    return hashes


def recount(replayed: Replayed) -> tuple[Replayed, dict[str, np.ndarray]]:
    """Sort each vocabulary by its counts, which now include the rows'. Also returns, by channel, each id's new id.

    The tables and channels are replaced in place, as there may be no room for both.
    """
    catalog = replayed.catalog
    tables = replayed.tables
    channels = replayed.channels
    encoders = {encoder.key: encoder for encoder in catalog.columns}
    new_ids: dict[str, np.ndarray] = {}
    for owner in catalog.id_encoders:
        if owner.vocabulary != owner.key:
            continue
        users = [encoder for encoder in catalog.id_encoders if encoder.vocabulary == owner.key]
        found = np.concatenate([channels[f"{user.key}.id"].ravel() for user in users])
        count_runs, renumbering = owner.recount(found[found >= FIRST_ID], tables)
        for user in users:
            name = f"{user.key}.id"
            encoders[user.key] = user.replace(count_runs=count_runs)
            new_ids[name] = renumbering
            with_padding = np.r_[renumbering, PADDING].astype(np.min_scalar_type(-len(renumbering)))
            channels[name] = with_padding[channels[name]]
    for history in catalog.histories:
        tables[history.key] = history.renumbered(tables[history.key], new_ids)
    return Replayed(channels, catalog.replace(columns=tuple(encoders.values())), tables), new_ids
