"""However a log is saved, it is read the same and scores the same."""

import bz2
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import autoctr
from autoctr.data.read import delimited
from tests import helpers
from tests.designs import encoded

ROWS = helpers.clicks()
CLEAN = ROWS.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)
KINDS = {
    "user_id": "categorical",
    "country": "categorical",
    "price": "numeric",
    "tags": "multi",
    "shown_at": "datetime",
}
TEXTS = {
    "tabs": ROWS.to_csv(index=False, sep="\t"),
    "semicolons and decimal commas": ROWS.to_csv(index=False, sep=";", decimal=","),
    "pipes": ROWS.to_csv(index=False, sep="|"),
    "quoted": ROWS.to_csv(index=False, quoting=1),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Clicks, first quarter\n\n" + CLEAN,
    "title with padding cells": "Export,,,,,\n,,,,,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n", 3) + "\n  \n",
    "joined with cat": "".join("\ufeff" + ROWS[i : i + 200].to_csv(index=False, quoting=1) for i in (0, 200, 400)),
    "BigQuery's times": ROWS.to_csv(index=False, date_format="%Y-%m-%d %H:%M:%S UTC"),
    "a web server's times": ROWS.to_csv(index=False, date_format="%d/%b/%Y:%H:%M:%S +0000"),
    "C's times": ROWS.to_csv(index=False, date_format="%a %b %d %H:%M:%S %Y"),
    "compact times": ROWS.to_csv(index=False, date_format="%Y%m%dT%H%M%SZ"),
    "Hive's nulls": ROWS.replace("", None).to_csv(index=False, na_rep="\\N"),
    "padded and recased header": HEADER.upper().replace(",", " , ") + "\n" + BODY,
    "padded cells": CLEAN.replace(",", ", "),
    "saved index": ROWS.to_csv(),
    "European dates": ROWS.to_csv(index=False, date_format="%d.%m.%Y %H:%M"),
    "named months": ROWS.to_csv(index=False, date_format="%d %b %Y %H:%M:%S"),
    "Unix times": ROWS.assign(shown_at=ROWS["shown_at"].astype("datetime64[s]").astype(int)).to_csv(index=False),
    "spreadsheet dates": ROWS.assign(
        shown_at=(ROWS["shown_at"] - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
    ).to_csv(index=False),
    "float ids": ROWS.astype({"user_id": float}).to_csv(index=False),
    "yes and no": ROWS.assign(click=ROWS["click"].map({0: "No", 1: "YES"})).to_csv(index=False),
    "plus and minus one": ROWS.assign(click=ROWS["click"].map({0: "-1", 1: "+1"})).to_csv(index=False),
    "reordered, with an extra column": ROWS.iloc[:, ::-1].assign(source="web").to_csv(index=False),
    "JSON Lines": ROWS.to_json(orient="records", lines=True, date_format="iso"),
}


def kinds(inspection):
    return {name.lower(): spec.kind for name, spec in inspection.reading.features.items()}


def assert_read_like_the_clean_file(source, model, **options):
    inspection = autoctr.inspect(source)
    assert kinds(inspection) == KINDS
    clean = autoctr.inspect(ROWS)
    assert (inspection.rows, inspection.periods) == (clean.rows, clean.periods)
    assert inspection.positive_rate == clean.positive_rate
    np.testing.assert_allclose(model.predict(source, **options), model.predict(ROWS), atol=1e-6)


@pytest.mark.parametrize("name", TEXTS)
def test_text_files(name, model):
    Path("log.csv").write_bytes(TEXTS[name].encode())
    assert_read_like_the_clean_file("log.csv", model)


def test_rows_of_empty_cells_teach_nothing_but_get_scores(model):
    Path("log.csv").write_text(CLEAN.replace("\n", "\n,,,,,\n", 3))
    assert autoctr.inspect("log.csv").rows == autoctr.inspect(ROWS).rows
    assert model.evaluate("log.csv").scores == model.evaluate(ROWS).scores
    np.testing.assert_allclose(np.delete(model.predict("log.csv"), [0, 2, 4]), model.predict(ROWS), atol=1e-6)


def test_scoring_never_guesses_the_order_of_day_and_month(model, brief):
    american = "%m/%d/%Y %I:%M %p"
    ROWS.to_csv("log.csv", index=False, date_format=american)
    with pytest.raises(autoctr.UserError, match=r"'shown_at'.*day and month.*--time-format"):
        model.predict("log.csv")
    assert_read_like_the_clean_file("log.csv", model, time_format=american)

    trained = autoctr.train(brief, "log.csv", "model", quiet=True)
    ROWS.to_csv("other clock.csv", index=False, date_format="%m/%d/%y %H:%M")
    np.testing.assert_array_equal(trained.predict("other clock.csv"), trained.predict(ROWS))
    ROWS.to_csv("swapped.csv", index=False, date_format="%d/%m/%Y %I:%M %p")
    with pytest.raises(autoctr.UserError, match="day and month"):
        trained.predict("swapped.csv")


