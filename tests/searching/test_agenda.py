"""The search's decisions, with made-up trials in place of training."""

import time
from collections import Counter

import numpy as np
import pytest
from optuna.trial import create_trial

from autoctr.searching.agenda import PATIENCE, Agenda, has_levelled_off
from autoctr.searching.budget import Budget
from autoctr.searching.keys import parameter_name
from autoctr.searching.limits import Assessor, Limits
from autoctr.searching.space import Space
from autoctr.study import trials
from autoctr.study.folder import TimeSpent
from autoctr.study.record import Record
from autoctr.study.standing import Standing
from tests import helpers
from tests.designs import encoded

ERROR = 0.001  # of a made-up trial's AUC


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return encoded(helpers.clicks(), tmp_path_factory.mktemp("agenda") / "data")


class Search:
    def __init__(self, dataset, auc_of=lambda design: 0.7, seconds=None, limits=Limits()):  # noqa: B008
        self.space, self.auc_of, self.trials = Space.load("default"), auc_of, []
        self._assessor = Assessor(self.space, dataset, limits)
        self.resume(seconds)

    def resume(self, seconds=None):
        self.agenda = Agenda(self._assessor, 0, Budget.of(1000, seconds, 1, time.monotonic(), TimeSpent()), n_workers=2)

    def run(self, next_proposal):
        proposals = []
        while proposal := next_proposal(Standing(self.trials)):
            proposals.append(proposal)
            self.finish(proposal)
        return proposals

    def finish(self, proposal, **record):
        design, values = proposal.candidate.design, proposal.candidate.values
        influence = np.random.default_rng(len(self.trials)).normal(size=100) * ERROR / 10
        if proposal.max_epochs is not None and proposal.max_epochs < design.recipe.max_epochs:
            design = design.replace(recipe=design.recipe.replace(max_epochs=proposal.max_epochs))
            record["cut_by"] = "epochs"
        record = dict(proposal.purpose) | record | {"member": design.content() | {"seed": proposal.seed}}
        trial = create_trial(
            value=self.auc_of(design),
            params={parameter_name(key): value for key, value in values.items()},
            distributions={parameter_name(key): self.space.distributions[key] for key in values},
            system_attrs={trials.RECORD: Record(**record, cost=1, influence=influence.tolist())},
        )
        trial.number = len(self.trials)
        self.trials.append(trial)


def test_every_part_is_paired_on_every_baseline_and_then_with_its_other_settings(dataset):
    search = Search(dataset)
    required = search.run(search.agenda.next_required)
    assert required[0].purpose.origin == "starter 1" and all(p.max_epochs is None for p in required[:6])
    n_pairs = Counter(proposal.purpose.part for proposal in required if proposal.purpose.part)
    assert n_pairs == dict.fromkeys(search.space.parts, 2) | {"cin": 3}  # the second baseline is for CIN alone
    search.run(search.agenda.next_follow_up)
    tried = {
        part: [trials.parts(c.trial)[part] for c in e.comparisons]
        for part, e in Standing(search.trials).evidence.items()
    }
    assert {settings["gate"] for settings in tried["fieldwise"]} == {"concat", "product", "sum", "learned"}
    assert {settings["depth"] for settings in tried["cross"]} == {1, 2, 6}
    assert {settings["recombination_depth"] for settings in tried["fgcnn"]} == {0, 1, 2}
    search.resume()
    assert not search.run(search.agenda.next_required) and not search.run(search.agenda.next_follow_up)


def test_a_part_that_needs_its_own_recipe_is_found_and_tried_with_another_seed(dataset):
    def auc_of(design):
        if design.encoding.uses_statistics or design.architecture.dnn.width != 64:
            return 0.8
        return 0.83 if "bi_interaction" in design.architecture.parts else 0.65

    search = Search(dataset, auc_of)
    search.run(search.agenda.next_required)
    baseline, with_part, *_ = search.run(search.agenda.next_follow_up)
    assert baseline.seed == with_part.seed and with_part.purpose.part == "bi_interaction"
    evidence = Standing(search.trials).evidence
    assert [part for part, found in evidence.items() if found.verdict == "helps"] == ["bi_interaction"]
    assert len({trials.member(pair.baseline).seed for pair in evidence["bi_interaction"].fairest.pairs}) == 2


def test_a_tight_budget_screens_every_part_on_the_same_fewer_rows(dataset):
    search = Search(dataset, seconds=0.1)
    paired = [proposal for proposal in search.run(search.agenda.next_required) if proposal.purpose.baseline]
    assert {proposal.purpose.part for proposal in paired} == {None, *search.space.parts}
    assert len({(proposal.purpose.baseline, proposal.max_epochs) for proposal in paired}) == 3
    assert all(0 < proposal.max_epochs < 1 for proposal in paired)
    search.resume(seconds=0.1)
    assert not search.run(search.agenda.next_required)
    search.resume(seconds=1000)
    again = [proposal for proposal in search.run(search.agenda.next_required) if proposal.purpose.baseline]
    assert len(again) == len(paired) and all(proposal.max_epochs > 10 for proposal in again)


def test_no_pair_breaks_a_limit(dataset):
    search = Search(dataset, limits=Limits(max_params=9000))
    proposals = search.run(search.agenda.next_required) + search.run(search.agenda.next_follow_up)
    assert max(proposal.candidate.n_parameters for proposal in proposals) <= 9000


def test_the_trials_level_off_once_they_gain_no_more_than_noise(dataset):
    search = Search(dataset, lambda _: 0.7 + len(search.trials) * ERROR / 100)
    proposal = search.agenda.next_required(Standing([]))
    for _ in range(PATIENCE + 1):
        assert not has_levelled_off(Standing(search.trials))
        search.finish(proposal, origin="sampled")
    assert has_levelled_off(Standing(search.trials))
    search.auc_of = lambda _: 0.71
    search.finish(proposal, origin="sampled")
    assert not has_levelled_off(Standing(search.trials))


@pytest.mark.parametrize(("asked", "left"), [(600, 100), (60, 60), (900, 900)])
def test_only_the_same_time_budget_goes_on_after_an_interruption(asked, left):
    budget = Budget.of(None, asked, 1000, time.monotonic(), TimeSpent(total=800, unfinished=500, budget=600))
    assert (budget.seconds_left, budget.study_seconds) == pytest.approx((left, 800), abs=5)


def test_slow_reading_leaves_the_trials_half_of_the_budget():
    assert Budget.of(None, 100, 1000, time.monotonic() - 400, TimeSpent()).seconds_left == pytest.approx(50, abs=5)
