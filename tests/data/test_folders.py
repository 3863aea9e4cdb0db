"""Folders and archives, as warehouses and competitions hand them out."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import autoctr
from tests import helpers

ROWS = helpers.clicks()


def write(name, rows=ROWS):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        rows.to_parquet(path, index=False)
    elif path.suffix == ".json":
        rows.to_json(path, orient="records", lines=True, date_format="iso")
    else:
        rows.to_csv(path, index=False)


def n_rows(source, **flags):
    return sum(autoctr.inspect(source, **flags).rows.values())


def test_partition_folders_are_columns(model):
    rows = ROWS.assign(country=ROWS["country"].replace({"DE": None, "US": "U S/A"})).sort_values("country")
    rows.to_parquet("log", partition_cols=["country"], index=False)
    assert "country" in autoctr.inspect("log").reading.features
    np.testing.assert_allclose(np.sort(model.predict("log")), np.sort(model.predict(rows)), atol=1e-6)
    for one_part in ("log/country=NA", "log/country=N*", next(Path("log/country=NA").iterdir())):
        np.testing.assert_allclose(model.predict(one_part), model.predict(rows.query("country == 'NA'")), atol=1e-6)


def test_one_partition_can_be_tested_on_a_plain_file():
    write("log/dt=2024-01-01/0.csv", ROWS[:500].rename(columns={"click": "bought"}))
    assert autoctr.inspect("log", test=ROWS[500:].rename(columns={"click": "bought"})).rows["test"] == 100


def test_parts_of_any_name_are_read():
    for index, name in enumerate(["1.csv", "2.json", "3.parquet", "4.dat", "5.csv.gz", "more/000006_0"]):
        write(f"log/{name}", ROWS[100 * index : 100 * index + 100])
    write("log/_temporary/7.csv")
    write("log/header only.csv", ROWS[:0])
    write("log/no rows.parquet", ROWS[:0])
    others = {"empty.csv": "", "README.md": "# Log", "manifest.json": '{"files": 6}', "_SUCCESS": "", ".1.csv.crc": "x"}
    for name, text in others.items():
        Path("log", name).write_text(text)
    assert n_rows("log") == 600


def test_unread_files_are_named(caplog):
    write("log/1.csv")
    write("log/_temporary/2.csv")
    for name in ("empty.csv", "notes.md", "_SUCCESS"):
        Path("log", name).touch()
    autoctr.inspect("log")
    assert all(name in caplog.text for name in ("2.csv", "empty.csv", "notes.md")) and "_SUCCESS" not in caplog.text


def test_a_part_in_an_unread_format_is_refused_by_name():
    write("log/1.csv")
    Path("log/2.avro").write_bytes(b"Obj\x01\0")
    with pytest.raises(autoctr.UserError, match=r"2\.avro: It is an Avro file"):
        autoctr.inspect("log")


def test_a_linked_folder_is_followed_once():
    write("elsewhere/1.csv", ROWS[:300])
    write("log/2.csv", ROWS[300:])
    Path("log/linked").symlink_to(Path("elsewhere").resolve())
    Path("log/loop").symlink_to(Path("log").resolve())
    assert n_rows("log") == 600


@pytest.mark.parametrize("lacking", [0, 1])
def test_a_column_that_some_parts_lack_is_empty_there(lacking, model, caplog):
    halves = [ROWS[:300], ROWS[300:]]
    halves[lacking] = halves[lacking].drop(columns="price")
    write("log/0.parquet", halves[0])
    write("log/1.csv", halves[1])
    assert "price" in autoctr.inspect("log").reading.features
    assert f"'price' is not in every part, such as log/{lacking}" in caplog.text
    np.testing.assert_allclose(model.predict("log"), model.predict(pd.concat(halves)), atol=1e-6)


def test_a_column_that_no_part_has_or_a_part_with_no_label_is_refused(model):
    write("log/0.csv", ROWS.drop(columns="price"))
    write("log/users.csv", ROWS[["user_id", "country"]])
    with pytest.raises(autoctr.UserError, match="lacks the column 'price'"):
        model.predict("log")
    with pytest.raises(autoctr.UserError, match=r"users\.csv lacks the label"):
        autoctr.inspect("log")


@pytest.mark.parametrize(
    ("marker", "name"),
    [("_delta_log/0.json", "Delta"), (".hoodie/a", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")],
)
@pytest.mark.parametrize("source", ["log", "log/dt=1", "log/*/*.parquet"])
def test_a_table_format_is_refused_by_name(marker, name, source):
    write("log/dt=1/0.parquet")
    write(f"log/{marker}")
    with pytest.raises(autoctr.UserError, match=name):
        autoctr.inspect(source)


def test_a_zip_is_read_like_its_content(model):
    write("log.csv.zip")
    np.testing.assert_allclose(model.predict("log.csv.zip"), model.predict(ROWS), atol=1e-6)
    with zipfile.ZipFile("split.zip", "w") as archive:
        archive.writestr("log/train.csv", ROWS[:500].to_csv(index=False))
        archive.writestr("log/test.parquet", ROWS[500:].to_parquet())
        archive.writestr("__MACOSX/log/._train.csv", b"\0\5")
    assert autoctr.inspect("split.zip").rows["test"] == 100


@pytest.mark.parametrize("header", [True, False])
def test_a_competitions_test_file_has_no_label(header, brief, caplog):
    rows = ROWS[["click", "user_id", "country", "price"]]
    Path("log").mkdir()
    rows[:500].to_csv("log/train.csv", index=False, header=header)
    rows[500:].drop(columns="click").to_csv("log/test.csv", index=False, header=header)
    model = autoctr.train(brief, "log", "model", quiet=True)
    assert "test.csv has no label" in caplog.text and sum(model.config.data.rows.values()) == 500
    assert model.evaluate("log/train.csv").held_out.auc == pytest.approx(model.config.scores["test"].auc)
    assert len(model.predict("log/test.csv")) == 100
