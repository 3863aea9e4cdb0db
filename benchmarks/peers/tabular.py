"""CatBoost or AutoGluon on a folder's three files. Runs in the peers' environment.

python -m benchmarks.peers.tabular LIBRARY FOLDER SCHEMA_JSON SECONDS

It prints the test rows' scores and the time taken. CatBoost has default settings and stops early on the validation
file. AutoGluon gets the training and validation rows together, and SECONDS for its best preset.
"""

import json
import sys
import tempfile
import time

import pandas as pd


def read(folder, role, schema):
    """The features, of the kinds that autoctr infers, and the labels."""
    cells = pd.read_csv(f"{folder}/{role}.csv", dtype=str, keep_default_na=False)
    features = {}
    for name, spec in schema["columns"].items():
        if spec["kind"] in ("categorical", "multi"):
            features[name] = cells[name].astype(object)
        elif spec["kind"] == "datetime" and spec["time_format"] != "unix":
            features[name] = pd.to_datetime(cells[name], format=spec["time_format"]).astype("int64")
        elif spec["kind"] != "ignored":
            features[name] = pd.to_numeric(cells[name], errors="coerce")
    labels = cells[schema["label"]].str.lower() == schema["positive"]
    return pd.DataFrame(features), labels.astype(int)


def categorical_columns(features):
    return [name for name in features if features[name].dtype == object]


def fit_catboost(train, valid):
    from catboost import CatBoostClassifier

    categorical = categorical_columns(train[0])
    model = CatBoostClassifier(cat_features=categorical, eval_metric="AUC", verbose=0, allow_writing_files=False)
    return model.fit(*train, eval_set=valid, early_stopping_rounds=100)


def catboost(train, valid, test_features, _):
    return fit_catboost(train, valid).predict_proba(test_features)[:, 1]


def autogluon(train, valid, test_features, seconds):
    from autogluon.tabular import TabularPredictor

    as_categories = dict.fromkeys(categorical_columns(test_features), "category")
    rows = pd.concat([features.assign(outcome=labels) for features, labels in (train, valid)], ignore_index=True)
    with tempfile.TemporaryDirectory() as folder:
        predictor = TabularPredictor("outcome", eval_metric="roc_auc", path=folder, verbosity=0)
        predictor.fit(
            rows.astype(as_categories),
            time_limit=seconds,
            presets="best_quality",
            dynamic_stacking=False,
            ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},  # the other strategy starts a Ray
        )
        return predictor.predict_proba(test_features.astype(as_categories))[1].to_numpy()


def main(library, folder, schema, seconds):
    start = time.perf_counter()
    train, valid, test = (read(folder, role, schema) for role in ("train", "valid", "test"))
    fit = {"catboost": catboost, "autogluon": autogluon}[library]
    scores = fit(train, valid, test[0], seconds)
    print(json.dumps({"seconds": time.perf_counter() - start, "scores": scores.tolist(), "labels": test[1].tolist()}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]), float(sys.argv[4]))
