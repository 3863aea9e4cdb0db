"""Columns that are known only after the outcome, and rows that stand for many impressions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import autoctr
from autoctr.data.encode.statistics import Folds, KeyPart, Statistic
from autoctr.data.encode.tables import LookupTables
from tests import helpers

N = 6000
RNG = np.random.default_rng(0)
ROWS = helpers.clicks(N)
CLICK = ROWS["click"].to_numpy()
AFTER = {
    "a": CLICK * (RNG.random(N) < 0.05),
    "b": (CLICK * (RNG.random(N) < 0.9) * RNG.exponential(30, N)).round(),
    "c": np.where(CLICK * (RNG.random(N) < 0.3), RNG.choice(["cart", "home"], N), "none"),
    "d": RNG.lognormal(4.5 * CLICK, 1),
    "e": ROWS["shown_at"] + pd.to_timedelta(1 + 60 * CLICK + RNG.integers(0, 9, N), "s"),
    "is_like": RNG.random(N) < np.where(CLICK, 0.1, 0.02),
}


def test_all_outcomes_are_named_in_one_message(cli):
    ROWS.assign(**AFTER).to_csv("a.csv", index=False)
    message = cli("train", "--config", "dnn", "--dataset", "a.csv", "-o", "model", status=2)
    assert " ".join(f"--ignore {name}" for name in AFTER) + "." in message


def test_strong_columns_that_are_known_beforehand_pass():
    item = RNG.integers(0, 200, N)
    chance = RNG.beta(0.3, 0.3, 200)[item]
    click = RNG.random(N) < chance
    gain = np.where(RNG.random(N) < 0.1, RNG.exponential(np.where(click, 9000, 1000)).round(), 0)
    rows = pd.DataFrame({"item": item, "old_score": chance, "gain": gain, "click": click})
    rows["liked_before"] = RNG.random(N) < np.where(click, 0.3, 0.05)
    assert roc_auc_score(click, chance) > 0.93 and autoctr.inspect(rows).leaks == {}


def impressions(n_rows=200_000, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"ad": rng.integers(0, 30, n_rows), "site": rng.integers(0, 20, n_rows)})
    rows["is_mobile"] = rng.random(n_rows) < 0.8
    logits = np.sin(3 * rows["ad"]) + np.cos(5 * rows["site"]) + rows["is_mobile"] - 3
    return rows.assign(click=rng.random(n_rows) < 1 / (1 + np.exp(-logits)))


def totals(rows):
    return rows.groupby(["ad", "site", "is_mobile"])["click"].agg(impressions="size", clicks="sum").reset_index()


SINGLE = impressions()
TOTALS = totals(SINGLE)


def test_counts_train_and_are_judged_as_their_impressions():
    columns = ["ad", "site", "impressions", "clicks", "is_mobile"]
    valid = totals(impressions(seed=1))[columns]  # a tenth of the totals would calibrate only to within some 5%
    model = autoctr.train("dnn", TOTALS[columns], "model", valid=valid, quiet=True)
    assert list(model.config.reading.features) == ["ad", "site", "is_mobile"]
    predicted, scores = model.predict(SINGLE), model.evaluate(TOTALS).scores
    assert scores.auc == pytest.approx(roc_auc_score(SINGLE["click"], predicted), abs=1e-4) and scores.auc > 0.73
    assert scores.logloss == pytest.approx(log_loss(SINGLE["click"], predicted), abs=1e-5)
    assert predicted.mean() == pytest.approx(SINGLE["click"].mean(), rel=0.03)
    assert model.evaluate(SINGLE.rename(columns={"click": "clicks"})).scores.auc == pytest.approx(scores.auc, abs=1e-4)


def test_the_flag_names_counts_that_their_names_do_not(cli):
    TOTALS.rename(columns={"impressions": "n", "clicks": "k"}).to_csv("a.csv", index=False)
    assert "--label" in cli("inspect", "--dataset", "a.csv", "--impressions", "n", status=2)
    found = cli("inspect", "--dataset", "a.csv", "--impressions", "n", "--label", "k", "--json")
    assert found["positive_rate"] == pytest.approx(SINGLE["click"].mean(), rel=0.05)


def test_counts_beside_a_label_are_features():
    rows = ROWS.assign(impressions=RNG.integers(5, 50, N), num_clicks=RNG.integers(0, 5, N))
    assert {"impressions", "num_clicks"} <= set(autoctr.inspect(rows).reading.features)


def test_impressions_that_a_flag_names_are_not_counts():
    rows = ROWS.rename(columns={"click": "clicks"}).assign(impressions=RNG.integers(1, 9, N))
    found = [
        autoctr.inspect(rows, **{flag: "impressions"}).reading.impressions for flag in ("weight", "numeric", "keep")
    ]
    assert found == [None, None, "impressions"]


def test_a_reports_own_rates_are_outcomes():
    rows = TOTALS.assign(x=TOTALS["clicks"] / TOTALS["impressions"], conversions=RNG.binomial(TOTALS["clicks"], 0.2))
    assert list(autoctr.inspect(rows).leaks) == ["x", "conversions"]


def test_statistics_of_counts_are_those_of_their_impressions():
    def table(keys, folds):
        statistic, tables = Statistic(key="s0", parts=[KeyPart(name="a", column="a", channel="a")]), LookupTables()
        statistic.fit({"a": keys.to_numpy()}, folds, tables)
        return tables["s0"].to_pydict()

    shown = TOTALS["impressions"].to_numpy(float)
    of_counts = table(TOTALS["ad"], Folds.of(TOTALS["clicks"].to_numpy() / shown, None, impressions=shown))
    assert of_counts == table(SINGLE["ad"], Folds.of(SINGLE["click"].to_numpy(np.uint8), None))


def test_a_row_of_totals_is_refused():
    counts = TOTALS[["ad", "impressions", "clicks"]]
    with pytest.raises(autoctr.UserError, match="row 1,201 holds the totals"):
        autoctr.inspect(pd.concat([counts, counts.sum().to_frame().T]))
    with pytest.raises(autoctr.UserError, match="'205' in data row 1"):
        autoctr.inspect(ROWS.assign(views=999 + RNG.integers(0, 9, N), click=np.r_[205, CLICK[1:]]))
