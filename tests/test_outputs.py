"""-o never destroys anything but an earlier output of its kind."""

import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import autoctr
from tests import helpers

ROWS = helpers.clicks()


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def predict(model_folder):
    shutil.copytree(model_folder, "model")
    ROWS.to_csv("new.csv", index=False)
    return ["predict", "model", "--dataset", "new.csv", "-o"]


def test_scores_flow_into_a_pipe_or_a_device(predict, cli):
    os.mkfifo("pipe")
    assert "nothing reads" in cli(*predict, "pipe", status=2)
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    cli(*predict, "pipe")
    assert len(os.read(reader, 1 << 16).splitlines()) == 601 and Path("pipe").is_fifo()
    os.close(reader)
    assert "not a model folder" in cli("train", "--config", "dnn", "--dataset", "new.csv", "-o", "pipe", status=2)
    with Path("redirected").open("w") as stream:
        subprocess.run([*helpers.AUTOCTR, *predict, "/dev/stdout"], stdout=stream, check=True)
    assert pd.read_csv("redirected")["score"].between(0, 1).sum() == 600


def test_the_users_files_are_left_alone(predict, cli):
    ROWS.assign(score=0.5).to_csv("mine.csv", index=False)
    ROWS.assign(score=0.5).to_parquet("mine.parquet")
    before = contents()
    for name in ("model/config.yaml", "model/encoders/c0.parquet", "mine.csv", "mine.parquet", "model"):
        assert "left alone" in cli(*predict, name, status=2)
        assert "left alone" in cli("sample", "--rows", 10, "-o", name, status=2)
    assert "left alone" in cli("inspect", "--dataset", "new.csv", "-o", "model/config.yaml", status=2)
    assert contents() == before


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet"])
def test_an_earlier_output_is_replaced(suffix, predict, cli):
    for flags in ([], ["--carry", "user_id,tags"], []):
        cli(*predict, f"scores.{suffix}", *flags)
    for n_rows in (50, 70):
        cli("sample", "--rows", n_rows, "-o", f"sample.{suffix}")
        cli("inspect", "--dataset", "new.csv", "-o", "schema.yaml")
    assert len((pd.read_parquet if suffix == "parquet" else pd.read_csv)(f"sample.{suffix}")) == 70


def test_a_changed_sample_is_the_users_data():
    autoctr.sample("a.csv", 50)
    Path("a.csv").write_text(
        edited := Path("a.csv").read_text().replace("user", "visitor").replace("visitor", "user", 1)
    )
    with pytest.raises(autoctr.UserError, match="left alone"):
        autoctr.sample("a.csv", 50)
    assert Path("a.csv").read_text() == edited


def test_a_page_of_the_users_is_not_replaced_by_the_report(study_copy, cli):
    Path("index.html").write_text("mine")
    assert "left alone" in cli("report", study_copy, "-o", "index.html", status=2)
    shutil.copy(study_copy / "report.html", "index.html")
    cli("report", study_copy, "-o", "index.html")


def test_a_users_file_among_the_encoders_is_not_deleted(predict, brief, cli):
    Path("model/encoders/notes.txt").write_text("mine")
    assert "notes.txt" in cli("train", "--config", brief, "--dataset", "new.csv", "-o", "model", status=2)
