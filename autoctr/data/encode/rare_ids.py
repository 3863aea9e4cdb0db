"""Whether the rare values of a likely quantity deserve embedding rows of their own.

If the column is a quantity, such rows only fit noise: the value says all. If it holds ids after all, they are needed.
"""

import numpy as np

from autoctr.data.encode.categorical import Categorical
from autoctr.data.encode.channels import Channels
from autoctr.data.encode.numeric import Numeric

COMMON = 20  # training rows. A value with this many always gets its row, so a code such as 999 can stand out.
SAMPLE_ROWS = 1_000_000
MIN_STANDARD_ERRORS = 3
N_BINS = 32


def min_count(ids: Categorical, quantity: Numeric, channels: Channels, labels: np.ndarray) -> int:
    """1 if training rows that share a rare value have more alike labels than its size explains. They come first."""
    labels = labels[:SAMPLE_ROWS].astype(float)
    codes = channels[f"{ids.key}.id"][: len(labels)]
    bins = np.ceil(channels[f"{quantity.key}.bin"][: len(labels)] * (N_BINS / quantity.n_bins)).astype(int)
    residuals = labels - (np.bincount(bins, labels) / np.bincount(bins).clip(1))[bins]
    is_rare = codes >= ids.n_ids(COMMON)
    sums, squares, fourth_powers = (np.bincount(codes[is_rare], residuals[is_rare] ** power) for power in (1, 2, 4))
    # Over all pairs of rows with one value: the sum of rᵢrⱼ, and its variance if the labels are independent.
    agreement = (sums**2 - squares).sum() / 2
    variance = (squares**2 - fourth_powers).sum() / 2
    return 1 if agreement > MIN_STANDARD_ERRORS * np.sqrt(max(variance, 0)) else COMMON
