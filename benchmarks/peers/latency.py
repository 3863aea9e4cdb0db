"""Default CatBoost's time for a request, on one thread. Runs in the peers' environment.

python -m benchmarks.peers.latency FOLDER SCHEMA_JSON MODEL_FILE N_ROWS...

It trains the model unless MODEL_FILE exists, and prints the median seconds for requests of each size. CatBoost gets
rows with their dates and numbers parsed, both as lists and as a DataFrame, as either may be quicker.
"""

import json
import statistics
import sys
import time
from pathlib import Path

from catboost import CatBoostClassifier

from benchmarks.peers import tabular

N_REQUESTS = 100
STOPPING_SHARE = 0.1  # of a log's past


def train(folder, schema, file):
    if (folder / "past.csv").exists():
        features, labels = tabular.read(folder, "past", schema)
        n_early = round((1 - STOPPING_SHARE) * len(labels))
        parts = (features[:n_early], labels[:n_early]), (features[n_early:], labels[n_early:])
    else:
        parts = tabular.read(folder, "train", schema), tabular.read(folder, "valid", schema)
    tabular.fit_catboost(*parts).save_model(str(file))


def median_seconds(model, requests):
    seconds = []
    for request in requests:
        start = time.perf_counter()
        model.predict_proba(request, thread_count=1)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def main(folder, schema, file, sizes):
    if not file.exists():
        train(folder, schema, file)
    model = CatBoostClassifier().load_model(str(file))
    features, _ = tabular.read(folder, "future" if (folder / "future.csv").exists() else "test", schema)
    found = {"lists": {}, "frames": {}}
    for size in sizes:
        starts = range(0, len(features) - size + 1, size)[:N_REQUESTS]
        frames = [features[start : start + size] for start in starts]
        found["lists"][size] = median_seconds(model, [frame.to_numpy(object).tolist() for frame in frames])
        found["frames"][size] = median_seconds(model, frames)
    print(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]), Path(sys.argv[3]), list(map(int, sys.argv[4:])))
