"""A synthetic file shaped like Criteo's: a label, 13 counts and 26 hashed ids, with gaps and Criteo's variety."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

N_VALUES = [1460, 583, 10131227, 2202608, 305, 24, 12517, 633, 3, 93145, 5683, 8351593, 3194]
N_VALUES += [27, 14992, 5461306, 10, 5652, 2173, 4, 7046547, 18, 15, 286181, 105, 142572]
NUMERIC, CATEGORICAL = [f"I{i + 1}" for i in range(13)], [f"C{i + 1}" for i in range(26)]
CHUNK_ROWS = 500_000
FIRST_SECOND, N_SECONDS = 1_400_000_000, 7 * 86_400  # Criteo's rows cover a week


def write(path, n_rows, seed=0, timed=False):
    def chunk(start, stop):
        table = _chunk(stop - start, seed, start)
        seconds = FIRST_SECOND + np.arange(start, stop) * N_SECONDS // n_rows
        return table.append_column("timestamp", pa.array(seconds)) if timed else table

    options = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
    with pyarrow.csv.CSVWriter(path, chunk(0, 1).schema, write_options=options) as writer:
        for start in range(0, n_rows, CHUNK_ROWS):
            writer.write_table(chunk(start, min(start + CHUNK_ROWS, n_rows)))
    return path


def _chunk(n, seed, start):
    rng, logits, columns = np.random.default_rng([seed, start]), np.full(n, -1.3), {}
    for index, name in enumerate(NUMERIC):
        logs = rng.normal(1 + index % 5, 1.3, n)
        columns[name] = pa.array(np.exp(logs).astype(np.int32), mask=rng.random(n) < 0.1 * (index % 4))
        logits += 0.1 * (logs - 1 - index % 5)
    for index, (name, n_values) in enumerate(zip(CATEGORICAL, N_VALUES)):
        hashes = ((n_values + 1) ** rng.random(n)).astype(np.uint32) * np.uint32(2654435761) + np.uint32(index)
        texts = pa.FixedSizeBinaryArray.from_buffers(pa.binary(8), n, [None, pa.py_buffer(hashes.data.hex().encode())])
        columns[name] = pc.if_else(rng.random(n) < 0.1 * (index % 3), None, texts.cast(pa.string()))
        logits += 0.5 * (hashes / 2**32 - 0.5)
    return pa.table({"label": (rng.random(n) < 1 / (1 + np.exp(-logits))).astype(np.int8), **columns})
