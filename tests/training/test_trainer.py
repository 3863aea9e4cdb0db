import numpy as np
import pandas as pd
import pytest
import torch

import autoctr
from autoctr import devices
from autoctr.data.columns.schema import Overrides
from autoctr.metrics import Calibration, Evaluator
from autoctr.serving.design import Design, Recipe
from autoctr.serving.frozen import Member
from autoctr.serving.scorer import Scorer
from autoctr.training import feed, optimiser
from autoctr.training.cost import Probe, count_parameters
from autoctr.training.feed import DeviceData
from autoctr.training.trainer import Diverged, Trainer
from tests import helpers
from tests.designs import encoded, random_design

GIVEN = Overrides(shuffle=True, categorical=["user_id"])
CPU = torch.device("cpu")
SMALL = Design.parse(helpers.BRIEF | {"recipe": {"max_epochs": 30, "learning_rate": 0.01}})


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return DeviceData(encoded(helpers.clicks(3000), tmp_path_factory.mktemp("store") / "data", overrides=GIVEN), CPU)


@pytest.fixture(scope="module", params=[1, 2, 39])
def narrow_or_wide(request, tmp_path_factory):
    rng, n = np.random.default_rng(0), 81
    makers = [
        lambda: rng.choice(list("abcdefg"), n),
        lambda: rng.normal(size=n),
        lambda: rng.choice(["a|b", "b", ""], n),
    ]
    frame = pd.DataFrame({f"f{i}": makers[i % 3]() for i in range(request.param)} | {"click": np.arange(n) % 2})
    return DeviceData(encoded(frame, tmp_path_factory.mktemp("fields") / "data"), CPU)


def trained(trainer):
    while not trainer.done:
        trainer.advance()
    return trainer.result()


@pytest.mark.parametrize("seed", range(12))
def test_random_designs_build_step_save_and_reload(narrow_or_wide, seed, monkeypatch):
    dataset, design = narrow_or_wide.dataset, random_design(seed)
    design = design.replace(recipe=design.recipe.replace(batch_size=32))
    design = design.replace(
        architecture=design.architecture.replace(d_embedding=min(design.architecture.d_embedding, 8))
    )
    assert dataset.sizes["train"] % 32 == dataset.sizes["valid"] % 7 == 1  # last batches of one row
    monkeypatch.setattr(devices, "scoring_rows", lambda _: 7)
    trainer = Trainer(design, narrow_or_wide, seed, max_steps=3)
    before = trainer.averaged.head.weight.clone()
    result = trained(trainer)
    assert not torch.equal(before, trainer.averaged.head.weight)
    assert count_parameters(design, dataset.catalog) == sum(p.numel() for p in trainer.averaged.parameters())
    scorer = Scorer([Member.parse(design.content())], [result.weights], Calibration(), dataset.catalog)
    torch.testing.assert_close(scorer.logits(dataset.arrays, dataset.rows("valid")), result.logits)


def test_it_stops_early_and_keeps_the_best_check(store):
    trainer = Trainer(SMALL.replace(recipe=SMALL.recipe.replace(max_epochs=1000)), store, seed=0)
    result = trained(trainer)
    assert result.n_steps < trainer.n_steps < 200 * trainer.steps_per_check
    assert (
        Evaluator.of(store.dataset.arrays, store.dataset.rows("valid")).auc(result.logits) == max(trainer.curve) > 0.68
    )


@pytest.mark.parametrize("sweeps", [True, False])
def test_a_checkpoint_goes_on_exactly(store, sweeps, monkeypatch):
    monkeypatch.setattr(optimiser, "sweeps_table", lambda *_: sweeps)
    monkeypatch.setattr(feed, "CELLS_PER_BLOCK", 8000)
    whole, resumed = Trainer(SMALL, store, seed=1), Trainer(SMALL, store, seed=1)
    whole.advance(), whole.advance()
    resumed.restore(whole.checkpoint())
    assert trained(resumed).weights == trained(whole).weights
    assert resumed.curve == whole.curve


