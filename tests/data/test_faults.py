"""Faults that are common in real logs: each gives the right value, or an error that names the cause."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import autoctr
from tests import helpers

ROWS = helpers.clicks()
CLEAN = ROWS.to_csv(index=False)


def with_label(row, value):
    return ROWS.assign(click=ROWS["click"].astype(str).mask(ROWS.index == row - 1, value)).to_csv(index=False)


def test_an_id_scores_the_same_as_integer_float_or_text(model):
    expected, holed = model.predict(ROWS)[1:], ROWS.assign(user_id=ROWS["user_id"].mask(ROWS.index == 0))
    holed.to_csv("floats.csv", index=False)
    holed.to_parquet("floats.parquet")
    assert ".0," in Path("floats.csv").read_text()
    for rows in (
        "floats.csv",
        "floats.parquet",
        holed,
        ROWS.astype({"user_id": str}),
        ROWS.astype({"user_id": "category"}),
    ):
        np.testing.assert_array_equal(model.predict(rows)[1:], expected)
    assert not np.allclose(model.predict(ROWS.assign(user_id=ROWS["user_id"] + 1))[1:], expected)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_similar_ids_stay_distinct(suffix, brief):
    ids = [2**24, 2**24 + 1, 2**63, 2**63 + 1, 2**70, 2**70 + 1, '"007"', 7, '"NA"', '""']
    line = "{},{}" if suffix == "csv" else '{{"ad_id": {}, "click": {}}}'
    lines = [line.format(ids[i % 10], click) for i, click in enumerate(ROWS["click"])]
    Path(f"a.{suffix}").write_text("\n".join(["ad_id,click"] * (suffix == "csv") + lines))
    model = autoctr.train(brief, f"a.{suffix}", "model", quiet=True)
    assert len(np.unique(helpers.codes(model, f"a.{suffix}")[:10, 0])) == 10


def test_unicode_spellings_are_one_value(brief):
    model = autoctr.train(brief, rows := ROWS.replace("DE", "Côte d'Ivoire"), "model", quiet=True)
    prices = rows["price"].astype(str).str.replace("1", "１")
    respelled = ROWS.replace("DE", "Co\u0302te\xa0d'Ivoire").assign(price=prices)
    np.testing.assert_array_equal(model.predict(respelled), model.predict(rows))


def test_unseen_values_share_a_score_that_differs_from_missing(model):
    scores = model.predict(pd.concat([ROWS[:1]] * 4).assign(country=["XX", "YY", None, "NA"]))
    assert scores[0] == pytest.approx(scores[1], abs=1e-7)
    assert len(set(scores[1:].round(6))) == 3


@pytest.mark.parametrize("column", ROWS.columns[:-1])
def test_a_wholly_empty_column(column, model, brief):
    emptied = ROWS.assign(**{column: None})
    emptied.to_csv("empty.csv", index=False)
    emptied.to_parquet("empty.parquet")
    assert np.isfinite(scores := model.predict("empty.csv")).all()
    np.testing.assert_array_equal(scores, model.predict("empty.parquet"))
    helpers.clicks(seed=1).to_csv("full.csv", index=False)
    assert column in autoctr.train(brief, "[ef]*.csv", "model", shuffle=True, quiet=True).config.reading.features


def test_a_missing_column_is_named(model):
    with pytest.raises(autoctr.UserError, match="lacks the column 'price'"):
        model.predict(ROWS.drop(columns="price"))


def test_extreme_numbers_train_and_score(brief):
    extremes = np.resize([-1.7e308, 1.7e308, 0, -5.5, np.inf, -np.inf, np.nan, 1e-320], len(ROWS))
    model = autoctr.train(brief, rows := ROWS.assign(price=extremes), "model", quiet=True)
    assert model.config.reading.columns["price"].kind == "numeric"
    assert np.isfinite(model.predict(rows)).all()


def test_spreadsheet_errors_count_as_missing_and_keep_their_rows(model):
    rows = ROWS[["price", *ROWS.columns.drop("price")]]
    spoiled = rows.assign(price=rows["price"].astype(str).mask(rows.index % 50 == 0, "#N/A").mask(rows.index == 7, "?"))
    spoiled.to_csv("a.csv", index=False)
    expected = model.predict(rows.assign(price=pd.to_numeric(spoiled["price"], errors="coerce")))
    np.testing.assert_array_equal(model.predict("a.csv"), expected)


def test_a_rare_click_is_split_evenly_and_learned(cli):
    rng = np.random.default_rng(0)
    site = rng.integers(0, 10, 100_000)
    rows = pd.DataFrame(
        {"site_id": site, "click": (rng.random(len(site)) < np.where(site, 0.0005, 0.0155)).astype(int)}
    )
    model = autoctr.train("dnn", rows, "model", quiet=True)
    assert autoctr.inspect(rows).positive_rate == pytest.approx(rows["click"].mean(), rel=0.01)
    assert model.evaluate(rows).scores.auc > 0.8
    assert model.predict(rows).mean() == pytest.approx(0.002, rel=0.2)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", with_label(12, ""), "missing in 1 of 600 rows, first '' in data row 12"),
        ("a.csv", with_label(34, "2"), "'2' in data row 34"),
        ("a.csv", ROWS.assign(click=0).to_csv(index=False), "'0' in all 600 rows"),
        ("a.csv", ROWS.assign(click=(ROWS.index < 3) * 1).to_csv(index=False), "Only 3 of the 600 rows are positive"),
        ("a.csv", CLEAN.splitlines()[0], "a header but no rows"),
        ("a.csv", "", "empty"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-900], "runcated"),
        ("a.csv", CLEAN + "1,US\n" + CLEAN.splitlines()[1], "Expected 6 columns, got 2"),
        ("a.csv", CLEAN.replace("US", '"US', 2), "quote"),
        ("a.csv", CLEAN.replace("country", "price"), "More than one column is named 'price'"),
        ("a.csv", CLEAN.encode("utf-16"), "UTF-8"),
        ("a.csv", CLEAN.replace("US", "É").encode("latin-1"), "UTF-8"),
        ("a.xlsx", b"PK\x03\x04\x00\x00", "an Excel workbook"),
        ("a.bin", b"Obj\x01\x00", "an Avro file"),
        ("a.orc", b"ORC\x0a\x00", "an ORC file"),
        ("a.zip", b"PK\x03\x04\x00\x00", "not a zip file"),
        ("a.txt", "1 |u u1 |a a2 price:3\n-1 |u u2 |a a2 price:1\n", "Vowpal Wabbit"),
        ("a.txt", "1 qid:1 1:2.5 2:3\n0 qid:1 1:0.5 2:3\n", "SVMlight"),
        ("a.jsonl", '{"a":' * 100_000 + "1" + "}" * 100_000, "nested more than 32"),
        ("a.jsonl", '{"a":' * 50 + "1" + "}" * 50, "nested more than 32"),
        ("a.jsonl", "".join(f'{{"click": 1, "seen": {{"ad{i}": 1}}}}\n' for i in range(20_000)), "limit is 2,000"),
        ("a.csv", "ad,impressions,clicks\na,5,2\nb,3,4\nc,2,0\n", "row 2 has 4 in 'clicks' but only 3"),
        ("a.json", ROWS.to_json(orient="records", date_format="iso"), "a JSON array"),
        ("a.csv", ROWS.assign(shown_at=["01/02/2024", "03/04/2024"] * 300).to_csv(index=False), "--time-format"),
        ("a.csv", ",".join(f"c{i}" for i in range(2001)) + "\n" + "1," * 2000 + "1", "the limit is 2,000"),
        ("a.csv", CLEAN.replace("a|b", "a|" * 10_001, 1), "more than 10,000 items"),
        ("a.txt", "1 1:1 2:1\n0 1:1\n", "one entry per field"),
    ],
    ids=lambda value: "" if len(value) > 60 else value,
)
def test_bad_input_is_refused_with_its_cause(name, content, message, cli):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert message in cli("train", "--config", "dnn", "--dataset", name, "-o", "model", status=2)
    assert [path.name for path in Path().iterdir()] == [name]
