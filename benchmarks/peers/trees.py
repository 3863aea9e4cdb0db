"""CatBoost or LightGBM with default settings, stopped early on the validation file. Runs in the peers' environment.

python trees.py catboost|lightgbm FOLDER SCHEMA_JSON
"""

import json
import sys
import time

import pandas as pd
from sklearn.metrics import roc_auc_score


def main(library, folder, schema):
    start = time.perf_counter()
    kinds = {name: spec["kind"] for name, spec in schema["columns"].items() if spec["kind"] != "ignored"}
    categorical = [name for name, kind in kinds.items() if kind in ("categorical", "multi")]
    parts = []
    for role in ("train", "valid", "test"):
        frame = pd.read_csv(f"{folder}/{role}.csv", dtype=str, keep_default_na=False)
        labels = frame[schema["label"]].str.lower() == schema["positive"]
        for name, kind in kinds.items():
            if kind == "datetime" and schema["columns"][name]["time_format"] != "unix":
                frame[name] = pd.to_datetime(frame[name], format=schema["columns"][name]["time_format"]).astype("int64")
            elif name not in categorical:
                frame[name] = pd.to_numeric(frame[name], errors="coerce")
        parts.append((frame[list(kinds)], labels.astype(int)))
    train, valid, test = parts
    if library == "catboost":
        from catboost import CatBoostClassifier

        model = CatBoostClassifier(cat_features=categorical, eval_metric="AUC", verbose=0, allow_writing_files=False)
        model.fit(*train, eval_set=valid, early_stopping_rounds=100)
    else:
        import lightgbm

        for name in categorical:
            known = pd.CategoricalDtype(train[0][name].unique())
            for frame, _ in parts:
                frame[name] = frame[name].where(frame[name].isin(known.categories)).astype(known)
        model = lightgbm.LGBMClassifier(n_estimators=2000, metric="auc", verbose=-1)
        model.fit(*train, eval_set=[valid], callbacks=[lightgbm.early_stopping(100, verbose=False)])
    auc = roc_auc_score(test[1], model.predict_proba(test[0])[:, 1])
    print(json.dumps({"auc": auc, "seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))
