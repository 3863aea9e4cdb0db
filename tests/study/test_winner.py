import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import softmax

from autoctr.metrics import Evaluator
from autoctr.study import winner
from autoctr.training.calibration import calibrate, calibrated_logloss


def finalists(noises, n_rows, seed):
    """Noisy views of the true logits, best on these rows first, with the noise of each."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=n_rows)
    evaluator = Evaluator(torch.tensor(rng.random(n_rows) < 1 / (1 + np.exp(-truth))))
    views = [(torch.tensor(truth + noise * rng.normal(size=n_rows)), noise) for noise in noises]
    views.sort(key=lambda view: -evaluator.auc(view[0]))
    return torch.stack([logits for logits, _ in views]), evaluator, [noise for _, noise in views]


@pytest.mark.parametrize("n_rows", [200, 20_000])
def test_the_stack_minimises_its_objective(n_rows):
    logits, evaluator, _ = finalists([0.3, 0.3, 0.6, 1, 3], n_rows, seed=0)

    def objective(free):
        blend, shares = softmax(free) @ logits.numpy(), softmax(free)
        return (np.logaddexp(0, blend) - evaluator.labels.numpy() * blend).sum() + winner.EVENNESS * shares @ np.log(
            shares
        )

    np.testing.assert_allclose(winner._stack(logits, evaluator), softmax(minimize(objective, np.zeros(5)).x), atol=2e-3)


def test_a_useless_finalist_is_left_out_of_the_ensemble():
    logits, evaluator, _ = finalists([0.3, 0.3], 50_000, seed=0)
    shares = winner.blend(torch.cat([logits, logits[:1].roll(1)]), evaluator)
    assert shares.tolist() == pytest.approx([0.5, 0.5, 0], abs=0.1) and shares[2] == 0


def test_the_winner_is_less_often_lucky_than_the_highest_score():
    draws = [finalists(np.linspace(0.1, 0.4, 10), 500, seed) for seed in range(20)]
    chosen = np.mean([noises[winner.choose(logits, evaluator)] for logits, evaluator, noises in draws])
    assert chosen < np.mean([noises[0] for *_, noises in draws]) - 0.03


def test_a_clear_lead_wins():
    logits, evaluator, noises = finalists([0.1, 1, 1, 1, 1], 20_000, seed=0)
    assert noises[winner.choose(logits, evaluator)] == 0.1


def test_forward_selection_blends_unlike_trials_and_passes_over_a_useless_one():
    logits, evaluator, _ = finalists([0.5, 0.5], 20_000, seed=0)
    with_copy = torch.stack([logits[0], logits[0], logits[1], logits[0].roll(1)])
    picks = winner.forward_selection(with_copy, evaluator, 4, lambda _: True)
    assert picks.count(2) == 2 and 3 not in picks


def test_forward_selection_does_not_fill_its_room_with_a_small_but_useless_trial():
    logits, evaluator, _ = finalists([0.3, 10], 20_000, seed=0)
    assert winner.forward_selection(logits, evaluator, 8, lambda picks: picks.count(0) <= 2) == [0, 0]
    assert winner.forward_selection(logits, evaluator, 8, lambda picks: 0 not in picks) == []


def test_the_calibrated_log_loss_is_close_to_that_of_a_fitted_calibration():
    (logits,), evaluator, _ = finalists([0.5], 5000, seed=0)
    exact = evaluator.logloss(calibrate(evaluator, logits + 0.2)(logits + 0.2))
    assert calibrated_logloss(evaluator, logits + 0.2) == pytest.approx(
        exact, abs=0.1 * (evaluator.logloss(logits + 0.2) - exact)
    )
