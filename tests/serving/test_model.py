import io
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import autoctr
from autoctr.data.read import delimited
from tests import helpers

ROWS = helpers.clicks()


def test_scoring_imports_neither_ray_nor_optuna(model_folder):
    code = (
        "import autoctr, sys; autoctr.load(sys.argv[1]).predict(sys.argv[2]); print({'ray', 'optuna'} & {*sys.modules})"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, model_folder, model_folder.parent / "clicks.csv"])
    assert printed.strip() == b"set()"


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "autoctr", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "search" in done.stdout and "typer" in imported and not imported & {"torch", "ray", "pandas", "optuna"}


def test_a_model_folder_holds_no_pickle(model_folder):
    assert {file.suffix for file in model_folder.rglob("*.*")} == {".yaml", ".safetensors", ".json", ".parquet"}


def test_a_row_scores_the_same_alone(model):
    alone = np.concatenate([model.predict(ROWS[i : i + 1]) for i in range(20)])
    np.testing.assert_allclose(alone, model.predict(ROWS)[:20], atol=1e-6)


def test_predict_streams_in_order_and_carries_ids_as_text(model, model_folder, cli, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 3000)
    ids = ["=1+1", "@cmd", "007", "-5", 'a,"b"', *map(str, range(len(ROWS) - 5))]
    ROWS.drop(columns="click").assign(**{"=id": ids}).to_csv("new.csv", index=False)
    cli("predict", model_folder, "--dataset", "new.csv", "-o", "scores.csv", "--carry", "=id")
    cli("predict", model_folder, "--dataset", "new.csv", "-o", "scores.parquet", "--carry", "=id")
    written = pd.read_csv("scores.csv", dtype={"'=id": str})
    assert list(written["'=id"]) == ["'=1+1", "'@cmd", *ids[2:]]
    assert list(pd.read_parquet("scores.parquet")["=id"]) == ids
    np.testing.assert_allclose(written["score"], model.predict(ROWS), atol=1e-6)


