"""autoctr as a scikit-learn classifier."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from autoctr.api import functions
from autoctr.api.model import Model
from autoctr.api.options import PathLike
from autoctr.errors import UserError
from autoctr.files import scratch_folder

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data
except ImportError:
    raise UserError("CTRClassifier needs one more package: pip install scikit-learn") from None

LABEL, WEIGHT = "autoctr label", "autoctr weight"


class CTRClassifier(ClassifierMixin, BaseEstimator):
    """`fit` runs a search or, given `config`, trains that preset or frozen config.

    `space`, `trials`, `time_budget`, `max_params`, `max_latency` and `seed` are those of `autoctr.search`.

    Args:
        config: A preset's name, or a frozen config.
        options: The keyword arguments that say how to read data, such as `{"time": "shown_at"}`.

    Attributes:
        model_: The fitted `Model`.
    """

    def __init__(
        self,
        config: PathLike | None = None,
        *,
        space: PathLike = "default",
        trials: int | None = None,
        time_budget: str | float | None = None,
        max_params: int | None = None,
        max_latency: float | None = None,
        seed: int = 0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.config = config
        self.space = space
        self.trials = trials
        self.time_budget = time_budget
        self.max_params = max_params
        self.max_latency = max_latency
        self.seed = seed
        self.options = options

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_consistent_length(X, y, sample_weight)
        classes, labels = np.unique(column_or_1d(y), return_inverse=True)
        if len(classes) != 2:
            raise ValueError(f"Only binary classification is supported, and y has {len(classes)} classes.")
        features = self._features(X, is_fitting=True)
        # In scikit-learn every column of X is known beforehand, however well it predicts.
        options: dict[str, Any] = {"keep": list(features), **(self.options or {}), "label": LABEL, "positive": "1"}
        rows = features.assign(**{LABEL: labels})
        if sample_weight is not None:
            rows[WEIGHT] = np.asarray(sample_weight)
            options["weight"] = WEIGHT
        with scratch_folder() as scratch:
            self.model_ = self._fitted(rows, options, scratch)
            files = (file for file in (scratch / "model").rglob("*") if file.is_file())
            self._files = {file.relative_to(scratch / "model").as_posix(): file.read_bytes() for file in files}
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        positive = self.model_.predict(self._features(X, is_fitting=False))
        return np.column_stack([1 - positive, positive])

    def predict(self, X: Any) -> np.ndarray:
        likelier = self.predict_proba(X).argmax(1)
        return self.classes_[likelier]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model folder's files, which later versions can read, and no network objects."""
        return {name: value for name, value in super().__getstate__().items() if name != "model_"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_files" in state:
            with scratch_folder() as scratch:
                for name, content in self._files.items():
                    (scratch / "model" / name).parent.mkdir(parents=True, exist_ok=True)
                    (scratch / "model" / name).write_bytes(content)
                self.model_ = Model(scratch / "model")

    def _fitted(self, rows: pd.DataFrame, options: dict[str, Any], scratch: Path) -> Model:
        if self.config is not None:
            return functions.train(self.config, rows, scratch / "model", seed=self.seed, quiet=True, **options)
        study = functions.search(
            rows,
            study=scratch / "study",
            space=self.space,
            trials=self.trials,
            time_budget=self.time_budget,
            max_params=self.max_params,
            max_latency=self.max_latency,
            seed=self.seed,
            quiet=True,
            **options,
        )
        return study.export(scratch / "model")

    def _features(self, X: Any, is_fitting: bool) -> pd.DataFrame:
        """With the names that `fit` saw, or else x0, x1 and so on. An index is no feature."""
        if hasattr(X, "toarray"):
            raise TypeError("CTRClassifier takes ids as they are, and no sparse matrix. Leave out the one-hot encoder.")
        frame = X.to_pandas() if hasattr(X, "to_pandas") else pd.DataFrame(X)
        validate_data(self, X if hasattr(X, "shape") else frame, reset=is_fitting, skip_check_array=True)
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(frame.shape[1])])
        return frame.reset_index(drop=True).set_axis(list(names), axis=1)
