"""A row's score depends on that row and the model folder alone."""

import csv
import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

import autoctr
from tests import helpers

NULLS = ["", "\\N", "NULL", "null", "None", "NaN"]
BOOLEANS = [("False", "True"), ("0", "1"), ("f", "t"), ("no", "YES"), ("0.0", "1.0")]


def draw_rows(rng, n_rows, n_users):
    """Typed rows, with gaps in every column."""
    start = pd.Timestamp("2024-01-01").to_pydatetime()
    draws = {
        "user": lambda: rng.randrange(n_users),
        "hash": lambda: 2**62 + 2**40 * rng.randrange(n_users) + 1,
        "site": lambda: rng.choice(["news", "café", "a, b", f"site {rng.randrange(n_users)}"]),
        "price": lambda: round(rng.lognormvariate(2, 3), rng.randrange(4)),
        "flag": lambda: rng.random() < 0.5,
        "history": lambda: [rng.randrange(n_users) for _ in range(rng.randrange(4))],
        "vector": lambda: [round(rng.gauss(0, 1), 3) for _ in range(3)],
        "signup": lambda: start - pd.Timedelta(days=rng.randrange(900)),
    }
    return [
        {name: None if rng.random() < 0.1 else draw() for name, draw in draws.items()}
        | {"ts": start + pd.Timedelta(seconds=rng.randrange(10**7)), "click": rng.randrange(2)}
        for _ in range(n_rows)
    ]


def write_csv(rows, path, rng, decimal):
    """In spellings that are drawn for each file, but for the decimal mark."""
    null, booleans, separator = rng.choice(NULLS), rng.choice(BOOLEANS), rng.choice(";\t,")
    date_format = rng.choice(["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M:%S", "%d %b %Y %H:%M:%S"])
    list_format = rng.choice([json.dumps, lambda items: " ".join(map(str, items))])

    def text(cell):
        if cell is None or isinstance(cell, bool):
            return null if cell is None else booleans[cell]
        if isinstance(cell, float):
            return str(cell).replace(".", decimal)
        return (
            list_format(cell)
            if isinstance(cell, list)
            else cell.strftime(date_format)
            if hasattr(cell, "year")
            else cell
        )

    with Path(path).open("w", newline="") as stream:
        csv.writer(stream, delimiter=separator).writerows([rows[0], *(map(text, row.values()) for row in rows)])
    return path


def containers(rows, rng, decimal):
    table = pa.Table.from_pylist(rows)
    pyarrow.parquet.write_table(table, "rows.parquet")
    filled = ({name: cell for name, cell in row.items() if cell is not None} for row in rows)
    Path("rows.jsonl").write_text("\n".join(json.dumps(row, default=str) for row in filled))
    return {
        "CSV": write_csv(rows, "rows.csv", rng, decimal),
        "Parquet": "rows.parquet",
        "JSON Lines": "rows.jsonl",
        "DataFrame": pd.DataFrame(rows, dtype=object),
        "typed DataFrame": table.to_pandas(types_mapper=pd.ArrowDtype),
        "dict": table.to_pydict(),
        "list of dicts": rows,
        "Arrow": table,
        "polars": pl.from_arrow(table),
    }


@pytest.mark.parametrize("seed", range(4))
def test_a_row_scores_the_same_alone_in_any_batch_and_from_any_container(seed, brief):
    rng, decimal = random.Random(seed), ".,"[seed % 2]
    model = autoctr.train(brief, write_csv(draw_rows(rng, 1500, 40), "train.csv", rng, decimal), "model", quiet=True)
    assert len(model.config.reading.features) == 9
    rows = draw_rows(rng, 80, 50)
    rows[0] = dict.fromkeys(rows[0])
    rows[1]["price"] = 1.125
    expected = model.predict(rows)
    assert len(np.unique(expected)) == len(rows)
    batches = [range(len(rows)), [0], [1], *(rng.sample(range(len(rows)), size) for size in (1, 1, 2, 7))]
    for batch in batches:
        for name, container in containers([rows[i] for i in batch], rng, decimal).items():
            np.testing.assert_allclose(model.predict(container), expected[batch], atol=1e-6, err_msg=name)


@pytest.mark.parametrize(("others", "expected"), [("{:.2f}", 1.25), ("{:,.2f}", 1.25), ("german", 1250.0)])
def test_a_number_with_two_readings_is_read_as_in_training(others, expected, brief):
    rows = helpers.clicks().assign(price=lambda rows: rows["price"] * 100 + 0.5)
    spell = (lambda price: f"{price:.2f}".replace(".", ",")) if others == "german" else others.format
    model = autoctr.train(brief, rows.assign(price=rows["price"].map(spell)), "model", quiet=True)
    for neighbour in ("2,5", "2.5", "x"):
        found = helpers.codes(model, rows[:2].assign(price=["1.250", neighbour]))[0]
        np.testing.assert_array_equal(found, helpers.codes(model, rows[:1].assign(price=expected))[0])


