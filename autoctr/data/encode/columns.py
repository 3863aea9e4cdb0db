"""Which encoders a column gets."""

from collections.abc import Mapping, Sequence

from autoctr.data.columns.schema import Schema
from autoctr.data.encode.categorical import Categorical, Multi
from autoctr.data.encode.channels import Columns
from autoctr.data.encode.numeric import Datetime, Elapsed, Numeric, Vector
from autoctr.data.encode.tables import LookupTables

ColumnEncoder = Categorical | Multi | Numeric | Datetime | Elapsed | Vector


def fit(
    index: int,
    name: str,
    schema: Schema,
    training: Columns,
    tables: LookupTables,
    fitted: Mapping[str, Sequence[ColumnEncoder]],
) -> list[ColumnEncoder]:
    """The column's encoder, with the key c<index>, and any second one, with the key n<index>."""
    spec = schema.columns[name]
    column = training[name]
    key = f"c{index}"
    second_key = f"n{index}"
    listed = [(training[other], own) for other, own in schema.features.items() if own.items_of == name]
    if spec.is_read_both_ways:
        return [Categorical.fit(key, column, spec, tables, listed), Numeric.fit(second_key, column, spec)]
    if spec.kind == "categorical":
        return [Categorical.fit(key, column, spec, tables, listed)]
    if spec.kind == "multi":
        owner = fitted[spec.items_of][0] if spec.items_of else None
        assert owner is None or isinstance(owner, Categorical)
        return [Multi.fit_list(key, column, spec, tables, owner)]
    if spec.kind == "numeric":
        return [Vector.fit(key, column, spec.length) if spec.length else Numeric.fit(key, column, spec)]
    date = Datetime.fit(key, column, spec, has_trend=name != schema.time and spec.trend is not False)
    if (event := spec.measured_from) is None:
        return [date]
    return [date, Elapsed.fit(second_key, column, spec, training[event], schema.columns[event])]
