"""Whatever is fitted sees training rows only, and no row's encoding holds its own label."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import yaml

import autoctr
from autoctr.data.columns.schema import Overrides
from autoctr.data.encode.counters import Counters
from autoctr.data.encode.statistics import Folds, KeyPart, Statistic
from autoctr.data.encode.tables import LookupTables
from tests import helpers
from tests.designs import encoded


@pytest.mark.parametrize("channels", ["a", "ab"])
def test_statistics_match_a_loop_over_the_other_rows(channels):
    rng, n_train, n = np.random.default_rng(0), 200, 260
    arrays = {"a": np.r_[rng.integers(0, 9, n_train), rng.integers(0, 12, n - n_train)], "b": rng.integers(0, 4, n)}
    labels = (rng.random(n_train) < 0.3).astype(np.uint8)
    statistic, tables = (
        Statistic(key="s0", parts=[KeyPart(name=c, column=c, channel=c) for c in channels]),
        LookupTables(),
    )
    found = statistic.fit(arrays, Folds.of(labels), tables)
    prior = labels.mean()
    for row in range(n):
        others = [i for i in range(n_train) if all(arrays[c][i] == arrays[c][row] for c in channels)]
        if row < n_train:
            others = [i for i in others if i // 20 != row // 20]
        strength = 0.5 / prior
        rate = (labels[others].sum() + strength * prior) / (len(others) + strength)
        lift = math.log(rate / (1 - rate)) - math.log(prior / (1 - prior))
        assert found["s0.count"][row] == round(8 * math.log2(1 + len(others)))
        assert found["s0.rate"][row] == pytest.approx(24 * lift, abs=0.501)
    later = Counters([statistic], tables).encode({name: array[n_train:] for name, array in arrays.items()})
    np.testing.assert_equal(later, {name: array[n_train:] for name, array in found.items()})


def test_other_validation_and_test_rows_change_nothing_that_is_fitted(tmp_path):
    train, fitted = helpers.clicks(2000), []
    for seed in (1, 3):
        valid, test = (helpers.clicks(300, s).assign(country=f"new{s}", price=1e6 * s) for s in (seed, seed + 1))
        dataset = encoded(train, tmp_path / str(seed), valid=valid, test=test)
        tables = {file.name: file.read_bytes() for file in (tmp_path / str(seed) / "encoders").iterdir()}
        fitted.append((tables, {name: array[:2000] for name, array in dataset.arrays.items()}))
    np.testing.assert_equal(*fitted)


ENCODINGS = [
    *({"numeric": numeric} for numeric in ("continuous", "binned", "both")),
    {"counts": True, "n_combinations": 8},
    {"label_statistics": True, "n_combinations": 8, "min_count": 1},
]


@pytest.mark.parametrize(("encoding", "time"), [*itertools.product(ENCODINGS, [None]), (ENCODINGS[-1], "shown_at")])
def test_shuffled_labels_score_a_half(encoding, time, tmp_path):
    rng, rows = np.random.default_rng(0), helpers.clicks(12_000)
    rows = rows.assign(click=rng.permutation(rows["click"]), ad_id=rng.integers(0, 4000, len(rows)))
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(helpers.BRIEF | {"encoding": encoding}))
    model = autoctr.train("config.yaml", rows, "model", time=time, quiet=True)
    test = model.config.scores["test"]
    assert abs(test.auc - 0.5) < 3 * test.auc_error < 0.06


def test_a_planted_pair_is_the_first_combination(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({f"{name}_id": rng.integers(0, 20, 8000) for name in "abcde"})
    rows["click"] = (rng.random(8000) < rng.choice([0.1, 0.6], (20, 20))[rows["b_id"], rows["d_id"]]).astype(int)
    statistics = encoded(rows, tmp_path / "data").catalog.statistics
    assert next([part.column for part in s.parts] for s in statistics if len(s.parts) > 1) == ["b_id", "d_id"]


def test_a_time_split_trains_on_the_past(tmp_path):
    rows = helpers.clicks(2000)
    rows["w"] = rows["shown_at"].rank(method="dense")  # carries each row's time into the arrays
    dataset = encoded(rows, tmp_path / "data", overrides=Overrides(time="shown_at", weight="w"))
    train, valid, test = (dataset.arrays["weight"][dataset.rows(role)] for role in ("train", "valid", "test"))
    assert train.max() < valid.min() <= valid.max() < test.min()
    with pytest.raises(autoctr.UserError, match="no training row may be later"):
        autoctr.inspect(rows, valid=helpers.clicks(seed=1).assign(w=1), time="shown_at")


def test_the_training_file_is_refused_as_the_test_file(brief):
    with pytest.raises(autoctr.UserError, match="flatter"):
        autoctr.train(brief, helpers.clicks(), "model", test=helpers.clicks())
