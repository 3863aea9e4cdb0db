"""The logistic regression by which combinations and histories are chosen.

It is never fitted to the end. A candidate is judged by the score test, which is one Newton step from the present fit.
"""

import numpy as np

N_STEPS = 2  # of Newton's method, for features that are added
MAX_STEP = 2  # logits. Newton's method overshoots where a row's prediction is far off.
MAX_LOGIT = 12  # so that no row's curvature vanishes in float32
MIN_RATE = 1e-6  # far below any log's click rate


def click_rate(labels: np.ndarray, impressions: np.ndarray | None = None) -> np.floating:
    """Never 0 or 1, so that it has a logit."""
    return np.clip(np.average(labels, weights=impressions), MIN_RATE, 1 - MIN_RATE)


class Regression:
    """A logistic regression that grows by one group of features at a time."""

    def __init__(self, labels: np.ndarray, impressions: np.ndarray | None) -> None:
        self.labels = labels.astype(np.float32)
        self.weights = np.float32(1) if impressions is None else impressions
        prior = click_rate(self.labels, impressions)
        self.start_at(np.full(len(labels), np.log(prior / (1 - prior)), np.float32))

    def gain(self, features: np.ndarray) -> float:
        """The score test's chi-squared for adding these [features, rows]."""
        return float(self._newton_step(features) @ (features @ self.residuals))

    def add(self, features: np.ndarray) -> None:
        for _ in range(N_STEPS):
            self.start_at(self.logits + (self._newton_step(features) @ features).clip(-MAX_STEP, MAX_STEP))

    def start_at(self, logits: np.ndarray) -> None:
        self.logits = logits.clip(-MAX_LOGIT, MAX_LOGIT)
        predicted = 1 / (1 + np.exp(-self.logits))
        self.residuals = self.weights * (self.labels - predicted)
        self.curvatures = self.weights * predicted * (1 - predicted)

    def leave_one_out(self, keys: np.ndarray) -> np.ndarray:
        """For each row: what the other rows with its key suggest, how many they are, and a constant."""
        suggestion = _sum_of_others(keys, self.residuals) / (_sum_of_others(keys, self.curvatures) + 1)
        # In a common key, leaving a row out mirrors its own label: a negative slope is that leak, not signal.
        if suggestion @ self.residuals <= 0:
            suggestion = np.zeros_like(suggestion)
        counts = np.log(np.bincount(keys).clip(1).astype(np.float32)).take(keys)
        return np.stack([suggestion, counts, np.ones_like(counts)])

    def _newton_step(self, features: np.ndarray) -> np.ndarray:
        hessian = (features * self.curvatures) @ features.T + np.eye(len(features))
        return np.linalg.solve(hessian, features @ self.residuals).astype(np.float32)


def _sum_of_others(keys: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """For each row, over the other rows with its key."""
    return np.bincount(keys, amounts).astype(np.float32).take(keys) - amounts
