import math
import random
from pathlib import Path

import optuna
import pytest
from optuna.trial import TrialState, create_trial

import autoctr
from autoctr.data.log import DataRequest
from autoctr.durations import seconds
from autoctr.errors import UserError
from autoctr.model import operations
from autoctr.searching.limits import Assessor, Limits
from autoctr.searching.prepare import prepare
from autoctr.searching.pruner import ClimbAwarePruner
from autoctr.searching.request import SearchRequest
from autoctr.searching.sampler import LeaderSampler
from autoctr.searching.space import Space
from autoctr.study import trials
from autoctr.study.folder import StudyFolder
from autoctr.study.record import Record
from autoctr.training.cost import count_parameters
from tests import helpers
from tests.designs import encoded, random_design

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
    found = {part for seed in range(12) for part in random_design(seed, name).architecture.parts}
    assert found == parts | {"target_attention"}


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


def test_only_the_parts_that_a_design_may_have_or_lack_are_searched():
    reading = autoctr.inspect(helpers.clicks()).reading
    default, non, dcn = (Space.load(name).for_reading(reading) for name in ("default", "non", "dcn"))
    assert set(default.parts) == OPERATIONS | {"fieldwise", "fgcnn", "fusion"}
    assert set(non.parts) == {"attention", "bi_interaction", "lr"}
    assert dcn.parts == ["cross"]
    assert "encoding.history" in default.distributions
    assert "encoding.history" not in default.for_reading(reading.replace(time=None)).distributions


def test_an_own_operation_may_name_its_settings_as_cross_does(monkeypatch):
    class Own(autoctr.Operation):
        class Settings(autoctr.Config):
            kind: str = "plain"
            rank: int = 1
            n_combinations: int = 1

    monkeypatch.setitem(operations.REGISTRY, "own", Own)
    path = helpers.yaml_file("architecture: {operations: {own: {kind: other, rank: 7, n_combinations: 5}}}")
    assert random_design(0, path).architecture.operations["own"] == Own.Settings(kind="other", rank=7, n_combinations=5)


@pytest.mark.parametrize("name", ["default", "dcn"])
def test_a_study_of_version_1_resumes_with_the_space_that_it_had(name):
    request, folder = SearchRequest(DataRequest(helpers.clicks())), Path("study")
    old = Space.load(name).leaves | {"architecture.operations.cross.kind": ["vector", "matrix", "low_rank"]}
    old["encoding.n_combinations"] = {"low": 0, "high": 16}
    new_keys = ("weak_combinations", "patience", "history", "target_attention")
    old = {key: leaf for key, leaf in old.items() if not any(name in key for name in new_keys)}
    prepare(StudyFolder(folder), request, Space.load(name).with_leaves(old), print)
    with pytest.raises(UserError, match="the space's"):
        prepare(StudyFolder(folder), request, Space.load(name), print)
    StudyFolder(folder).manifest.replace(format_version=1).write(folder / "study.yaml")
    assert prepare(StudyFolder(folder), request, Space.load(name), print).leaves == old


def sampled(dataset, n, limits):
    """Optuna's own loop, with autoctr's sampler."""
    space, rng = Space.load("default"), random.Random(0)
    study = optuna.create_study(direction="maximize", sampler=LeaderSampler(Assessor(space, dataset, limits), seed=0))
    for _ in range(n):
        design = space.design(space.suggested_by(trial := study.ask()))
        record = Record(origin="sampled", member=design.content(), cost=1)
        study._storage.set_trial_system_attr(trial.number, trials.RECORD, record)
        study.tell(trial, rng.random())
        yield design


def test_the_sampler_keeps_to_the_limits_and_to_parts_that_have_helped(dataset):
    designs = list(sampled(dataset, 12, Limits(max_params=6000)))
    assert max(count_parameters(design, dataset.catalog) for design in designs) <= 6000
    assert not any(design.architecture.parts for design in designs)
    assert len({design.model_dump_json() for design in designs}) > 9
    for limits, flag in ((Limits(max_params=10), "--max-params"), (Limits(max_latency=1e-6), "--max-latency")):
        with pytest.raises(UserError, match=f"smallest design.*{flag}"):
            next(sampled(dataset, 1, limits))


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
    assert [seconds(text, "--time-budget") for text in ("90", "90s", "10m", "1h30m", "2 hours")] == [
        90,
        90,
        600,
        5400,
        7200,
    ]
    for text in ("soon", "-5m", str(math.inf)):
        with pytest.raises(UserError, match="not a duration"):
            seconds(text, "--time-budget")
