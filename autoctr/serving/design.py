"""Everything that decides how one network comes out."""

import math
from pathlib import Path
from typing import Self

from pydantic import Field

from autoctr.config import Config
from autoctr.data.encode.fields import Encoding
from autoctr.files import bundled
from autoctr.model.architecture import Architecture

CHECKS_PER_EPOCH = 2
MAX_ROWS_PER_CHECK = 1_000_000  # so that the pruner hears early of a trial on a large log
MIN_STEPS_PER_CHECK = 12  # or the checks would take longer than the training
BATCH_PER_ROOT_OF_ROWS = 2.5  # the default batch size is the power of two nearest to this times √rows
MAX_DEFAULT_BATCH = 4096
ROWS_PER_THREAD = 512


class Recipe(Config):
    learning_rate: float = Field(2e-3, gt=0, le=1)
    batch_size: int | None = Field(None, ge=2)  # by default it grows with the square root of the training rows
    batch_scale: float = Field(1, gt=0)  # multiplies that default
    # (λ / 2n)·‖w‖² joins the mean loss over n training rows, so that one λ suits more data too.
    embedding_l2: float = Field(100, ge=0)
    dense_l2: float = Field(0, ge=0)
    auxiliary_weight: float = Field(0, ge=0)
    value_dropout: float = Field(1, ge=0)  # α: a value seen c times trains as unseen with chance α / (α + c)
    averaging: float = Field(2, ge=0)  # the moving average's horizon, in checks
    clip_norm: float = Field(10, gt=0)
    max_epochs: float = Field(100, gt=0)
    patience: int = Field(4, ge=1)  # checks without progress

    def rows_per_batch(self, n_rows: int) -> int:
        usual = min(2 ** round(math.log2(BATCH_PER_ROOT_OF_ROWS * math.sqrt(n_rows))), MAX_DEFAULT_BATCH)
        return min(self.batch_size or max(round(usual * self.batch_scale), 2), n_rows)

    def useful_threads(self, n_rows: int, available: int) -> int:
        """On a small batch, threads cost more than they give."""
        return max(min(available, self.rows_per_batch(n_rows) // ROWS_PER_THREAD), 1)

    def steps_per_check(self, n_rows: int) -> int:
        """A check is a score on the validation rows: twice an epoch, or more often on large data."""
        rows_per_check = min(n_rows / CHECKS_PER_EPOCH, MAX_ROWS_PER_CHECK)
        return max(round(rows_per_check / self.rows_per_batch(n_rows)), MIN_STEPS_PER_CHECK)


class Design(Config):
    """A point in a search space."""

    encoding: Encoding = Field(default_factory=Encoding)
    architecture: Architecture = Field(default_factory=Architecture)
    recipe: Recipe = Field(default_factory=Recipe)

    def with_batch_size_for(self, n_rows: int) -> Self:
        """To train on somewhat more or fewer rows than it was tuned on. The default size would jump with them."""
        return self.replace(recipe=self.recipe.replace(batch_size=self.recipe.rows_per_batch(n_rows)))


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted((bundled("search_spaces") / "presets").glob("*.yaml"))}
