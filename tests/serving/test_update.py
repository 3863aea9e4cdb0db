"""A model of a timed log learns to the last row, replays later ones, and is brought up to date."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import yaml
from sklearn.metrics import roc_auc_score

import autoctr
from autoctr.serving import evaluation
from autoctr.serving.contents import Contents
from autoctr.training import update
from tests import helpers

LOG = helpers.news(9000, n_days=15)
DAYS = LOG["shown_at"].dt.day
PAST, FUTURE = LOG[DAYS <= 12], LOG[DAYS > 12]
DESIGN = {
    "encoding": {"min_count": 1, "label_statistics": True, "n_combinations": 2, "history": True},
    "architecture": {"d_embedding": 4, "embedding_norm": True, "dnn": {"depth": 1, "width": 16}},
    "recipe": {"max_epochs": 8, "learning_rate": 0.01},
}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    path = tmp_path_factory.mktemp("design") / "design.yaml"
    path.write_text(yaml.safe_dump(DESIGN))
    return path


@pytest.fixture(scope="module")
def folder(config):
    autoctr.train(config, PAST, config.parent / "model", refresh="6h", quiet=True)
    return config.parent / "model"


@pytest.fixture
def fresh(folder):
    return autoctr.load(folder)


def replayed_logits(model, rows):
    """What `evaluate` judges."""
    seen = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluation, "evaluate", lambda _, __, scored, *___: seen.append(scored.logits.numpy()))
        model.evaluate(rows)
    return seen[0]


def periods(rows):
    return [own for _, own in rows.groupby(rows["shown_at"].dt.floor("6h"))]


def test_the_export_has_counted_every_row_and_says_so(config, cli):
    PAST.to_csv("past.csv", index=False)
    printed = cli("train", "--config", config, "--dataset", "past.csv", "-o", "model")
    contents = Contents.read(Path("model"))
    covers, (item,) = contents.config.covers, (e for e in contents.catalog.columns if e.column == "item")
    assert (covers.rows, pd.Timestamp(covers.last)) == (len(PAST), PAST["shown_at"].max())
    assert [count for count, n in item.count_runs for _ in range(n)] == list(PAST["item"].value_counts())
    assert "stopped before them" in printed
    again = autoctr.load("model").evaluate("past.csv")
    assert again.seen and again.held_out == contents.config.scores["test"]


def test_a_given_test_file_is_never_learnt_and_gives_the_printed_score(config):
    model = autoctr.train(config, PAST, "model", test=FUTURE, refresh="6h", quiet=True)
    other = autoctr.train(
        config, PAST, "other", test=FUTURE.assign(click=1 - FUTURE["click"]), refresh="6h", quiet=True
    )
    assert model.config.covers.rows == len(PAST)
    assert np.array_equal(model.predict(FUTURE), other.predict(FUTURE))
    assert model.evaluate(FUTURE).scores.auc == pytest.approx(model.config.scores["test"].auc, abs=1e-6)


def test_refreshing_pays_and_predict_learns_nothing(fresh, cli, folder):
    FUTURE.to_csv("future.csv", index=False)
    replayed = cli("evaluate", folder, "--dataset", "future.csv", "--json")
    assert replayed["refresh"] == 6 * 3600 and "every 6h" in cli("evaluate", folder, "--dataset", "future.csv")
    assert replayed["calibration_ratio"] == pytest.approx(1, abs=0.1)
    scores = fresh.predict(FUTURE)
    assert replayed["auc"] > 0.72 > 0.68 > roc_auc_score(FUTURE["click"], scores)
    np.testing.assert_allclose(scores[::50], fresh.predict(FUTURE[::50].drop(columns="click")), atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_nothing_from_a_periods_start_on_changes_its_scores(fresh, seed):
    rng = np.random.default_rng(seed)
    start = pd.Timestamp("2024-01-13") + pd.Timedelta(hours=6 * rng.integers(1, 10))
    is_from_start, is_later = (FUTURE["shown_at"] >= start + pd.Timedelta(hours=hours) for hours in (0, 6))
    is_rewritten = is_later | (is_from_start & (rng.random(len(FUTURE)) < 0.5))
    changed = FUTURE.copy()
    changed.loc[is_from_start, "click"] = rng.integers(0, 2, is_from_start.sum())
    for name in ("user", "item"):
        changed.loc[is_rewritten, name] = rng.choice([*FUTURE[name], "new"], is_rewritten.sum())
    before, after = (replayed_logits(fresh, rows) for rows in (FUTURE, changed))
    assert (is_from_start & ~is_rewritten).any()
    np.testing.assert_array_equal(before[~is_rewritten], after[~is_rewritten])
    only_labels = replayed_logits(fresh, FUTURE.assign(click=changed["click"]))
    assert (only_labels != before)[is_later].mean() > 0.9


def test_updating_period_by_period_gives_the_scores_that_evaluate_replays(fresh, monkeypatch):
    monkeypatch.setattr(update, "_trained_if_it_helps", lambda *_: None)
    monkeypatch.setattr(update, "_recalibrated", lambda old, *_: old)
    model, scores = fresh, pd.Series(np.nan, FUTURE.index)
    for rows in periods(FUTURE):
        scores[rows.index] = model.predict(rows.drop(columns="click"))
        model.update(rows, "model")
        model = autoctr.load("model")
    np.testing.assert_allclose(scores, 1 / (1 + np.exp(-replayed_logits(fresh, FUTURE))), atol=1e-6)
    assert (model.config.covers.rows, model.config.covers.updates) == (len(LOG), 12)


def test_it_reports_on_the_old_model_and_a_second_run_does_no_harm(folder, fresh, cli):
    shutil.copytree(folder, "model")
    FUTURE.to_csv("new.csv", index=False)
    done = cli("update", "model", "--dataset", "new.csv", "-o", "model", "--json")
    assert done["before"]["auc"] == pytest.approx(fresh.evaluate(FUTURE).scores.auc, abs=1e-6)
    assert done["new_ids"] == len(set(FUTURE["item"]) - set(PAST["item"]))
    sums = Path("model/SHA256SUMS").read_text()
    for rows in (FUTURE, FUTURE[::-1][:5], PAST, FUTURE[FUTURE["shown_at"] == FUTURE["shown_at"].max()]):
        rows.to_parquet("again.parquet", index=False)
        assert "Nothing was changed" in cli("update", "model", "--dataset", "again.parquet", "-o", "model", status=2)
    assert Path("model/SHA256SUMS").read_text() == sums


def test_other_rows_of_the_last_counted_moment_are_taken_once(fresh):
    tied = FUTURE[:3].assign(shown_at=PAST["shown_at"].max(), user="late")
    assert fresh.update(tied, "model").rows == 3
    for rows in (tied, PAST[PAST["shown_at"] == PAST["shown_at"].max()]):
        with pytest.raises(autoctr.UserError, match="no later"):
            autoctr.load("model").update(rows, "again")


def test_a_stray_date_neither_ages_the_histories_nor_blocks_updates(config, fresh, caplog):
    stray = PAST[:1].assign(shown_at=pd.Timestamp("2090-01-01"))
    model = autoctr.train(config, pd.concat([PAST, stray]), "model", refresh="6h", quiet=True)
    assert "long after all others" in caplog.text
    assert model.evaluate(FUTURE).scores.auc == pytest.approx(fresh.evaluate(FUTURE).scores.auc, abs=0.02)
    done = model.update(pd.concat([FUTURE, stray]), "model")
    assert pd.Timestamp(done.config.covers.last) == FUTURE["shown_at"].max()


def test_rows_of_one_class_are_counted(fresh):
    done = fresh.update(FUTURE[FUTURE["click"] == 0][:20], "model")
    assert done.before is None and not done.has_new_weights
    assert np.abs(autoctr.load("model").predict(PAST).mean() - fresh.predict(PAST).mean()) < 0.05


def test_it_trains_on_where_tastes_have_changed(fresh):
    rows = helpers.news(40_000, seed=1, n_days=2)
    rows["shown_at"] += pd.Timedelta(days=12)
    rows.loc[(rows["device"] == "phone") & (np.random.default_rng(0).random(len(rows)) < 0.8), "click"] = 0
    first, second = (rows[rows["shown_at"].dt.day == day] for day in (13, 14))
    assert fresh.update(first, "model").has_new_weights
    assert autoctr.load("model").evaluate(second).scores.auc > fresh.evaluate(second).scores.auc + 0.03


def test_it_follows_a_change_in_the_click_rate():
    rows = helpers.clicks(30_000).sort_values("shown_at")
    past, later = (rows[is_later] for is_later in (rows["shown_at"] < "2024-01-15", rows["shown_at"] >= "2024-01-15"))
    later = later.assign(click=later["click"] * (np.random.default_rng(0).random(len(later)) < 0.5))
    old = autoctr.train(helpers.yaml_file(helpers.BRIEF), past, "old", quiet=True)
    old.update(later[:15_000], "new")
    assert old.evaluate(later[15_000:]).scores.calibration_ratio > 1.8
    assert autoctr.load("new").evaluate(later[15_000:]).scores.calibration_ratio == pytest.approx(1, abs=0.12)


def test_new_ids_do_not_take_a_model_past_its_limit(fresh):
    def n_parameters(path):
        tensors = safetensors.torch.load_file(f"{path}/network-0.safetensors")
        return sum(tensor.numel() for name, tensor in tensors.items() if not name.endswith(("mean", "variance")))

    rows = FUTURE.assign(user=[f"new{index % 300}" for index in range(len(FUTURE))])
    fresh.update(rows, "free")
    contents = Contents.read(fresh._folder)
    limit = n_parameters(fresh._folder) + 100
    Contents(contents.config.replace(max_params=limit), contents.catalog, contents.tables, contents.weights).write(
        Path("limited"), with_onnx=False
    )
    autoctr.load("limited").update(rows, "limited")
    assert n_parameters("limited") <= limit < n_parameters("free")


def test_a_files_own_order_of_day_and_month_is_not_kept(fresh):
    fresh.update(
        FUTURE.assign(shown_at=FUTURE["shown_at"].dt.strftime("%d/%m/%Y %H:%M")), "m", time_format="%d/%m/%Y %H:%M"
    )
    fresh.update(FUTURE, "plain")
    assert Path("m/encoders/encoders.json").read_text() == Path("plain/encoders/encoders.json").read_text()


def test_what_cannot_be_updated_is_named(fresh, config):
    with pytest.raises(autoctr.UserError, match="has no time in 1 rows"):
        fresh.update(FUTURE.assign(shown_at=FUTURE["shown_at"].shift()), "model")
    with pytest.raises(autoctr.UserError, match="'click'"):
        fresh.update(FUTURE.drop(columns="click"), "model")
    with pytest.raises(autoctr.UserError, match="can't be updated"):
        autoctr.train(config, PAST[:600], "shuffled", shuffle=True, quiet=True).update(FUTURE, "model")
    assert not Path("model").exists()


KILLED_AT = """
import os, pathlib, signal, sys, autoctr
from autoctr import checksums, files
owner, name = {"writing": (checksums, "write"), "tidying": (files, "remove")}[sys.argv[1]]
real = getattr(owner, name)
def kill(path, *_):
    return os.kill(os.getpid(), signal.SIGKILL) if owner is checksums or path.name.endswith("model") else real(path)
