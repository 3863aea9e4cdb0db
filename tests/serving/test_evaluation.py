import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import autoctr
from tests import helpers

ROWS = helpers.clicks(3000, seed=4).assign(
    user_id=lambda rows: rows["user_id"] + 5, shown_at=lambda rows: rows["shown_at"] + pd.Timedelta(days=100)
)


@pytest.fixture(scope="module")
def scored(model):
    return ROWS.assign(score=model.predict(ROWS))


def assert_as_in_scikit_learn(found, rows):
    loss = log_loss(rows["click"], rows["score"])
    entropy = log_loss(rows["click"], np.full(len(rows), rows["click"].mean()))
    assert found["rows"] == len(rows)
    assert found["auc"] == pytest.approx(roc_auc_score(rows["click"], rows["score"]))
    assert (found["logloss"], found["normalised_entropy"]) == pytest.approx((loss, loss / entropy))
    assert found["calibration_ratio"] == pytest.approx(rows["score"].sum() / rows["click"].sum())


def test_segments_and_new_ids_agree_with_scikit_learn(model_folder, scored, cli):
    ROWS.to_csv("rows.csv", index=False)
    found = cli("evaluate", model_folder, "--dataset", "rows.csv", "--by", "Country", "--json")
    assert_as_in_scikit_learn(found, scored)
    assert [segment["name"] for segment in found["segments"]] == list(ROWS["country"].value_counts().index)
    for segment in found["segments"]:
        assert_as_in_scikit_learn(segment, scored[scored["country"] == segment["name"]])
    known, new = found["novelty"]
    assert_as_in_scikit_learn(known, scored[scored["user_id"] < 40])
    assert_as_in_scikit_learn(new, scored[scored["user_id"] >= 40])
    assert f"{new['auc']:.4f}" in cli("evaluate", model_folder, "--dataset", "rows.csv")


def test_a_segment_of_one_class_has_no_auc(model):
    clicked, others = sorted(model.evaluate(ROWS.assign(kind=ROWS["click"]), by="kind").segments, key=lambda s: s.name)[
        ::-1
    ]
    assert (clicked.auc, others.auc, others.calibration_ratio) == (None, None, None)
    assert clicked.logloss > 0 and 0 < clicked.calibration_ratio < 1


def test_the_paired_intervals_agree_with_a_bootstrap(model, scored):
    rng = np.random.default_rng(0)
    labels, own = scored["click"].to_numpy(), scored["score"].to_numpy()
    other = (own + rng.normal(0, 0.1, len(own))).clip(0.02, 0.98)
    found = model.evaluate(ROWS.assign(production=other), against="production").against
    samples = rng.integers(len(own), size=(400, len(own)))
    for figure, ours in ((roc_auc_score, found.auc), (log_loss, found.logloss)):
        differences = [figure(labels[rows], own[rows]) - figure(labels[rows], other[rows]) for rows in samples]
        assert ours.other == pytest.approx(figure(labels, other))
        assert ours.difference == pytest.approx(figure(labels, own) - ours.other)
        assert ours.interval == pytest.approx(np.quantile(differences, [0.025, 0.975]), abs=0.3 * np.std(differences))


def test_scores_that_are_no_probabilities_are_compared_by_auc_alone(model_folder, cli):
    ROWS.assign(rank=10 * ROWS["click"] + ROWS["price"].clip(upper=12)).to_csv("rows.csv", index=False)
    printed = cli("evaluate", model_folder, "--dataset", "rows.csv", "--against", "rank")
    assert "The model is worse" in printed and "Log loss:" not in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"against": "country"}, "a score in every row"),
        ({"by": "row"}, "up to 1,000"),
        ({"by": "x"}, "lacks the column"),
    ],
)
def test_a_column_that_cannot_serve_is_named(model, options, message):
    with pytest.raises(autoctr.UserError, match=message):
        model.evaluate(ROWS.assign(row=ROWS.index), **options)


def test_rows_are_called_unseen_only_if_that_is_known(model, brief):
    trained_on = helpers.clicks()
    assert (model.evaluate(trained_on[:300]).seen, model.evaluate(ROWS).seen) == (True, False)
    shuffled = autoctr.train(brief, trained_on, "model", test=ROWS, shuffle=True, quiet=True)
    assert [shuffled.evaluate(rows).seen for rows in (trained_on, trained_on[:300], ROWS)] == [True, None, False]


def test_weights_undo_down_sampling_and_later_rows_need_none(brief):
    rows = helpers.clicks(8000)
    kept = rows[(rows["click"] == 1) | (rows.index % 4 == 0)]
    model = autoctr.train(brief, kept.assign(w=4 - 3 * kept["click"]), "model", weight="w", shuffle=True, quiet=True)
    assert model.evaluate(helpers.clicks(3000, seed=1)).scores.calibration_ratio == pytest.approx(1, abs=0.12)
