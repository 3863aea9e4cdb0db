import math
import random

import optuna
import pytest
from optuna.trial import TrialState, create_trial

from autoctr.errors import UserError
from autoctr.searching.proposer import Limits, Proposer
from autoctr.searching.pruner import ClimbAwarePruner
from autoctr.searching.request import seconds
from autoctr.searching.space import Space
from autoctr.study import trials
from autoctr.training.recipe import presets
from benchmarks.trials import encoded, random_design
from tests import helpers

OPERATIONS = {"attention", "bi_interaction", "cin", "cross", "inner_product", "lr"}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return encoded(helpers.clicks(), tmp_path_factory.mktemp("space") / "data")


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("default", OPERATIONS | {"fieldwise", "fgcnn", "fusion"}),
        ("quick", OPERATIONS - {"attention", "cin"} | {"fieldwise", "fusion"}),
        ("non", {"fieldwise", "attention", "bi_interaction", "lr", "fusion"}),
        ("dcn", {"cross"}),
        ("fgcnn", {"fgcnn", "bi_interaction", "inner_product", "lr"}),
    ],
)
def test_built_in_spaces_cover_their_parts(name, parts):
    assert {part for seed in range(12) for part in random_design(seed, name).architecture.parts} == parts


def test_a_file_fixes_values_and_narrows_ranges():
    path = helpers.yaml_file(
        "architecture: {fgcnn: false, d_embedding: 6}\nrecipe: {learning_rate: {low: 1e-3, high: 2e-3}}"
    )
    for design in (random_design(seed, path) for seed in range(5)):
        assert (design.architecture.fgcnn, design.architecture.d_embedding) == (None, 6)
        assert 1e-3 <= design.recipe.learning_rate <= 2e-3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("architecture: {dnn: {widht: 3}}", "architecture.dnn.widht: unknown key"),
        ("architecture: {dnn: {depth: [1, 0]}}", "architecture.dnn.depth"),
        ("architecture: {fieldwise: {gate: [sum, max]}}", "architecture.fieldwise.gate"),
        ("architecture: {operations: {fm: true}}", "architecture.operations.fm: unknown operation"),
        ("recipe: {learning_rate: {low: 0.1, high: 0.01}}", "recipe.learning_rate: a range needs low ≤ high"),
        ("recipe: {learning_rate: {low: 0.1}}", "recipe.learning_rate.high"),
        ("encoding: {n_bins: []}", "encoding.n_bins: a list of choices can't be empty"),
        ("extends: space.yaml", "extends itself"),
        ("recipe: !!python/object/apply:os.mkdir [ran]", "Cannot parse"),
    ],
)
def test_mistakes_are_named_by_key(text, message, tmp_path):
    with pytest.raises(UserError, match=message):
        Space.load(helpers.yaml_file(text))
    assert not (tmp_path / "ran").exists()


def proposals(dataset, n, limits):
    study, rng = optuna.create_study(direction="maximize"), random.Random(0)
    proposer = Proposer(Space.load("default"), dataset, 0, limits)
    for _ in range(n):
        trial, auc = proposer.propose(study, n_threads=1), rng.random()
        trial.state, trial.value, trial.intermediate_values = TrialState.COMPLETE, auc, {1: auc}
        trial.datetime_complete = trial.datetime_start
        study.add_trial(trial)
    return study.trials


def test_starters_come_first_and_every_preset_gets_a_turn(dataset):
    origins = [trials.record(trial)["origin"] for trial in proposals(dataset, 32, Limits())]
    assert origins[0] == "starter 1" and set(origins) > {*presets(), "sampled"}


def test_designs_over_a_limit_are_never_proposed(dataset):
    assert max(trial.user_attrs["parameters"] for trial in proposals(dataset, 16, Limits(max_params=6000))) <= 6000
    for limits, flag in ((Limits(max_params=10), "--max-params"), (Limits(max_latency=1e-6), "--max-latency")):
        with pytest.raises(UserError, match=f"smallest design.*{flag}"):
            proposals(dataset, 1, limits)


@pytest.mark.parametrize(
    ("curve", "pruned"),
    [([0.60, 0.61, 0.61, 0.61], True), ([0.50, 0.56, 0.64, 0.72], False), ([0.80, 0.81, 0.82, 0.83], False)],
    ids=["flat and behind", "a slow starter", "ahead"],
)
def test_pruner(curve, pruned):
    study = optuna.create_study(direction="maximize")
    for _ in range(4):
        study.add_trial(create_trial(value=0.8, intermediate_values=dict.fromkeys(range(1, 9), 0.8)))
    trial = create_trial(state=TrialState.RUNNING, intermediate_values=dict(enumerate(curve, 1)))
    assert ClimbAwarePruner().prune(study, trial) == pruned


def test_durations():
    assert [seconds(text) for text in ("90", "90s", "10m", "1h30m", "2 hours")] == [90, 90, 600, 5400, 7200]
    for text in ("soon", "-5m", str(math.inf)):
        with pytest.raises(UserError, match="not a duration"):
            seconds(text)
