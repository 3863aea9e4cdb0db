"""The distinct texts of several columns, end to end.

On a request, a call into Arrow or NumPy costs far more than its work. So each rule is applied to all columns at once.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa


class Bundle:
    def __init__(self, parts: Sequence[pa.Array]) -> None:
        sizes = [len(part) for part in parts]
        self.texts = parts[0] if len(parts) == 1 else pa.concat_arrays(parts)
        self.owners = np.arange(len(parts), dtype=np.int16).repeat(sizes)  # each text's part
        self.spans = [slice(stop - size, stop) for size, stop in zip(sizes, accumulate(sizes))]
