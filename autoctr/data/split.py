"""Which rows train, which validate, and which are held out for the test."""

import numpy as np

from autoctr.errors import UserError

HELD_OUT_SHARE = 0.1  # for each of validation and test
MIN_PER_CLASS = 2


def split(labels: np.ndarray, parts: list[str], seed: int, times: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Cut the named parts out of the rows, by time if there is one and else stratified. The rest is `train`."""
    share = HELD_OUT_SHARE * len(parts)
    if times is not None:
        # Rows of one moment stay together, so that no part sees another's present.
        cuts = np.quantile(times, 1 - share + HELD_OUT_SHARE * np.arange(len(parts)), method="lower")
        part_of_row = np.searchsorted(cuts, times, side="left")
    else:
        rng = np.random.default_rng(seed)
        part_of_row = np.zeros(len(labels), np.int8)
        for value in (0, 1):
            rows = np.flatnonzero(labels == value)
            size = max(round(HELD_OUT_SHARE * len(rows)), MIN_PER_CLASS)
            if len(rows) < size * len(parts) + MIN_PER_CLASS:
                raise UserError(
                    f"Only {len(rows)} of the {len(labels):,} rows are {'positive' if value else 'negative'}: too few "
                    f"to split. At least {MIN_PER_CLASS * (len(parts) + 1)} are needed, and a useful model needs more."
                )
            part_of_row[rng.choice(rows, size * len(parts), replace=False)] = np.repeat(np.arange(len(parts)) + 1, size)
    return {name: np.flatnonzero(part_of_row == i).astype(np.int32) for i, name in enumerate(["train", *parts])}


def check_classes(labels: np.ndarray, part: str, weights: np.ndarray | None, by_time: bool = False) -> None:
    labels = labels if weights is None else labels[weights > 0]
    n_positive = int(labels.sum())
    if not 0 < n_positive < len(labels):
        mend = "The time column may have too few distinct values: drop --time, or pass" if by_time else "Pass"
        raise UserError(
            f"The {part} rows have {n_positive:,} positives among {len(labels):,}"
            f"{'' if weights is None else ' with a weight above 0'}, and both classes are needed. {mend} other rows."
        )
