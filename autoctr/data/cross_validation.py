"""A data set's training rows, split again and again so that each of them is held out once."""

import numpy as np

from autoctr.data.dataset import Dataset
from autoctr.data.encode.categorical import Categorical
from autoctr.data.encode.channels import FIRST_ID, UNSEEN, Channels
from autoctr.data.encode.statistics import Folds, Statistic
from autoctr.data.encode.tables import LookupTables

N_FOLDS = 5


def folds_of_rows(dataset: Dataset) -> np.ndarray:
    """The fold of each training row. A cluster lies in one fold, and the folds share the clicks evenly."""
    n_rows = dataset.sizes["train"]
    clusters = dataset.arrays["cluster"][:n_rows] if "cluster" in dataset.arrays else np.arange(n_rows)
    _, first_rows, cases = np.unique(clusters, return_index=True, return_inverse=True)
    click_rates = np.bincount(cases, dataset.arrays["label"][:n_rows]) / np.bincount(cases)
    dealt = np.lexsort([first_rows, click_rates])
    return (np.argsort(dealt) % N_FOLDS)[cases]


def holding_out(dataset: Dataset, is_held_out: np.ndarray) -> Dataset:
    """The marked training rows become validation rows. No statistic has seen them, and their own values are unseen."""
    order = np.argsort(is_held_out, kind="stable")
    n_train = int((~is_held_out).sum())
    arrays = {name: np.asarray(array)[order] for name, array in dataset.arrays.items()}
    for encoder in dataset.catalog.columns:
        if isinstance(encoder, Categorical):
            _mark_unseen(arrays[f"{encoder.key}.id"], n_train)
    folds = _statistics_folds(arrays, n_train)
    for statistic in dataset.catalog.statistics:
        assert isinstance(statistic, Statistic), "folds of a timed log would train on the future"
        arrays |= statistic.fit(arrays, folds, LookupTables())
    return Dataset(dataset.catalog, arrays, {"train": n_train, "valid": len(order) - n_train, "test": 0})


def _mark_unseen(ids: np.ndarray, n_train: int) -> None:
    held_out = ids[n_train:]
    held_out[(held_out >= FIRST_ID) & ~np.isin(held_out, ids[:n_train])] = UNSEEN


def _statistics_folds(arrays: Channels, n_train: int) -> Folds:
    clusters, impressions = (arrays[name][:n_train] if name in arrays else None for name in ("cluster", "impressions"))
    return Folds.of(arrays["label"][:n_train], clusters, impressions)
