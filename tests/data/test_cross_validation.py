"""The rows for the final stage: the folds, and the training and validation rows together."""

import numpy as np
import pytest

from autoctr.data import cross_validation
from autoctr.data.columns.schema import Overrides
from autoctr.data.dataset import Dataset, read_with_provenance
from autoctr.data.encode.channels import UNSEEN
from autoctr.data.log import DataRequest
from autoctr.data.writing import WantedEncodings, encode
from tests import helpers

GIVEN = Overrides(shuffle=True, categorical=["user_id", "ad_id"])


def rows(n_rows, seed=0):
    return helpers.clicks(n_rows, seed).assign(ad_id=np.random.default_rng(seed).zipf(1.5, n_rows) % 1000)


def for_refit(train, folder, **others):
    log, provenance = read_with_provenance(DataRequest(train, overrides=GIVEN, **others), lambda _: None)
    encode(log, folder, 0, WantedEncodings(n_combinations=4), lambda _: None, with_refit=True)
    return Dataset.open_refit(folder, provenance)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    pages = np.arange(3000) // 3
    paged = rows(3000).assign(request_id=[f"r{page}" for page in pages], user_id=pages % 40, shown_at=None)
    return for_refit(paged, tmp_path_factory.mktemp("folds") / "data").without_test()


def test_the_refit_trains_on_the_validation_rows_and_owes_nothing_to_the_test_rows(tmp_path):
    train, valid = rows(1500), rows(300, seed=1).assign(country="only in valid")
    fitted = []
    for seed in (2, 3):
        dataset = for_refit(train, tmp_path / str(seed), valid=valid, test=rows(300, seed).assign(country=str(seed)))
        tables = {file.name: file.read_bytes() for file in (tmp_path / str(seed) / "refit/encoders").iterdir()}
        fitted.append((tables, dataset.without_test().arrays))
    np.testing.assert_equal(*fitted)
    assert dataset.sizes == {"train": 1800, "valid": 0, "test": 300}
    countries = dataset.arrays["c1.id"]
    assert len(set(countries[dataset.arrays["was_valid"]])) == 1 and dataset.arrays["was_valid"].sum() == 300
    assert UNSEEN not in countries[:1800] and set(countries[1800:]) == {UNSEEN}


def test_folds_keep_requests_together_and_share_the_clicks(dataset):
    folds = cross_validation.folds_of_rows(dataset)
    assert len(set(zip(dataset.arrays["cluster"], folds))) == len(set(dataset.arrays["cluster"]))
    assert np.ptp(np.bincount(folds, dataset.arrays["label"])) <= 3


def test_no_input_of_a_fold_depends_on_its_held_out_labels(dataset):
    is_held_out = cross_validation.folds_of_rows(dataset) == 2
    flipped = dataset.arrays | {"label": np.where(is_held_out, 1 - dataset.arrays["label"], dataset.arrays["label"])}
    first = cross_validation.holding_out(dataset, is_held_out)
    second = cross_validation.holding_out(Dataset(dataset.catalog, flipped, dataset.sizes), is_held_out)
    assert any(name.endswith(".rate") for name in first.arrays)
    assert [name for name in first.arrays if not np.array_equal(first.arrays[name], second.arrays[name])] == ["label"]


def test_a_value_that_only_the_held_out_rows_have_is_unseen(dataset):
    fold = cross_validation.holding_out(dataset, cross_validation.folds_of_rows(dataset) == 0)
    key = next(encoder.key for encoder in dataset.catalog.columns if encoder.column == "ad_id")
    train, valid = (set(fold.arrays[f"{key}.id"][fold.rows(role)]) for role in ("train", "valid"))
    assert valid - train == {UNSEEN}