def test_pauses_change_nothing_and_the_step_count_repeats_the_best_check(store):
    whole, paused = trained(Trainer(SMALL, store, seed=1)), Trainer(SMALL, store, seed=1)
    while not paused.done:
        paused.advance(pause_at=0)
    assert paused.result().weights == whole.weights == trained(Trainer(SMALL, store, 1, whole.n_steps)).weights


def test_a_trial_that_is_cut_between_checks_can_be_repeated(store):
    cut = Trainer(SMALL, store, seed=1)
    cut.advance()
    for _ in range(5):
        cut.advance(pause_at=0)
    cut.check()
    result = cut.result()
    assert result.n_steps == cut.steps_per_check + 5
    assert result.weights == trained(Trainer(SMALL, store, 1, result.n_steps)).weights


def test_an_epoch_holds_each_training_row_once(store, monkeypatch):
    monkeypatch.setattr(feed, "CELLS_PER_BLOCK", 8000)
    encoded_log, n = Trainer(SMALL, store, 0).feed, store.dataset.sizes["train"]
    batches = encoded_log.batches(100, 0, seed=0)
    seen = torch.cat([next(batches).ids for _ in range(n // 100)])
    assert sorted(seen.tolist()) == sorted(encoded_log.read(range(n)).ids.tolist()) != seen.tolist()


def test_the_unseen_row_is_trained(store):
    def unseen_row(value_dropout):
        recipe = SMALL.recipe.replace(value_dropout=value_dropout, embedding_l2=0)
        trainer = Trainer(SMALL.replace(recipe=recipe), store, 0, max_steps=20)
        country = [field.name for field in trainer.feed.fields].index("country")
        row = trainer.averaged.embedding.table[2 + sum(field.n_ids for field in trainer.feed.fields[:country])]
        return row.clone(), trained(trainer) and row

    assert torch.allclose(*unseen_row(0))
    assert not torch.allclose(*unseen_row(30), atol=1e-3)


def test_divergence_is_named(store):
    trainer = Trainer(SMALL, store, 0)
    trainer._step.dense.weights[0] = float("nan")
    with pytest.raises(Diverged, match="learning rate"):
        trainer.advance()


def test_large_data_is_checked_well_inside_an_epoch():
    recipe, n_rows = Recipe(), 40_000_000
    assert recipe.steps_per_check(n_rows) * recipe.rows_per_batch(n_rows) < n_rows / 30


def test_cost_counts_a_dnns_multiplications(store):
    design = Design.parse({"encoding": {"numeric": "binned"}, "architecture": {"dnn": {"depth": 2, "width": 10}}})
    fields = Trainer(design, store, 0).feed.fields
    pooling = 16 * sum(field.width for field in fields if field.width > 1)
    expected = pooling + len(fields) * 16 * 10 + 10 * 10 + 10
    assert Probe(design, store.dataset.catalog).cost(1000).multiplications == expected


def test_row_weights_steer_training_and_calibration(brief):
    rows = helpers.clicks(10_000).drop(columns="shown_at").assign(w=lambda rows: 1 + 8 * rows["click"])
    plain = autoctr.train(brief, rows, "plain", ignore=["w"], quiet=True).predict(rows).mean()
    weighted = autoctr.train(brief, rows, "weighted", weight="w", quiet=True).predict(rows)
    assert plain == pytest.approx(rows["click"].mean(), abs=0.04)
    assert weighted @ rows["w"] == pytest.approx(rows["click"] @ rows["w"], rel=0.03)


def test_deepfm_beats_the_dnn_on_labels_from_a_factorisation_machine():
    rng, n_rows = np.random.default_rng(0), 20_000
    ids = rng.integers(40, size=(n_rows, 10))
    vectors = rng.normal(size=(10, 40, 3))[np.arange(10), ids]
    products = (vectors.sum(1) ** 2 - (vectors**2).sum(1)).sum(1)
    rows = pd.DataFrame(ids).add_suffix("_id").assign(click=rng.logistic(size=n_rows) < 2 * products / products.std())
    dnn, deepfm = (autoctr.train(name, rows, name, quiet=True).config.scores["test"].auc for name in ("dnn", "deepfm"))
    assert deepfm > dnn + 0.02
