"""The distinct texts of several columns, end to end.

On a request, a call into Arrow or NumPy costs far more than its work. So each rule is applied to all columns at once.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa


class Bundle:
    def __init__(self, texts_of_each: Sequence[pa.Array]) -> None:
        sizes = [len(texts) for texts in texts_of_each]
        self.texts = texts_of_each[0] if len(texts_of_each) == 1 else pa.concat_arrays(texts_of_each)
        self.owners = np.arange(len(texts_of_each), dtype=np.int16).repeat(sizes)  # each text's column
        self.spans = [slice(stop - size, stop) for size, stop in zip(sizes, accumulate(sizes))]
