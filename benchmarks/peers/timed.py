"""CatBoost, or LightGBM on hand-built history, on a folder's past.csv and future.csv. Runs in the peers' environment.

python -m benchmarks.peers.timed LIBRARY FOLDER SCHEMA_JSON [KEY...]

Both have default settings, and stop early on the last tenth of the past. A KEY is a column, or several joined by +.
LightGBM's history is refreshed hourly: a row sees all rows from before the start of its hour, future ones included.
"""

import json
import sys
import time

import numpy as np
import pandas as pd

from benchmarks.peers import tabular

HOUR, DAY = 3600, 86_400
WINDOWS = (HOUR, 6 * HOUR, DAY, 7 * DAY, np.inf)
SMOOTHING = 20  # rows at the overall click rate
MAX_CATEGORIES = 100  # ids with more values enter only by their history


def event_seconds(features, schema):
    """`tabular.read` gives Unix times as they are, and written dates as integers of some finer unit."""
    times = features[schema["time"]].to_numpy(float)
    return times / 1000 ** np.floor(np.log10(times.max() / 1e8) / 3)


def history(keys, seconds, labels, prior):
    cutoffs = seconds // HOUR * HOUR
    start, span = cutoffs.min(), np.ptp(seconds) + 2 * HOUR
    positions = keys * span + (seconds - start)  # by key, then by time
    order = np.argsort(positions)
    clicks_before = np.r_[0, labels[order].cumsum()]

    def n_before(moments):
        return np.searchsorted(positions[order], keys * span + (moments - start).clip(0))

    end, features = n_before(cutoffs), []
    for window in WINDOWS:
        begin = n_before(cutoffs - window)
        n_rows, n_clicks = end - begin, clicks_before[end] - clicks_before[begin]
        features += [n_rows, (n_clicks + SMOOTHING * prior) / (n_rows + SMOOTHING)]
    for place in (begin, end - 1):  # the first and the last row
        features.append(np.where(end > begin, seconds - seconds[order][place.clip(0, len(order) - 1)], np.nan))
    return features


def lightgbm_on_history(features, labels, parts, seconds, keys):
    import lightgbm

    built = {}
    for index, key in enumerate(keys):
        numbers = features.groupby(key.split("+"), dropna=False).ngroup().to_numpy()
        own = history(numbers, seconds, labels.to_numpy(), labels[parts[0]].mean())
        built |= {f"history_{index}_{place}": column for place, column in enumerate(own)}
    categorical = tabular.categorical_columns(features)
    large = [name for name in categorical if features[name][parts[0]].nunique() > MAX_CATEGORIES]
    features = features.astype(dict.fromkeys(categorical, "category")).drop(columns=large).assign(**built)
    train, valid, future = ((features[part], labels[part]) for part in parts)
    model = lightgbm.LGBMClassifier(n_estimators=1000, verbose=-1)
    model.fit(*train, eval_set=[valid], eval_metric="auc", callbacks=[lightgbm.early_stopping(50, verbose=False)])
    return model.predict_proba(future[0])[:, 1]


def main(library, folder, schema, keys):
    start = time.perf_counter()
    past, future = (tabular.read(folder, role, schema) for role in ("past", "future"))
    features, labels = (pd.concat(pair, ignore_index=True) for pair in zip(past, future))
    seconds = event_seconds(features, schema)
    is_past = np.arange(len(labels)) < len(past[1])
    is_early = seconds < np.quantile(seconds[is_past], 0.9)
    parts = is_past & is_early, is_past & ~is_early, ~is_past
    if library == "catboost":
        train, valid, later = ((features[part], labels[part]) for part in parts)
        scores = tabular.catboost(train, valid, later[0], None)
    else:
        features = features.assign(**{schema["time"]: seconds // HOUR % 24})
        scores = lightgbm_on_history(features, labels, parts, seconds, keys)
    print(json.dumps({"seconds": time.perf_counter() - start, "scores": scores.tolist(), "labels": future[1].tolist()}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]), sys.argv[4:])
