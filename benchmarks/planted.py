"""Made-up logs whose labels follow a known rule, so that the operation that they need is known."""

from itertools import combinations

import numpy as np
import pandas as pd

N_FIELDS = 12
BASE_LOGIT = -1.0


def additive(rng, n_rows):
    """Each value has an effect of its own, and nothing interacts."""
    ids = rng.integers(200, size=(n_rows, N_FIELDS))
    return ids, 1.6 * _main_effects(rng, ids)


def second_order(rng, n_rows):
    """A factorisation machine of rank 4."""
    ids = rng.integers(200, size=(n_rows, N_FIELDS))
    return ids, 0.6 * _main_effects(rng, ids) + 2.0 * _products(rng, ids, rank=4, order=2, fields=range(N_FIELDS))


def third_order(rng, n_rows):
    """Products of rank 2 over every three of six fields. The other fields have main effects only."""
    ids = rng.integers(50, size=(n_rows, N_FIELDS))
    return ids, 0.6 * _main_effects(rng, ids) + 2.0 * _products(rng, ids, rank=2, order=3, fields=range(0, N_FIELDS, 2))


RULES = {"additive": additive, "second_order": second_order, "third_order": third_order}


def log(rule, n_rows, seed):
    rng = np.random.default_rng(seed)
    ids, logits = RULES[rule](rng, n_rows)
    rows = pd.DataFrame(ids, columns=[f"field_{index}" for index in range(N_FIELDS)]).map("v{}".format)
    return rows.assign(click=(rng.logistic(size=n_rows) < BASE_LOGIT + logits).astype(int))


def _main_effects(rng, ids):
    effects = rng.normal(size=(N_FIELDS, ids.max() + 1))
    return _standardised(effects[np.arange(N_FIELDS), ids].sum(1))


def _products(rng, ids, rank, order, fields):
    factors = rng.normal(size=(N_FIELDS, ids.max() + 1, rank))
    vectors = factors[np.arange(N_FIELDS), ids]  # [rows, fields, rank]
    return _standardised(sum(vectors[:, members].prod(1).sum(1) for members in combinations(fields, order)))


def _standardised(values):
    return (values - values.mean()) / values.std()
