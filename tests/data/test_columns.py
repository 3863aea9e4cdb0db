from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import autoctr
from tests import helpers
from tests.designs import encoded

N = 3000
RNG = np.random.default_rng(0)
ROWS = helpers.clicks(N)
COLUMNS = {
    "numbering": ("categorical", RNG.integers(0, 400, N)),
    "hashes": ("categorical", RNG.choice(RNG.integers(10**9, 10**12, 300), N)),
    "scattered": ("categorical", RNG.choice(RNG.integers(1, 10**6, 100), N).astype(float)),
    "adId": ("categorical", RNG.geometric(0.1, N)),
    "padded": ("categorical", [f"{i:03}" for i in RNG.integers(0, 50, N)]),
    "place": ("categorical", RNG.choice(["Paris, France", "Bonn, Germany", "Rome"], N)),
    "tally": ("numeric", RNG.geometric(0.05, N)),
    "balance": ("numeric", RNG.normal(0, 900, N).round()),
    "spoiled": ("numeric", np.where(RNG.random(N) < 0.1, RNG.choice(["?", "#N/A"], N), RNG.random(N).astype(str))),
    "cost": ("numeric", [f"${x:,.2f}" for x in RNG.lognormal(6, 1, N)]),
    "history": ("multi", ["^".join(map(str, RNG.integers(0, 30, RNG.integers(1, 5)))) for _ in range(N)]),
    "printed": ("multi", [str(RNG.integers(0, 30, RNG.integers(0, 5)).tolist()) for _ in range(N)]),
    "ts": ("datetime", RNG.integers(1_600_000_000_000, 1_700_000_000_000, N)),
    "constant": ("ignored", [7] * N),
    "nothing": ("ignored", [""] * N),
    "request": ("ignored", [f"r-{i:x}" for i in range(N)]),
    "Unnamed: 0": ("ignored", range(N)),
}


def test_kinds_are_inferred_and_explained(cli):
    pd.DataFrame({name: cells for name, (_, cells) in COLUMNS.items()}).assign(y=ROWS["click"]).to_csv(
        "a.csv", index=False
    )
    found = cli("inspect", "--dataset", "a.csv", "--json")
    assert (found["label"], found["rows"]) == ("y", N)
    assert {name: c["kind"] for name, c in found["columns"].items()} == {
        name: kind for name, (kind, _) in COLUMNS.items()
    }
    assert all(column["reason"] for column in found["columns"].values())


@pytest.mark.parametrize(
    ("no", "yes", "flags"),
    [(False, True, {}), ("0.0", "1.0", {}), (-1, 0, {"positive": 0}), ("b", "a", {"positive": "A"})],
)
def test_label_spellings(no, yes, flags):
    inspection = autoctr.inspect(ROWS.assign(click=np.where(ROWS["click"], yes, no)), shuffle=True, **flags)
    assert inspection.positive_rate == pytest.approx(ROWS["click"].mean(), abs=0.001)


def test_an_ambiguous_label_lists_the_candidates():
    with pytest.raises(autoctr.UserError, match=r"--label.*'click', 'conversion'"):
        autoctr.inspect(ROWS.assign(conversion=np.arange(N) % 2))


@pytest.mark.parametrize(
    "leak",
    [
        ROWS["shown_at"].where(ROWS["click"] == 1),
        ROWS["click"].map({0: "left", 1: "stayed"}),
        ROWS["click"] * 5 + RNG.random(N),
    ],
)
def test_a_column_that_gives_the_label_away_stops_training(leak, brief):
    rows = ROWS.assign(after=leak)
    with pytest.raises(autoctr.UserError, match=r"'after' gives the label away.*--ignore.*--keep"):
        autoctr.train(brief, rows, "model", label="click")
    assert "after" in autoctr.train(brief, rows, "model", label="click", keep="after").config.reading.features
    assert "after" not in autoctr.train(brief, rows, "model", label="click", ignore="after").config.reading.features


def test_flags_and_an_edited_schema_override_the_inference(cli):
    ROWS.to_csv("a.csv", index=False)
    cli("inspect", "--dataset", "a.csv", "--numeric", "USER_ID", "--ignore", "tags,price", "-o", "schema.yaml")
    Path("schema.yaml").write_text(Path("schema.yaml").read_text().replace("kind: categorical", "kind: ignored"))
    columns = cli("inspect", "--dataset", "a.csv", "--schema", "schema.yaml", "--json")["columns"]
    assert [column["kind"] for column in columns.values()] == ["numeric", "ignored", "ignored", "ignored", "datetime"]


def test_a_data_set_keeps_no_file_open(tmp_path):
    n_open = psutil.Process().num_fds()
    dataset = encoded(helpers.clicks(), tmp_path / "data")
    assert psutil.Process().num_fds() - n_open < len(dataset.arrays) / 2
