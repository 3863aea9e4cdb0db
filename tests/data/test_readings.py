"""What a column holds reaches the model, whatever its name and spelling."""

import numpy as np
import pandas as pd
import pytest

import autoctr
from autoctr.data import features
from tests import helpers

N = 4000
RNG = np.random.default_rng(0)
BASE = helpers.clicks(N)[["country", "shown_at"]]
LISTS = [RNG.integers(101, 140, RNG.integers(1, 5)) for _ in range(N)]
CONFIG = {"architecture": {"d_embedding": 8, "dnn": {"depth": 1, "width": 32}}, "recipe": {"learning_rate": 0.01}}


def clicks_by(logits):
    return (np.random.default_rng(1).logistic(size=N) < logits).astype(int)


def learnt_auc(logits, **columns):
    rows = BASE.assign(**columns, click=clicks_by(logits))
    return autoctr.train(helpers.yaml_file(CONFIG), rows, "model", quiet=True).config.scores["test"].auc


def test_ids_that_look_like_a_quantity_are_learnt():
    ids = RNG.geometric(0.004, N)
    assert autoctr.inspect(BASE.assign(num_x=ids, click=clicks_by(0))).reading.columns["num_x"].kind == "numeric"
    assert learnt_auc(RNG.normal(0, 3, ids.max() + 1)[ids], num_x=ids) > 0.8


def test_a_quantity_that_looks_like_an_id_is_learnt():
    amounts = RNG.integers(0, 100_000, N)
    assert learnt_auc((amounts - 50_000) / 15_000, x_id=amounts) > 0.8


@pytest.mark.parametrize("digits", ["{}", "{}.5"])
def test_codes_with_letters_among_numbers_are_kept(digits):
    codes = np.array([digits.format(code) for code in RNG.integers(1, 99, N)], object)
    codes[:60] = ["V57", "E909"] * 30
    rows = BASE.assign(code=codes, click=clicks_by(0))
    model = autoctr.train(helpers.yaml_file(helpers.BRIEF), rows, "model", quiet=True)
    encoded = helpers.codes(model, rows.iloc[[0] * 3].assign(code=["V57", "E909", ""]))
    assert len(np.unique(encoded, axis=0)) == 3


def test_another_date_counts_as_its_distance_from_the_event():
    age = RNG.exponential(24, N)
    assert learnt_auc(2 - age / 10, published=BASE["shown_at"] - pd.to_timedelta(age.round(2), "h")) > 0.8


@pytest.mark.parametrize("spelling", [np.copy, str, lambda v: ",".join(map(str, v))], ids=["typed", "NumPy", "commas"])
def test_lists_of_floats_are_numbers(spelling):
    vectors = RNG.normal(size=(N, 7))
    assert learnt_auc(3 * vectors[:, -1], vector=[spelling(vector) for vector in vectors]) > 0.85


def test_a_number_with_a_name_like_a_time_is_a_number():
    rows = BASE.assign(ctr_7_day=RNG.random(N).round(4), watch_time=RNG.integers(0, 90_000, N), click=clicks_by(0))
    columns = autoctr.inspect(rows).reading.columns
    assert "datetime" not in (columns["ctr_7_day"].kind, columns["watch_time"].kind)


SPELLINGS = {
    **{mark: mark.join for mark in ("|", "^", ";", ",", " ", ", ", "\t", "#", "\x02")},
    "JSON": lambda items: f"[{', '.join(items)}]",
    "quoted": lambda items: str(list(items)),
    "NumPy": lambda items: f"[ {'  '.join(items)}]",
    "NumPy text": lambda items: str(np.array(items)),
    "NumPy scalars": lambda items: str([np.int64(item) for item in items]),
    "PostgreSQL": lambda items: f"{{{','.join(items)}}}",
    "tuples": lambda items: str(tuple(map(int, items))),
    "typed, with a null": lambda items: [*map(int, items), None],
}


def spelled(name):
    return BASE.assign(x=[SPELLINGS[name](list(map(str, items))) for items in LISTS], click=clicks_by(0))


@pytest.fixture(scope="module")
def list_model(brief, tmp_path_factory):
    return autoctr.train(brief, spelled("|"), tmp_path_factory.mktemp("lists") / "model", quiet=True)


@pytest.mark.parametrize("name", SPELLINGS)
def test_lists_in_any_spelling_train_and_score_alike(name, list_model, brief):
    expected = helpers.codes(list_model, spelled("|"))
    np.testing.assert_array_equal(helpers.codes(list_model, spelled(name)), expected)
    np.testing.assert_array_equal(
        helpers.codes(autoctr.train(brief, spelled(name), "model", quiet=True), spelled("|")), expected
    )


def joined(low, high, most):
    return [",".join(map(str, RNG.integers(low, high, RNG.integers(1, most + 1)))) for _ in range(N)]


LOOKALIKES = {
    "pairs of tags": ("multi", joined(1, 60, 2)),
    "pairs of digits": ("multi", joined(1, 9, 2)),
    "a few words": ("multi", [",".join(RNG.choice(["news", "sport", "art"], RNG.integers(1, 3))) for _ in range(N)]),
    "rare codes": ("multi", [" ".join(f"N{i}" for i in RNG.integers(0, 10**6, 3)) for _ in range(N)]),
    "decimal commas": ("numeric", [f"{x:.2f}".replace(".", ",") for x in RNG.uniform(0, 99, N)]),
    "trimmed decimal commas": ("numeric", [f"{x:g}".replace(".", ",") for x in RNG.uniform(0, 9, N).round(1)]),
    "thousands": ("numeric", [f"{x:,.0f}" for x in RNG.lognormal(10, 2, N)]),
    "spaced thousands": ("numeric", [f"{x:,.0f}".replace(",", " ") for x in RNG.lognormal(10, 2, N)]),
    "points for thousands": ("numeric", [f"{x:,.0f}".replace(",", ".") for x in RNG.lognormal(7, 1, N)]),
    "ranges": ("categorical", RNG.choice(["(0,10]", "[10,100)", "(100,500]", "500+"], N)),
    "names": ("categorical", RNG.choice(["New York", "Los Angeles", "York", "San Jose"], N)),
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_lists_are_told_from_numbers_and_names(name):
    kind, cells = LOOKALIKES[name]
    assert autoctr.inspect(BASE.assign(x=cells, click=clicks_by(0))).reading.columns["x"].kind == kind


def test_nothing_is_ignored_on_the_evidence_of_a_sample(monkeypatch):
    monkeypatch.setattr(features, "SAMPLE_ROWS", 1000)
    n = 100_000
    rows = pd.DataFrame({"rare": np.arange(n) % 20_000 == 7, "click": RNG.integers(0, 2, n)})
    rows["user_id"] = [f"u{i % (n - 200)}" for i in range(n)]
    assert list(autoctr.inspect(rows).reading.features) == ["rare", "user_id"]


def test_a_named_index_is_a_column(model):
    rows = helpers.clicks()
    assert "user_id" in autoctr.inspect(rows.set_index("user_id")).reading.features
    np.testing.assert_array_equal(model.predict(rows.set_index(["country", "user_id"])), model.predict(rows))
