import numpy as np
import pytest
import torch
from optuna.trial import create_trial
from sklearn.metrics import roc_auc_score

from autoctr.metrics import Evaluator
from autoctr.serving.design import Design
from autoctr.study import evidence, trials
from autoctr.study.record import Record
from autoctr.study.standing import Standing, family_by_family


class Rows:
    """Validation rows, and trials whose logits are the true ones with as much noise as is asked for."""

    def __init__(self, seed, n_rows=2000):
        self.rng = np.random.default_rng(seed)
        self.truth = self.rng.normal(size=n_rows)
        self.labels = self.rng.logistic(size=n_rows) < self.truth
        self.evaluator, self.trials, self.logits = Evaluator(torch.tensor(self.labels)), [], []

    def add(self, noise, part=None, baseline="first", repeat=0, **record):
        logits = torch.tensor(self.truth + noise * self.rng.normal(size=len(self.truth)))
        design = Design.parse({"architecture": {"operations": {part: {}} if part else {}}})
        record |= {"origin": "pair", "baseline": baseline, "repeat": repeat, "part": part}
        record = Record(**record, member=design.content(), cost=1, influence=self.evaluator.influence_by_bucket(logits))
        trial = create_trial(value=self.evaluator.auc(logits), system_attrs={trials.RECORD: record})
        trial.number = len(self.trials)
        self.trials.append(trial)
        self.logits.append(logits.numpy())
        return self

    def verdicts(self, *parts):
        return {part: found.verdict for part, found in evidence.weigh(self.trials, parts).items()}


def test_each_verdict():
    rows = Rows(0).add(0.7).add(0.1, "cin").add(0.7, "lr").add(3, "cross").add(0.1, "attention", cut_by="deadline")
    expected = {"cin": "helps", "lr": "no difference", "cross": "hurts", "attention": "untested"}
    assert rows.verdicts("attention") == expected
    assert sorted(trial.number for trial in Standing(rows.trials).eligible) == [0, 1, 4]


def test_the_effect_and_its_error_agree_with_a_bootstrap():
    rows = Rows(0).add(0.7).add(0.4, "cin")
    found = evidence.weigh(rows.trials)["cin"].fairest

    def gain(picked):
        baseline, with_part = (roc_auc_score(rows.labels[picked], logits[picked]) for logits in rows.logits)
        return with_part - baseline

    assert found.effect == pytest.approx(gain(slice(None)))
    assert found.error == pytest.approx(np.std(list(map(gain, rows.rng.integers(2000, size=(300, 2000))))), rel=0.2)


def test_a_useless_part_seldom_helps_however_often_it_is_tried():
    verdicts = []
    for seed in range(100):
        rows = Rows(seed, n_rows=500)
        for baseline in "abcde":
            rows.add(0.5, baseline=baseline).add(0.5, "cin", baseline)
        verdicts.append(rows.verdicts()["cin"])
    assert verdicts.count("helps") <= 5


def test_a_part_that_only_mends_a_poor_baseline_does_not_help():
    rows = Rows(0).add(0.2).add(0.2, "cin").add(3, baseline="poor").add(1, "cin", "poor")
    assert rows.verdicts() == {"cin": "no difference"} and evidence.weigh(rows.trials)["cin"].helps_somewhere


def test_seeds_that_disagree_widen_the_interval():
    rows = Rows(0).add(1).add(0.1, "cin")
    assert rows.verdicts() == {"cin": "helps"}
    assert rows.add(1, repeat=1).add(1, "cin", repeat=1).verdicts() == {"cin": "no difference"}


def test_too_few_cases_show_nothing():
    summary = evidence.weigh(Rows(0, n_rows=30).add(9).add(0, "cin").trials)["cin"].summary()
    assert (summary["verdict"], summary["interval"]) == ("no difference", [-1, 1])


def test_families_take_turns():
    rows = Rows(0)
    for family in (7, 7, 7, 8, 9, 8):
        rows.add(1, family=family)
    assert [trial.number for trial in family_by_family(rows.trials)] == [0, 3, 4, 1, 5, 2]
