import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from autoctr.metrics import Evaluator
from autoctr.training.calibration import calibrate


def draw(seed, n=400):
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=n).round(seed % 3)  # rounding makes ties
    labels = (rng.random(n) < 1 / (1 + np.exp(1 - 0.7 * logits))).astype(float)
    return logits, labels, rng.exponential(size=n), rng.integers(0, 60, n)


@pytest.mark.parametrize("seed", range(6))
def test_auc_log_loss_and_gauc_match_scikit_learn(seed):
    logits, labels, weights, groups = draw(seed)
    scores = Evaluator(*map(torch.tensor, (labels, weights, groups))).scores(torch.tensor(logits))
    assert scores.auc == pytest.approx(roc_auc_score(labels, logits, sample_weight=weights), abs=1e-12)
    assert scores.logloss == pytest.approx(log_loss(labels, 1 / (1 + np.exp(-logits)), sample_weight=weights))
    mixed = [rows for g in set(groups) if len(set(labels[rows := groups == g])) == 2]
    aucs = [roc_auc_score(labels[rows], logits[rows], sample_weight=weights[rows]) for rows in mixed]
    assert scores.gauc == pytest.approx(np.average(aucs, weights=[weights[rows].sum() for rows in mixed]))


@pytest.mark.parametrize("seed", range(3))
def test_standard_error_is_delongs(seed):
    logits, labels, *_ = draw(seed)
    wins = (np.sign(logits[labels == 1][:, None] - logits[labels == 0]) + 1) / 2
    variance = wins.mean(1).var() / wins.shape[0] + wins.mean(0).var() / wins.shape[1]
    assert Evaluator(torch.tensor(labels)).scores(torch.tensor(logits)).auc_error == pytest.approx(variance**0.5)


def test_calibration_is_a_logistic_regression():
    logits, labels, *_ = draw(2, n=20_000)
    fit = calibrate(Evaluator(torch.tensor(labels)), torch.tensor(logits))
    expected = LogisticRegression(alpha=0).fit(logits[:, None], labels)
    assert (fit.slope, fit.intercept) == pytest.approx((expected.coef_[0, 0], expected.intercept_[0]), abs=2e-3)


def test_calibration_never_turns_the_ranking_round():
    logits, labels, *_ = draw(2)
    assert calibrate(Evaluator(torch.tensor(labels)), torch.tensor(-logits)).slope > 0


def test_copies_of_rows_leave_the_error_as_it_was():
    logits, labels, *_ = map(torch.tensor, draw(2))
    once = Evaluator(labels).scores(logits)
    copied = Evaluator(labels.repeat(5), clusters=torch.arange(len(labels)).repeat(5)).scores(logits.repeat(5))
    assert (copied.auc_error, copied.positives) == (pytest.approx(once.auc_error), labels.sum())
