"""A row's history is what had been counted by its cutoff, and nothing later."""

import math

import numpy as np
import pandas as pd
import pytest

import autoctr
from autoctr.data.columns.outcomes import Outcomes
from autoctr.data.columns.schema import Overrides
from autoctr.data.encode import ledger
from autoctr.data.encode.channels import UNSEEN
from autoctr.data.encode.clock import Clock
from autoctr.data.encode.history import History
from autoctr.data.encode.ledger import Ledger
from autoctr.data.encode.statistics import KeyPart
from tests import helpers
from tests.designs import encoded

SCALES, PRIOR, PERIOD = (40.0, 300.0), 0.3, 60
PARTS = [KeyPart(name=name, column=name, channel=f"{name}.id") for name in "ab"]


def random_rows(seed, n_rows=150):
    rng = np.random.default_rng(seed)
    channels = {"a.id": rng.integers(0, 9, n_rows), "b.id": rng.integers(2, 4, n_rows)}
    times = 10.0 * rng.integers(0, 70, n_rows)  # with ties, also at the periods' starts
    impressions = rng.integers(1, 5, n_rows).astype(np.float32) if seed % 3 == 0 else None
    labels = (rng.random(n_rows) < PRIOR).astype(np.uint8) if impressions is None else rng.random(n_rows)
    return channels, times, Outcomes(labels, None, impressions)


def by_definition(channels, parts, times, outcomes, row, cutoff):
    def key(index):
        return [channels[part.channel][index] for part in parts]

    past = [i for i in range(len(times)) if times[i] < cutoff and key(i) == key(row) and UNSEEN not in key(row)]
    n_shown = np.ones(len(times)) if outcomes.impressions is None else outcomes.impressions
    expected = {}
    for suffix, scale in [("", math.inf), *enumerate(SCALES)]:
        weights = [n_shown[i] * math.exp((times[i] - cutoff) / scale) for i in past]
        clicks = sum(weight * outcomes.labels[i] for weight, i in zip(weights, past))
        rate = (clicks + 0.5) / (sum(weights) + 0.5 / PRIOR)
        expected[f"count{suffix}"] = 8 * math.log2(1 + sum(weights))
        expected[f"rate{suffix}"] = 24 * (math.log(rate / (1 - rate)) - math.log(PRIOR / (1 - PRIOR)))
    for name, pick in (("first", min), ("last", max)):
        age = times[row] - pick(times[past], default=cutoff)
        expected[name] = 8 * math.log2(1 + 8 * min(age, 2 * SCALES[-1]) / SCALES[0])
    return expected


@pytest.mark.parametrize("block_rows", [5, 40, 1000])
@pytest.mark.parametrize("seed", range(6))
def test_history_matches_a_loop_over_the_earlier_rows(seed, block_rows, monkeypatch):
    monkeypatch.setattr(ledger, "BLOCK_ROWS", block_rows)
    channels, times, outcomes = random_rows(seed)
    parts = PARTS[: 1 + seed % 2]
    timeline = Clock(column="t", since=0, refresh=PERIOD, until=0).training(times, outcomes)
    found = History(key="h0", parts=parts, prior=PRIOR, scales=SCALES).replay(channels, timeline, Ledger(SCALES))
    for row, time in enumerate(times):
        expected = by_definition(channels, parts, times, outcomes, row, time // PERIOD * PERIOD)
        assert {name: found[f"h0.{name}"][row] for name in expected} == pytest.approx(expected, abs=0.501)


def test_without_a_refresh_training_rows_are_as_stale_as_validation_rows():
    times = np.arange(800.0)
    clock, outcomes = Clock(column="t", since=0, until=799), Outcomes(np.zeros(800, np.uint8))
    training = clock.training(times, outcomes).events[100:]
    validation = clock.later(800 + times[:100], outcomes).events
    assert set(training.times - training.cutoffs) == set(validation.times - validation.cutoffs) == set(range(1, 101))


def test_past_the_limit_the_keys_that_were_seen_longest_ago_are_forgotten(monkeypatch):
    monkeypatch.setattr(ledger, "MAX_KEYS", 3)
    past, keys = Ledger(()), np.array([5, 6, 7, 8, 5, 9])
    timeline = Clock(column="t", since=0, until=-1).later(np.arange(6.0), Outcomes(np.ones(6, np.uint8)))
    list(past.replay(keys.__getitem__, timeline.events))
    assert sorted(past.table()["key"].to_pylist()) == [ledger.NO_KEY, 5, 8, 9]


@pytest.mark.parametrize("seed", range(3))
def test_no_held_out_row_sees_its_own_period_or_a_later_one(seed, tmp_path):
    rows = helpers.news(3000, seed)
    rows["w"] = 1 + np.arange(len(rows))  # carries each row's number into the arrays
    start = pd.Timestamp("2024-01-09 06:00") + pd.Timedelta(hours=12 * seed)  # among the validation or test rows
    changed = rows.copy()
    changed.loc[rows["shown_at"] >= start, "click"] ^= 1
    changed.loc[rows["shown_at"] >= start + pd.Timedelta(hours=6), ["item", "user"]] = ["i36", "u1"]

    def histories(frame, name):
        overrides = Overrides(refresh=6 * 3600, weight="w")
        arrays = encoded(frame, tmp_path / name, overrides=overrides).arrays
        order = np.argsort(arrays["weight"])
        return np.column_stack([array[order] for name, array in arrays.items() if name[0] in "hs"])

    differs = (histories(rows, "a") != histories(changed, "b")).any(1)
    is_later = rows["shown_at"] >= start + pd.Timedelta(hours=6)
    assert not differs[~is_later].any() and differs[is_later].all()


def test_the_id_whose_past_matters_is_chosen_first(tmp_path):
    catalog = encoded(helpers.news(), tmp_path / "data", overrides=Overrides(refresh=3600)).catalog
    assert [part.column for part in catalog.fading_histories[0].parts] == ["item"]
    turnover = {encoder.column: encoder.turnover for encoder in catalog.columns if encoder.kind == "categorical"}
    assert turnover["item"] > 0.2 and turnover["user"] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"refresh": "5s"}, "a minute or more"),
        ({"refresh": "hourly"}, "not a duration"),
        ({"refresh": "1h", "shuffle": True}, "split by their event time"),
        ({"refresh": "1h", "time": "step"}, "holds plain numbers"),
    ],
)
def test_a_refresh_that_cannot_be_is_refused(options, message):
    with pytest.raises(autoctr.UserError, match=message):
        autoctr.inspect(helpers.news(500).assign(step=range(500)), **options)