setattr(owner, name, kill)
autoctr.load("model").update("new.csv", "model")
"""


@pytest.mark.parametrize(("moment", "n_updates"), [("writing", 0), ("tidying", 1)])
def test_a_killed_update_leaves_a_whole_model(folder, moment, n_updates):
    shutil.copytree(folder, "model")
    FUTURE.to_csv("new.csv", index=False)
    assert subprocess.call([sys.executable, "-c", KILLED_AT, moment]) == -signal.SIGKILL
    assert autoctr.load("model").config.covers.updates == n_updates


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's renameat2")
def test_a_folder_that_is_updated_in_place_is_never_missing(folder, monkeypatch):
    shutil.copytree(folder, "model")
    monkeypatch.setattr(Path, "rename", lambda *_: pytest.fail("the old model was moved away first"))
    autoctr.load("model").update(FUTURE, "model")
    assert autoctr.load("model").config.covers.updates == 1 and [path.name for path in Path().iterdir()] == ["model"]


def test_a_search_says_that_refreshing_would_pay_and_its_config_repeats_it():
    helpers.news(20_000).to_csv("news.csv", index=False)
    space = helpers.yaml_file(DESIGN | {"extends": None, "recipe": {"max_epochs": 2, "learning_rate": [0.01, 0.02]}})
    printed = helpers.run("search", "--dataset", "news.csv", "--space", space, "--trials", 5, "--workers", 1).stdout
    study = autoctr.open_study("news")
    summary = json.loads(json.dumps(study.summary()))
    assert summary["refresh_gains"]["1h"]["pays"] and "--refresh 1h" in printed and "stopped before them" in printed
    model, again = study.export("model"), autoctr.train("model/config.yaml", "news.csv", "again", quiet=True)
    assert model.config.is_refit and model.config.covers.rows == summary["covers"]["rows"] == 20_000
    assert again.config.scores["test"].auc == summary["test_auc"]
    assert np.array_equal(model.predict(FUTURE), again.predict(FUTURE))
