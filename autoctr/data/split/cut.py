"""Cutting validation and test rows out of a log."""

from collections.abc import Sequence

import numpy as np

from autoctr.errors import UserError

HELD_OUT_SHARE = 0.1  # for each of validation and test
MIN_PER_CLASS = 2
# Where times are as coarse as days, a part can't have its exact share. These are the least that it must get.
MIN_HELD_OUT_SHARE = 0.04
MIN_TRAINING_SHARE = 0.3


def cut(
    labels: np.ndarray, roles: Sequence[str], seed: int, times: np.ndarray | None, clusters: np.ndarray | None
) -> dict[str, np.ndarray]:
    """The rows of each role, and the rest as `train`."""
    if not roles:
        return {}
    _refuse_rare_class(labels, len(roles))
    if times is None:
        parts = _at_random(labels, len(roles), seed, clusters)
    else:
        parts = _by_time(times, len(roles), seed, clusters)
    return {role: np.flatnonzero(parts == part).astype(np.int32) for part, role in enumerate(["train", *roles])}


def _at_random(labels: np.ndarray, n_parts: int, seed: int, clusters: np.ndarray | None) -> np.ndarray:
    """Each row's part, with 0 for training. The draw is stratified by label, and takes whole clusters."""
    if clusters is None and labels.dtype == np.uint8:
        return _stratified(labels, n_parts, seed)
    clusters = np.arange(len(labels)) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    has_click = np.bincount(clusters, labels) > 0
    if min(has_click.sum(), (~has_click).sum()) < _fewest(n_parts):  # such as pages that each have one
        has_click[:] = True
    if len(has_click) < _fewest(n_parts):
        raise UserError(f"The log has only {len(has_click)} distinct rows or requests: too few to split. Add more.")
    return _stratified(has_click, n_parts, seed)[clusters]


def _by_time(times: np.ndarray, n_parts: int, seed: int, clusters: np.ndarray | None) -> np.ndarray:
    """Each row's part, with 0 for training. Rows of one moment stay together, so no part sees another's present."""
    share = HELD_OUT_SHARE * n_parts
    last_times = np.quantile(times, 1 - share + HELD_OUT_SHARE * np.arange(n_parts), method="lower")
    parts = np.searchsorted(last_times, times, side="left")
    if np.bincount(parts, minlength=n_parts + 1).min() >= MIN_HELD_OUT_SHARE * len(times):
        return parts

    parts = np.zeros(len(times), np.int8)
    for part in range(n_parts, 0, -1):
        remaining = np.sort(times[parts == 0])
        start = remaining[-max(round(MIN_HELD_OUT_SHARE * len(times)), 1)]
        if (remaining < start).sum() >= MIN_TRAINING_SHARE * len(times):
            parts[(parts == 0) & (times >= start)] = part
        elif part < n_parts:  # a log of two days: validation and test share the second
            units = np.arange(len(times)) if clusters is None else clusters
            heads = np.random.default_rng(seed).random(units.max() + 1) < 0.5
            parts[(parts == n_parts) & heads[units]] = part
        else:
            raise UserError(
                "Most rows have the log's last time, so too few earlier ones are left to train on. Pass --shuffle for "
                "a random split, or give the parts with --valid and --test."
            )
    return parts


def _stratified(classes: np.ndarray, n_parts: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    parts = np.zeros(len(classes), np.int8)
    for value in (0, 1):
        members = np.flatnonzero(classes == value)
        if len(members):
            size = max(round(HELD_OUT_SHARE * len(members)), MIN_PER_CLASS)
            parts[rng.choice(members, size * n_parts, replace=False)] = np.repeat(np.arange(n_parts) + 1, size)
    return parts


def _fewest(n_parts: int) -> int:
    return MIN_PER_CLASS * (n_parts + 1)


def _refuse_rare_class(labels: np.ndarray, n_parts: int) -> None:
    for name, n_rows in (("negative", (labels < 1).sum()), ("positive", (labels > 0).sum())):
        if n_rows < _fewest(n_parts):
            raise UserError(
                f"Only {n_rows} of the {len(labels):,} rows are {name}: too few to split. At least "
                f"{_fewest(n_parts)} are needed, and a useful model needs more."
            )
