"""The test rows must be as new to the model as the rows that come next."""

import numpy as np
import pandas as pd
import pytest

import autoctr
from autoctr.data.columns.schema import Overrides
from autoctr.data.log import DataRequest, read_log
from autoctr.data.split import survey
from tests import helpers
from tests.designs import encoded

N = 3000
START = pd.Timestamp("2024-03-01")


def timed(seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "a": rng.integers(0, 100, N),
            "b": rng.integers(0, 30, N),
            "ts": START + pd.to_timedelta(np.sort(rng.integers(0, 20 * 86_400, N)), "s"),
            "click": rng.integers(0, 2, N),
        }
    )


def pages(seed=0, length=6):
    """Pages of several items, all of which are clicked or none: a page that straddles a split gives itself away."""
    rng = np.random.default_rng(seed)
    page = np.repeat(np.arange(N // length), length)
    return pd.DataFrame(
        {
            "request_id": rng.permutation(10**6)[page],
            "user_id": rng.integers(0, 100, N)[page],
            "item_id": rng.integers(0, 300, N),
            "click": (rng.random(N)[page] < np.where(rng.random(N)[page] < 0.5, 0.2, 0.8)) ^ (rng.random(N) < 0.15),
        }
    )


def parts(rows, **flags):
    split = read_log(DataRequest(rows, overrides=Overrides(**flags))).split
    return [rows.iloc[split.rows[role]] for role in ("train", "valid", "test")]


def straddlers(three_parts, columns):
    keys = [set(part[columns].itertuples(index=False)) for part in three_parts]
    return (keys[0] & keys[1]) | (keys[0] & keys[2]) | (keys[1] & keys[2])


def day_of(rows, column, first):
    return pd.Timestamp(first) + pd.to_timedelta(rows[column] * 7 % 101, "D")


ROWS = timed()
SHUFFLED = ROWS.sample(frac=1, random_state=0)
SECONDS = (ROWS["ts"] - pd.Timestamp(0)) // pd.Timedelta(seconds=1)
EVENT_TIMES = {
    "alone": (ROWS, "ts"),
    "shuffled, with a name that says nothing": (SHUFFLED.rename(columns={"ts": "x"}), "x"),
    "beside a signup date": (SHUFFLED.assign(signup=day_of(SHUFFLED, "a", "2020-01-01")), "ts"),
    "beside a later date of the item": (
        SHUFFLED.rename(columns={"ts": "x"}).assign(w=day_of(SHUFFLED, "b", "2030-01-01")),
        "x",
    ),
    "beside its own day": (ROWS.rename(columns={"ts": "x"}).assign(dt=ROWS["ts"].dt.date), "x"),
    "as unnamed Unix milliseconds": (ROWS.drop(columns="ts").assign(x=1000 * SECONDS)[["x", "a", "click"]], "x"),
    "as seconds that also spell a year": (ROWS.assign(ts=1_460_010_100 + 100 * np.arange(N)), "ts"),
    "as a day's number": (ROWS.drop(columns="ts").assign(day=np.arange(N) // 100), "day"),
    "only a signup date": (ROWS.drop(columns="ts").assign(signup_time=ROWS["ts"].to_numpy()[ROWS["a"]]), None),
    "only a day for each user": (ROWS.drop(columns="ts").assign(x=day_of(ROWS, "a", "2020-01-01")), None),
    "a shuffled day of the month": (ROWS.drop(columns="ts").assign(day=ROWS["b"] + 1), None),
    "ids of the size of times": (ROWS.drop(columns="ts").assign(x=1_500_000_000 + ROWS["a"] * 1_234_567), None),
}


@pytest.mark.parametrize("name", EVENT_TIMES)
def test_the_event_time_is_told_from_other_dates(name):
    rows, expected = EVENT_TIMES[name]
    assert autoctr.inspect(rows).reading.time == expected
    if expected:
        train, valid, test = (part[expected] for part in parts(rows))
        assert train.max() < valid.min() <= valid.max() < test.min()


def test_the_output_gives_the_dates_and_shuffle_gives_a_random_split(cli, brief):
    ROWS.to_csv("a.csv", index=False)
    last = parts(ROWS)[2]["ts"]
    for command in (["inspect"], ["train", "--config", brief, "-o", "model"]):
        assert f"test from {last.min()} to {last.max()}" in cli(*command, "--dataset", "a.csv")
    assert "Split at random, so" in cli("inspect", "--dataset", "a.csv", "--shuffle")
    shuffled, untimed = parts(ROWS, shuffle=True), parts(ROWS.drop(columns="ts"))
    assert list(shuffled[2].index) == list(untimed[2].index)
    assert "Choose one" in cli("inspect", "--dataset", "a.csv", "--shuffle", "--time", "ts", status=2)


def test_an_unclear_event_time_is_asked_for():
    rows = SHUFFLED.rename(columns={"ts": "x"}).assign(z=timed(1)["ts"].sample(frac=1, random_state=1).to_numpy())
    with pytest.raises(autoctr.UserError, match=r"'x', 'z'.*--time.*--shuffle"):
        autoctr.inspect(rows)
    assert autoctr.inspect(rows, time="z").reading.columns["x"].measured_from == "z"
    assert autoctr.inspect(rows, ignore="z").reading.time == "x"
    assert autoctr.inspect(rows, shuffle=True).reading.time is None
    with pytest.raises(autoctr.UserError, match="With dates: 'upload_time'"):
        autoctr.inspect(ROWS.rename(columns={"ts": "upload_time"}))


@pytest.mark.parametrize("n_days", [2, 3, 4, 7, 30])
def test_a_log_of_few_days_trains_on_the_earlier_ones(n_days):
    train, valid, test = parts(ROWS.assign(ts=START + pd.to_timedelta(np.arange(N) * n_days // N, "D")))
    assert min(len(valid), len(test)) >= 0.04 * N and train["ts"].max() < min(valid["ts"].min(), test["ts"].min())
    assert (valid["ts"].max() < test["ts"].min()) == (n_days > 2)


def test_a_few_rows_with_no_time_train_and_many_are_refused():
    train, *_ = parts(ROWS.assign(ts=ROWS["ts"].mask(ROWS.index % 100 == 0)))
    assert train["ts"].isna().sum() == N // 100
    with pytest.raises(autoctr.UserError, match=r"20% of them have no time.*--shuffle"):
        autoctr.inspect(ROWS.assign(ts=ROWS["ts"].mask(ROWS.index % 5 == 0)))


def test_given_parts_are_used_as_given():
    mixed = autoctr.inspect(SHUFFLED[:2000], valid=SHUFFLED[2000:2400], test=SHUFFLED[2400:])
    assert (mixed.rows, mixed.reading.time) == ({"train": 2000, "valid": 400, "test": 600}, None)
    later = autoctr.inspect(ROWS[:2400], test=ROWS[2400:])
    assert later.rows["test"] == 600 and later.periods["train"][1] < later.periods["valid"][0]
    assert autoctr.inspect(SHUFFLED[:2400], valid=SHUFFLED[2400:]).reading.time == "ts"  # the test rows are ours to cut


PAGES = pages()
AT = START + pd.to_timedelta(np.arange(N) // 6 * 100, "s")
ONE_CLICK = np.arange(N) % 6 == np.repeat(np.random.default_rng(0).integers(0, 6, N // 6), 6)
REQUESTS = {
    "named": (PAGES.sample(frac=1, random_state=0), {}),
    "unnamed, in runs": (PAGES.rename(columns={"request_id": "x"}), {}),
    "unnamed, with one click each": (
        PAGES.rename(columns={"request_id": "x"}).assign(click=ONE_CLICK).sample(frac=1, random_state=0),
        {},
    ),
    "with times that differ within it": (PAGES.assign(ts=AT + pd.to_timedelta(np.arange(N) % 6 * 70, "s")), {}),
    "unnamed, with times a second apart": (
        PAGES.rename(columns={"request_id": "x"}).assign(ts=AT + pd.to_timedelta(np.arange(N) % 6, "s")),
        {"shuffle": True},
    ),
    "known only by user and time": (PAGES.assign(ts=AT), {"shuffle": True, "ignore": ["request_id"]}),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_never_straddles_the_split(name):
    rows, flags = REQUESTS[name]
    assert not straddlers(parts(rows, **flags), [rows.columns[0]])
    assert "user_id" in autoctr.inspect(rows, **flags).reading.features


def test_a_moment_of_one_user_is_a_page():
    rows = PAGES.drop(columns="request_id").assign(ts=AT)
    assert not straddlers(parts(rows, shuffle=True), ["ts"])


@pytest.mark.parametrize("name", ["user_id", "x"])
def test_a_file_sorted_by_user_is_not_split_by_user(name):
    rows = ROWS.drop(columns="ts").sort_values("a").rename(columns={"a": name})
    assert len(straddlers(parts(rows), [name])) > 90


def test_an_id_is_no_request_just_because_the_survey_saw_each_value_at_one_moment(monkeypatch):
    monkeypatch.setattr(survey, "N_STRETCHES", 2)
    monkeypatch.setattr(survey, "STRETCH_ROWS", 300)
    rows = PAGES.drop(columns="request_id").assign(ts=AT, x=np.arange(N) // 6 % 150)
    assert autoctr.inspect(rows).reading.requests == ()


@pytest.mark.parametrize("n_rows", [300, 30_000])
def test_copies_never_straddle_the_split(n_rows):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.integers(0, 200, n_rows) for name in "abc"} | {"click": rng.integers(0, 2, n_rows)})
    rows = pd.concat([rows] * 8).sample(frac=1, random_state=0).assign(id=np.arange(8 * n_rows))
    assert not straddlers(parts(rows), list("abc"))


def test_equal_rows_that_are_separate_events_do_straddle():
    rows = ROWS.drop(columns="ts").assign(b=lambda rows: rows["a"] % 30, c=lambda rows: rows["a"] % 41)
    assert autoctr.inspect(rows).n_copies == 0 and len(straddlers(parts(rows), list("abc"))) > 90


def test_repeated_noise_scores_a_half_with_an_honest_error():
    rows = helpers.clicks(1000).drop(columns="shown_at").assign(click=np.random.default_rng(7).integers(0, 2, 1000))
    model = autoctr.train("dnn", pd.concat([rows] * 6), "model", quiet=True)
    test = model.config.scores["test"]
    assert test.positives + test.negatives == pytest.approx(100, abs=3)
    assert test.auc_error > 0.05 and abs(test.auc - 0.5) < 3 * test.auc_error


def test_a_request_never_straddles_the_folds_of_the_statistics(tmp_path):
    rows = PAGES.assign(context=PAGES["request_id"].astype(str) + "c")
    dataset = encoded(rows, tmp_path / "data", overrides=Overrides(categorical=["context"]))
    (key,) = (s.key for s in dataset.catalog.statistics if [part.column for part in s.parts] == ["context"])
    assert not dataset.arrays[f"{key}.count"].any()


def test_evaluate_finds_the_test_rows_among_requests(brief):
    model = autoctr.train(brief, PAGES, "model", quiet=True)
    assert "request_id" not in model.config.reading.features
    held_out, printed = model.evaluate(PAGES).held_out, model.config.scores["test"]
    assert (held_out.auc, held_out.auc_error) == pytest.approx((printed.auc, printed.auc_error))


def test_too_few_positives_are_said_in_place_of_an_interval(brief, cli):
    ROWS.assign(click=(ROWS.index % 50 == 0) * 1).to_csv("a.csv", index=False)
    printed = cli("train", "--config", brief, "--dataset", "a.csv", "-o", "model")
    assert "too few positives to judge by: 6" in printed and "interval" not in printed
    assert autoctr.load("model").config.scores["test"].interval == (0, 1)
    assert "95% interval" in cli("evaluate", "model", "--dataset", "a.csv")
