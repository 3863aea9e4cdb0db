import numpy as np
import pandas as pd
import pytest

import autoctr
from autoctr.data.columns.schema import Overrides
from autoctr.data.encode.fields import Encoding, first_rows, make_fields
from tests import helpers
from tests.designs import encoded

N_ITEMS = 300


def watched(n_rows, seed=0):
    """A click is likely if the item is among those that the user has seen."""
    rng = np.random.default_rng(seed)
    lists = [rng.integers(N_ITEMS, size=rng.integers(1, 20)) for _ in range(n_rows)]
    items = np.array([rng.choice(own) if rng.random() < 0.4 else rng.integers(N_ITEMS) for own in lists])
    is_match = np.array([item in own for item, own in zip(items, lists)])
    return pd.DataFrame(
        {
            "user_id": rng.integers(N_ITEMS, size=n_rows),
            "item_id": items,
            "seen_items": [" ".join(map(str, own)) for own in lists],
            "tags": [f"{rng.integers(20)}|{rng.integers(20)}" for _ in lists],
            "click": (rng.random(n_rows) < np.where(is_match, 0.7, 0.15)).astype(int),
        }
    )


def test_a_list_shares_the_table_of_the_column_whose_ids_it_holds(tmp_path):
    columns = autoctr.inspect(watched(3000)).reading.columns
    assert (columns["seen_items"].items_of, columns["tags"].items_of) == ("item_id", None)
    catalog = encoded(watched(3000), tmp_path / "data").catalog
    fields = make_fields(catalog, Encoding())
    starts = dict(zip((field.name for field in fields), first_rows(fields)))
    assert starts["seen_items"] == starts["item_id"] != starts["tags"]
    without = encoded(watched(3000), tmp_path / "other", overrides=Overrides(ignore=["item_id", "user_id"])).catalog
    assert all(field.candidate is None for field in make_fields(without, Encoding()))


def owner_of(cells, **columns):
    labels = np.random.default_rng(0).integers(2, size=len(cells))
    rows = pd.DataFrame({"history": ["|".join(map(str, cell)) for cell in cells], **columns, "click": labels})
    return autoctr.inspect(rows).reading.columns["history"].items_of


@pytest.mark.parametrize("seed", range(3))
def test_numbers_that_overlap_are_the_same_ids_only_if_their_frequencies_or_the_rows_say_so(seed):
    rng = np.random.default_rng(seed)
    popularity, unrelated = rng.dirichlet(np.ones(100), size=2)
    cells = rng.choice(100, (3000, 4), p=popularity)
    strangers = {"city": rng.choice(100, 3000, p=unrelated), "age": rng.integers(100, size=3000)}
    assert owner_of(cells, **strangers) is None
    assert owner_of(cells, **strangers, movie=rng.choice(100, 3000, p=popularity)) == "movie"

    falling = rng.geometric(0.05, (3000, 5))  # a count, and tags that were numbered by their popularity
    assert owner_of(falling[:, 1:], friends=falling[:, 0]) is None

    even = rng.integers(100, size=(3000, 5))
    assert owner_of(even[:, 1:], movie=even[:, 0]) is None
    assert owner_of(even[:, 1:], movie=np.where(rng.random(3000) < 0.2, even[:, 1], even[:, 0])) == "movie"
    assert owner_of(7919 * even[:, 1:], movie=7919 * even[:, 0]) == "movie"


def test_attention_finds_a_match_that_pooling_misses_and_exports_to_onnx():
    rows, aucs = watched(6000), {}
    for name, attention in (("pooled", None), ("attended", {})):
        architecture = {"d_embedding": 16, "dnn": {"depth": 2, "width": 32}, "target_attention": attention}
        config = helpers.yaml_file({"architecture": architecture, "recipe": {"max_epochs": 8, "learning_rate": 0.005}})
        model = autoctr.train(config, rows, name, onnx=attention is not None, quiet=True)
        aucs[name] = model.config.scores["test"].auc
    assert aucs["attended"] > 0.76 > 0.6 > aucs["pooled"]

    new = watched(50, seed=1)
    new.loc[:3, "seen_items"] = ["", "5", "999 5", "999"]
    scores = helpers.run_onnx_example(new, "attended").scores
    assert scores == pytest.approx(model.predict(new), abs=1e-5)


def test_a_search_gives_it_a_verdict():
    watched(6000).to_csv("rows.csv", index=False)
    architecture = {"dnn": {"width": 32}, "target_attention": {"enabled": [False, True]}}
    space = {"extends": None, "starters": [{}], "architecture": architecture, "recipe": {"max_epochs": 8}}
    found = helpers.search("rows.csv", "study", "--space", helpers.yaml_file(space), "--trials", 3, "--workers", 1)
    assert found["evidence"]["target_attention"]["verdict"] == "helps" and "target_attention" in found["operations"]
