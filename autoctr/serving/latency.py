"""How long a model will take for one raw row, found before it is trained."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

import pyarrow as pa

from autoctr import devices
from autoctr.data.columns import times
from autoctr.data.encode.catalog import Catalog
from autoctr.data.encode.categorical import Categorical, Multi
from autoctr.data.encode.history import History
from autoctr.data.encode.ledger import Ledger
from autoctr.data.encode.numeric import Datetime, Vector
from autoctr.data.encode.rows import RowEncoder
from autoctr.data.encode.tables import LookupTables
from autoctr.data.read import request
from autoctr.data.read.column import TEXT
from autoctr.metrics import Calibration
from autoctr.serving.design import Design
from autoctr.serving.frozen import Member
from autoctr.serving.scorer import Scorer

N_CALLS = 4  # the quickest counts, as trials are running too
ANY_VALUE = 7  # as an id and as a number
MOMENT = datetime(2024, 1, 15, 12, tzinfo=UTC)
MOMENT_AS_TEXT = {times.ISO: "2024-01-15 12:00:00", times.UNIX: "1705320000", times.SPREADSHEET: "45306.5"}


def milliseconds(designs: Sequence[Design], catalog: Catalog) -> float:
    """`predict` for a blend of these designs, on one thread of this CPU. Empty tables are no quicker."""
    columns = (own.replace(count_runs=()) if isinstance(own, Categorical) else own for own in catalog.columns)
    catalog = catalog.replace(columns=tuple(columns))
    members = [Member(encoding=design.encoding, architecture=design.architecture) for design in designs]
    scorer = Scorer(members, None, Calibration(), catalog)
    catalog = catalog.narrowed_to(scorer.columns)
    encoder = RowEncoder(catalog, _empty_tables(catalog))
    row = _made_up_row(catalog)
    seconds = []
    with devices.cpu_settings(1):
        for _ in range(N_CALLS):
            start = time.perf_counter()
            read = request.read(row, encoder.column_names)
            assert read
            scorer.probabilities(encoder.encode(read.columns), read.n_rows)
            seconds.append(time.perf_counter() - start)
    return round(1000 * min(seconds), 3)


def _empty_tables(catalog: Catalog) -> LookupTables:
    tables = LookupTables()
    for encoder in catalog.columns:
        tables[encoder.key] = pa.table({"value": pa.array([], TEXT)})
    for statistic in catalog.statistics:
        no_statistics = pa.table(dict.fromkeys(("key", "count", "rate"), pa.array([], pa.int8())))
        tables[statistic.key] = Ledger(statistic.scales).table() if isinstance(statistic, History) else no_statistics
    return tables


def _made_up_row(catalog: Catalog) -> dict[str, object]:
    """Its ids are unseen, which takes longest."""
    row: dict[str, object] = dict.fromkeys(catalog.column_names, ANY_VALUE)
    for encoder in catalog.columns:
        if isinstance(encoder, Multi):
            row[encoder.column] = encoder.separator.join(map(str, range(encoder.width)))
        elif isinstance(encoder, Vector):
            row[encoder.column] = [[0.5] * len(encoder.means)]
        elif isinstance(encoder, Datetime):
            row[encoder.column] = _moment(encoder.time_format or times.ISO)
    if catalog.clock and catalog.clock.time_format:
        row[catalog.clock.column] = _moment(catalog.clock.time_format)
    return row


def _moment(time_format: str) -> str:
    return MOMENT_AS_TEXT.get(time_format) or MOMENT.strftime(time_format)