def test_a_failed_predict_keeps_the_earlier_scores_and_the_data(model_folder, cli):
    ROWS.to_csv("new.csv", index=False)
    cli("predict", model_folder, "--dataset", "new.csv", "-o", "scores.csv")
    ROWS.drop(columns="tags").to_csv("bad.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "'tags'" in cli("predict", model_folder, "--dataset", "bad.csv", "-o", "scores.csv", status=2)
    assert "the data itself" in cli("predict", model_folder, "--dataset", "new.csv", "-o", "new.csv", status=2)
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_evaluating_on_the_training_file_says_so_and_finds_the_test_rows(model, model_folder, cli):
    found = cli("evaluate", model_folder, "--dataset", model_folder.parent / "clicks.csv", "--json")
    assert found["seen_in_training"] and found["rows"] == 600
    assert found["held_out"]["auc"] == pytest.approx(model.config.scores["test"].auc)


def test_a_config_retrains_on_next_weeks_rows(model, model_folder):
    rows = helpers.clicks(900, seed=5).assign(country=lambda rows: rows["country"].replace("DE", "FR"), extra=1.5)
    retrained = autoctr.train(model_folder / "config.yaml", rows, "next", quiet=True)
    assert retrained.config.networks[0].design == model.config.networks[0].design
    assert retrained.config.reading.features == model.config.reading.features
    assert "fr" in list(pd.read_parquet("next/encoders/c1.parquet")["value"])


def test_only_a_model_folder_is_ever_replaced(brief, model_folder):
    shutil.copytree(model_folder, "model")
    for folder in (Path("model"), Path("other")):
        folder.mkdir(exist_ok=True)
        (folder / "notes.txt").write_text("keep")
        with pytest.raises(autoctr.UserError, match=r"notes\.txt|not a model folder"):
            autoctr.train(brief, ROWS, folder)
        assert (folder / "notes.txt").read_text() == "keep"


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("network-0.safetensors", "cut", "damaged"),
        ("encoders/c0.parquet", "cut", "damaged"),
        ("config.yaml", "a: " + "[" * 5000 + "]" * 5000, "nested more than 32"),
        ("config.yaml", "a: &loop {b: *loop}", "nested more than 32"),
        ("config.yaml", "format_version: 99", "format version 99.*Upgrade"),
        ("config.yaml", "networks: !!python/object/apply:os.mkdir [ran]", "Cannot parse"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_model_folder_is_refused(file, content, message, model_folder):
    (shutil.copytree(model_folder, Path("model")) / file).write_text(content)
    with pytest.raises(autoctr.UserError, match=message):
        autoctr.load("model")
    assert not Path("ran").exists()


FORKED = """
import os, sys, numpy, pandas, torch, autoctr
torch.set_num_threads(2)
model, rows = autoctr.load(sys.argv[1]), pandas.concat([pandas.read_csv(sys.argv[2])] * 20)
before = model.predict(rows)
if child := os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
import signal; signal.alarm(20)
os._exit(0 if numpy.allclose(model.predict(rows), before, atol=1e-6) else 1)
"""


def test_it_scores_after_a_fork(model_folder):
    subprocess.run([sys.executable, "-c", FORKED, model_folder, model_folder.parent / "clicks.csv"], check=True)


BUSY_THREADS = """
import sys, pandas, psutil, autoctr
model, rows = autoctr.load(sys.argv[1]), pandas.concat([pandas.read_csv(sys.argv[2])] * 200)
seconds = lambda: {thread.id: thread.user_time + thread.system_time for thread in psutil.Process().threads()}
before = seconds()
for _ in range(3):
    model.predict(rows)
print(sum(total > before.get(thread, 0) + 0.02 for thread, total in seconds().items()))
"""


def test_omp_num_threads_is_obeyed(model_folder):
    command = [sys.executable, "-c", BUSY_THREADS, model_folder, model_folder.parent / "clicks.csv"]
    assert int(subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"})) == 1


def test_a_config_starts_with_its_design_and_a_retrain_changes_few_lines(model_folder):
    autoctr.train(model_folder / "config.yaml", helpers.clicks(900, seed=1), "again", quiet=True)
    before, after = ((Path(folder) / "config.yaml").read_text() for folder in (model_folder, "again"))
    assert before.startswith("# One network: dnn\nformat_version: 2\nnetworks:\n- architecture:\n")
    assert not re.search(r"\.0*[1-9]\d{6}", before)
    changed = [old for old, new in zip(before.splitlines(), after.splitlines(), strict=True) if old != new]
    keys = {line.split(":")[0].strip() for line in changed}
    assert keys <= {"n_steps", "calibration", "valid", "test", "covers", "fingerprints", "rows", "train"}
    assert len(changed) <= 10


def test_it_scores_from_many_threads(brief):
    rows = helpers.clicks(3000).assign(user_id=lambda rows: rows.index % 1000)  # enough for an index to be built
    expected = autoctr.train(brief, rows, "model", quiet=True).predict(rows[:64])
    with ThreadPoolExecutor(16) as pool:
        found = np.concatenate(list(pool.map(autoctr.load("model").predict, [rows[i : i + 1] for i in range(64)])))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_scores_go_to_standard_output(model, model_folder):
    done = helpers.run_afresh("predict", model_folder, "--dataset", model_folder.parent / "clicks.csv", "-o", "-")
    np.testing.assert_allclose(pd.read_csv(io.StringIO(done.stdout))["score"], model.predict(ROWS), atol=1e-6)


def test_carried_columns_keep_their_parquet_types(model_folder, cli):
    rows = ROWS.assign(row=ROWS.index.astype("int16"), kind=ROWS["country"].astype("category"))
    rows.to_parquet("new.parquet")
    for _ in range(2):  # the second run must know the file as its own
        cli("predict", model_folder, "--dataset", "new.parquet", "-o", "scores.parquet", "--carry", "row,shown_at,kind")
    written = pd.read_parquet("scores.parquet")
    pd.testing.assert_frame_equal(written[["row", "shown_at"]], rows[["row", "shown_at"]])
    assert list(written["kind"]) == list(rows["kind"])