@pytest.mark.parametrize(
    ("scale", "n_decimals", "text", "expected"),
    [
        (999, 0, "1.250", 1250),
        (999, 0, "1,250", 1250),
        (999, 2, "1,250", 1250),
        (1, 3, "1,250", 1.25),
        (999, 3, "99,125", None),
    ],
)
def test_a_mark_that_training_never_met_is_read_by_its_values_or_refused(scale, n_decimals, text, expected, brief):
    rows = helpers.clicks().assign(price=(scale * np.geomspace(0.05, 150, 600)).round(n_decimals))
    model = autoctr.train(brief, rows, "model", quiet=True)
    if expected is None:
        with pytest.raises(autoctr.UserError, match="thousands or decimals"):
            model.predict(rows[:1].assign(price=text))
    else:
        np.testing.assert_array_equal(
            *(helpers.codes(model, rows[:1].assign(price=price)) for price in (text, expected))
        )


@pytest.mark.parametrize("seed", range(3))
def test_a_request_scores_as_a_table_however_its_cells_are_typed(seed, brief, monkeypatch):
    rng = random.Random(seed)
    model = autoctr.train(brief, pa.Table.from_pylist(draw_rows(rng, 1500, 40)), "model", quiet=True)
    rows = draw_rows(rng, 300, 50)
    table = pa.Table.from_pylist(rows)
    expected = model.predict(table)
    as_numpy = {name: np.array([row[name] for row in rows], float) for name in ("user", "price", "flag")}
    monkeypatch.setattr("autoctr.serving.model.open_source", None)  # none of these needs a file's set-up
    for request in (rows, table.to_pydict(), table.to_pydict() | as_numpy, pd.DataFrame(rows, dtype=object)):
        np.testing.assert_allclose(model.predict(request), expected, atol=1e-6)


def test_one_user_s_columns_are_not_called_a_shift(model, caplog):
    candidates = helpers.clicks(100, seed=1).to_dict("list")
    model.predict(candidates | {"country": "new"})
    assert not caplog.text
    model.predict(candidates | {"country": ["new"] * 100})
    assert "'country' is unseen in 100%" in caplog.text


def test_a_single_value_stands_for_all_rows(model):
    rows = helpers.clicks(5).assign(country="US")
    np.testing.assert_array_equal(model.predict(rows.to_dict("list") | {"country": "US"}), model.predict(rows))
    np.testing.assert_array_equal(model.predict(rows.to_dict()), model.predict(rows))
    np.testing.assert_allclose(model.predict(rows.to_dict("records")[0]), model.predict(rows)[:1], atol=1e-6)
    with pytest.raises(autoctr.UserError, match="'country' has 2 values"):
        model.predict(rows.to_dict("list") | {"country": ["US", "DE"]})
    with pytest.raises(autoctr.UserError, match="Cannot read rows from a ndarray"):
        model.predict(rows.to_numpy())


def test_columns_that_differ_from_the_held_out_rows_are_named(model, model_folder, cli, caplog):
    rows = helpers.clicks(seed=1)
    assert not model.evaluate(rows).shifts and not caplog.text
    rows.assign(country="x" + rows["country"], price=rows["price"].mask(rows.index % 2 == 0)).to_csv(
        "a.csv", index=False
    )
    shifts = cli("evaluate", model_folder, "--dataset", "a.csv", "--json")["shifts"]
    assert [(s["column"], s["kind"], s["share"]) for s in shifts] == [
        ("country", "unseen", 1),
        ("price", "missing", 0.5),
    ]
    printed = helpers.run("predict", model_folder, "--dataset", "a.csv", "-o", "scores.csv").stderr
    assert "'country' is unseen in 100%" in printed and "'price' is missing in 50%" in printed


@pytest.mark.parametrize(
    ("size", "rounded"),
    [
        (2**62, lambda ids: ids.astype(float)),
        (2**62, lambda ids: ids.map("{:.14e}".format)),
        (10**13, lambda ids: ids.map("{:.5E}".format)),
        (10**9, lambda ids: ids.astype("float32")),
    ],
    ids=["float64", "R", "Excel", "float32"],
)
def test_ids_that_were_rounded_are_an_error_unless_they_were_in_training_too(size, rounded, brief):
    rows = helpers.clicks()
    rows["user_id"] = np.random.default_rng(0).integers(size // 2, size, 40)[rows["user_id"]]
    model, spoiled = autoctr.train(brief, rows, "model", quiet=True), rows.assign(user_id=rounded(rows["user_id"]))
    with pytest.raises(autoctr.UserError, match=r"'user_id' holds ids that were rounded"):
        model.predict(spoiled)
    assert len(model.predict(rows.assign(user_id=rows["user_id"] + 1))) == len(rows)  # new ids, but exact ones
    assert len(autoctr.train(brief, spoiled[:100], "model", quiet=True).predict(spoiled)) == len(rows)