@pytest.mark.parametrize(("suffix", "compress"), [("gz", gzip.compress), ("bz2", bz2.compress)])
def test_compressed_files(suffix, compress, model):
    Path(f"log.csv.{suffix}").write_bytes(compress(CLEAN.encode()))
    assert_read_like_the_clean_file(f"log.csv.{suffix}", model)


def test_parquet_with_a_list_column(model):
    ROWS.assign(tags=[tags.split("|") if tags else [] for tags in ROWS["tags"]]).to_parquet("log.parquet")
    assert_read_like_the_clean_file("log.parquet", model)


def test_nested_parquet_is_flattened_or_can_be_ignored():
    rows = ROWS.assign(geo=[{"at": {"city": c}} for c in ROWS["country"]], events=[[{"a": 1}]] * len(ROWS))
    rows.to_parquet("log.parquet")
    with pytest.raises(autoctr.UserError, match=r"'events' holds list.*--ignore"):
        autoctr.inspect("log.parquet")
    assert kinds(autoctr.inspect("log.parquet", ignore="events")) == KINDS | {"geo.at.city": "categorical"}


@pytest.mark.parametrize("source", ["parts", "parts/part-*"])
def test_parts_are_read_in_numeric_order(source, model):
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    for i in range(12):
        part = ROWS[50 * i : 50 * i + 50]
        part.to_parquet(f"parts/part-{i}.parquet") if i % 2 else part.to_csv(f"parts/part-{i}.csv", index=False)
    assert_read_like_the_clean_file(source, model)


def test_many_blocks_encode_like_one(tmp_path, monkeypatch):
    Path("log.csv").write_text(CLEAN)
    whole = encoded("log.csv", tmp_path / "whole")
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2000)
    in_blocks = encoded("log.csv", tmp_path / "blocks")
    assert in_blocks.catalog == whole.catalog
    np.testing.assert_equal(in_blocks.arrays, whole.arrays)


def test_a_folder_with_a_ready_made_split():
    for name, part in {"train": ROWS[:400], "validation": ROWS[400:480], "test": ROWS[480:]}.items():
        part.to_csv(f"{name}.csv", index=False)
    assert autoctr.inspect(".").rows == {"train": 400, "valid": 80, "test": 120}


def test_raw_criteo_and_its_unlabelled_test_file(brief):
    rng = np.random.default_rng(0)
    counts = {
        i: pd.Series(rng.geometric(0.1, 500) - 1, dtype="Int64").mask(rng.random(500) < 0.3) for i in range(1, 14)
    }
    hashes = {i: rng.choice(["", "68fd1e64", "12e45678", "00123456", "80e26c9b"], 500) for i in range(14, 40)}
    rows = pd.DataFrame({0: rng.integers(0, 2, 500)} | counts | hashes)
    rows.to_csv("train.txt", sep="\t", header=False, index=False)
    rows.drop(columns=0).to_csv("test.txt", sep="\t", header=False, index=False)
    model = autoctr.train(brief, "train.txt", "model", quiet=True)
    assert [spec.kind for spec in model.config.reading.columns.values()] == ["numeric"] * 13 + ["categorical"] * 26
    assert len(scores := model.predict("test.txt")) == 500
    np.testing.assert_array_equal(scores, model.predict("train.txt"))


def test_raw_avazu():
    rng = np.random.default_rng(0)
    rows = ROWS[["click", "country"]].assign(
        id=rng.integers(10**18, 2**64, len(ROWS), dtype=np.uint64),
        hour=14102100 + 100 * rng.integers(0, 9, len(ROWS)) + rng.integers(0, 24, len(ROWS)),
        C1=rng.choice([1002, 1005, 1010], len(ROWS)),
    )
    rows.to_csv("avazu.csv", index=False)
    columns = autoctr.inspect("avazu.csv").reading.columns
    assert (columns["id"].kind, columns["hour"].time_format, columns["C1"].kind) == (
        "ignored",
        "%y%m%d%H",
        "categorical",
    )


@pytest.mark.parametrize("line", ["{y} 0:{a}:1 1:{b}:1", "{y} {a}:1 {b}:1"])
def test_libffm_and_libsvm(line):
    lines = [line.format(y=2 * y - 1, a=a, b=100 + a % 7) for y, a in zip(ROWS["click"], ROWS["user_id"])]
    Path("log.txt").write_text("\n".join(lines))
    inspection = autoctr.inspect("log.txt")
    assert kinds(inspection) == {"field_0": "categorical", "field_1": "categorical"}
    assert inspection.positive_rate == pytest.approx(ROWS["click"].mean(), abs=0.002)
