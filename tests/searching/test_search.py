"""A whole search, and what can be done with its study."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.preprocessing import OneHotEncoder

import autoctr
from autoctr.data.sample import PLANTED, SIZES
from autoctr.model import operations
from autoctr.reporting import diagnostics
from autoctr.study import standing, trials
from autoctr.study.folder import StudyFolder
from autoctr.study.results import Results
from tests import helpers


def test_it_prints_the_winner_and_the_next_commands(searched):
    summary, out = searched.summary, searched.done.stdout
    assert f"Winner: {summary['operations']}\n" in out and re.search(rf"from trials? {summary['best_trial']}\b", out)
    assert f"AUC {summary['valid_auc']:.4f}" in out and f"AUC {summary['test_auc']:.4f} (95% interval" in out
    assert f"autoctr export {searched.study}" in out
    assert "Multi: 'tags'" in searched.done.stderr and "ray" not in searched.done.stderr.lower()
    assert (
        summary["trials"]["pruned"] > 0 == summary["trials"]["fail"]
        and sum(summary["trials"].values()) == helpers.N_SEARCHED
    )
    assert autoctr.open_study(searched.study).trials["parameters"].max() <= 150_000


def test_it_ends_with_evidence_on_every_part_and_a_winner_that_follows_it(searched):
    evidence, study = searched.summary["evidence"], autoctr.open_study(searched.study)
    assert set(evidence) == {*operations.BUILT_IN, "fieldwise", "fgcnn", "fusion"}
    for part, found in evidence.items():
        assert found["interval"][0] < found["effect"] < found["interval"][1]
        assert re.search(
            rf"^  {part} +{found['verdict']} +{re.escape(format(found['effect'], '+.4f'))}", searched.done.stdout, re.M
        )
        for numbers in found["comparisons"][0]["pairs"]:
            with_part, baseline = (trials.member(trials.read(StudyFolder(study.path))[number]) for number in numbers)
            assert (
                with_part.architecture.parts == [part] and with_part.architecture.without(part) == baseline.architecture
            )
            assert (with_part.seed, with_part.recipe, with_part.encoding) == (
                baseline.seed,
                baseline.recipe,
                baseline.encoding,
            )
    assert all(
        evidence[part]["verdict"] == "helps" for member in study.winner.networks for part in member.architecture.parts
    )


def test_the_winner_is_refitted_and_stays_within_the_limit_as_a_whole(searched):
    model = autoctr.open_study(searched.study).export("model")
    weights = [safetensors.torch.load_file(file) for file in Path("model").glob("*.safetensors")]
    parameters = [tensor for own in weights for name, tensor in own.items() if not name.endswith(("mean", "variance"))]
    assert model.config.is_refit and len(weights) > 1 and sum(tensor.numel() for tensor in parameters) <= 150_000


def test_it_nears_the_best_possible_auc_and_beats_a_logistic_regression(searched):
    train, test = (pd.read_csv(path) for path in (searched.data, searched.test))
    encoder = OneHotEncoder(handle_unknown="ignore").fit(train[list(SIZES)])
    linear = LogisticRegression(alpha=5, max_iter=300).fit(encoder.transform(train[list(SIZES)]), train["click"])
    linear_auc = roc_auc_score(test["click"], linear.decision_function(encoder.transform(test[list(SIZES)])))
    ours = searched.summary["logistic_regression"]["test_auc"]  # it has the numbers and the lists too
    assert linear_auc < ours < linear_auc + 0.06 and f"has a test AUC of {ours:.4f}" in searched.done.stdout
    assert linear_auc + 0.08 < searched.summary["test_auc"]
    assert searched.best_auc - 0.035 < searched.summary["test_auc"] < searched.best_auc + 0.01


def test_a_moved_study_exports_a_model_with_the_printed_scores(searched, study_copy, cli):
    cli("export", study_copy, "-o", "model")
    scores = cli("evaluate", "model", "--dataset", searched.test, "--json")
    assert scores["auc"] == pytest.approx(searched.summary["test_auc"], abs=1e-6)
    assert scores["calibration_ratio"] == pytest.approx(1, abs=0.1)  # 4,000 validation rows leave an error of .03
    cli("predict", "model", "--dataset", searched.test, "-o", "scores.csv")
    labels, predicted = pd.read_csv(searched.test)["click"], pd.read_csv("scores.csv")["score"]
    assert (roc_auc_score(labels, predicted), log_loss(labels, predicted)) == pytest.approx(
        (scores["auc"], scores["logloss"])
    )


def test_the_frozen_config_repeats_the_winner(searched, cli):
    config = searched.study / "best.yaml"
    again = cli("train", "--config", config, "--dataset", searched.data, "--test", searched.test, "-o", "m", "--json")
    assert (again["valid_auc"], again["test_auc"]) == (searched.summary["valid_auc"], searched.summary["test_auc"])


def test_an_ensemble_is_the_blend_of_its_trials(searched):
    study, rows = autoctr.open_study(searched.study), pd.read_csv(searched.test)[:500]
    ensemble, blend = study.export("ensemble", ensemble=True), 0

    def logits(model):
        p, calibration = model.predict(rows), model.config.calibration
        return (np.log(p / (1 - p)) - calibration.intercept) / calibration.slope

    for member in ensemble.config.networks:
        blend += member.share * logits(study.export("one", trial=member.trial))
    assert len(ensemble.config.networks) > 1
    np.testing.assert_allclose(logits(ensemble), blend, atol=1e-4)
    assert ensemble.evaluate(searched.test).scores.auc == pytest.approx(ensemble.config.scores["test"].auc, abs=1e-6)


def test_only_the_finalists_keep_weights_and_another_trial_is_retrained(study_copy):
    study = autoctr.open_study(study_copy)
    completed = study.trials.query("state == 'complete'")
    finalists = set(completed.nlargest(standing.N_FINALISTS, "valid_auc").index)
    in_winner = {member.trial for member in study.winner.networks}
    kept = {int(file.stem) for file in study_copy.glob("weights/*.safetensors")}
    assert finalists <= kept <= finalists | in_winner
    other = completed.drop(list(kept)).sort_values("seconds").iloc[0]
    scores = study.export("model", trial=int(other["trial"])).config.scores
    assert list(scores) == ["valid"] and scores["valid"].auc == pytest.approx(other["valid_auc"], abs=1e-6)


@pytest.mark.parametrize("n_shuffled", [25, 6])
def test_field_importance_points_at_what_was_planted(searched, n_shuffled, monkeypatch):
    monkeypatch.setattr("autoctr.reporting.importance.MAX_COLUMNS", n_shuffled)
    results = Results(StudyFolder(searched.study))
    importance = diagnostics.examine(results).importance.table.set_index("column")["loss"]
    assert set(importance.index[:5]) == {column for interaction in PLANTED for column in interaction}
    assert len(importance) <= n_shuffled and abs(importance.get("browser", 0)) < 0.005


def test_ablation_points_at_a_planted_pair():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({f"{name}_id": rng.integers(0, 30, 6000) for name in "abc"})
    rows["click"] = (rng.random(6000) < rng.choice([0.1, 0.7], (30, 30))[rows["a_id"], rows["b_id"]]).astype(int)
    fixed = helpers.BRIEF | {"extends": None, "encoding": {"label_statistics": True, "n_combinations": 1}}
    fixed["recipe"] = {"max_epochs": 3, "learning_rate": 0.01}
    study = autoctr.search(rows, space=helpers.yaml_file(fixed), trials=1, quiet=True)
    with pytest.raises(autoctr.UserError, match="at least 2"):
        study.ablate(seeds=1, quiet=True)
    of_parts = study.ablate(seeds=2, quiet=True).set_index("removed")["change"]
    assert of_parts["combinations"] < -0.15 and "column a_id" not in of_parts
    printed = helpers.run("ablate", study.path, "--seeds", 2, "--columns").stdout
    change = study.ablation.set_index("removed")["change"]
    assert f"{change['combinations']:+.4f} ±" in printed
    assert change[["combinations", "column a_id", "column b_id"]].max() < -0.15 < -0.02 < change["column c_id"]
    assert "column c_id" in (study.path / "report.html").read_text()


def test_resuming_with_another_reading_is_refused(searched, study_copy):
    before, flags = (study_copy / "study.db").read_bytes(), [*searched.flags, "--positive", "0", "--ignore", "price"]
    message = helpers.run("search", "--dataset", searched.data, "--study", study_copy, *flags, status=2).stderr
    assert "label.positive (was 1, now 0)" in message and "columns.price.kind (was numeric, now ignored)" in message
    assert (study_copy / "study.db").read_bytes() == before


def test_bad_data_leaves_no_half_made_study():
    helpers.clicks().assign(click=1).to_csv("a.csv", index=False)
    assert "two values" in helpers.run("search", "--dataset", "a.csv", status=2).stderr
    assert not Path("studies").exists()
