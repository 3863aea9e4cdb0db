"""What autoctr keeps with each of Optuna's trials."""

from typing import Any, Literal, TypedDict

from autoctr.config import Config
from autoctr.model.architecture import OPTIONAL_STAGES

SAMPLED = "sampled"  # the origin of the sampler's trials
STARTER = "starter"  # that of a starter, before its number

# What ended a trial early: the time budget, the starter's own share of it, or fewer epochs than it can use.
Cut = Literal["deadline", "share", "epochs"]


class Purpose(Config):
    """Why a trial is run."""

    origin: str
    family: int | None = None  # the first trial of the line that it descends from, if that is not itself
    continues: int | None = None  # the trial that it finishes
    # For the trials of a pair:
    baseline: str | None = None  # the name of their design
    repeat: int = 0  # which of its seeds they have
    part: str | None = None  # what this one adds to the baseline

    @property
    def is_sampled(self) -> bool:
        return self.origin == SAMPLED

    @property
    def is_starter(self) -> bool:
        return self.origin.startswith(STARTER)


class Record(Purpose):
    """A trial's purpose, its design and how it went."""

    member: dict[str, Any]  # a `Member` as plain values, which can be read without the user's own operations
    cost: float  # estimated seconds of training for each row
    has_fewer_epochs: bool = False  # than the space allows
    attempts: int = 1
    checkpoint_seconds: float = 0  # of training, up to its checkpoint
    # Once it has ended:
    finished_at: float | None = None  # in the study's seconds
    cut_by: Cut | None = None
    rows_seen: int = 0
    seconds_per_step: float = 0
    seconds_per_check: float = 0
    influence: list[float] | None = None  # see `Evaluator.influence_by_bucket`

    @property
    def is_timed(self) -> bool:
        """A completed trial is, unless version 1 ran it."""
        return self.seconds_per_step > 0

    @property
    def seed(self) -> int:
        return self.member["seed"]

    @property
    def max_epochs(self) -> float:
        return self.member["recipe"]["max_epochs"]

    @property
    def n_steps(self) -> int:
        """To the best check of a completed trial."""
        return self.member["n_steps"]

    @property
    def parts(self) -> dict[str, dict[str, Any]]:
        """The settings of each optional part that its network has."""
        architecture = self.member["architecture"]
        stages = {name: architecture[name] for name in OPTIONAL_STAGES if name in architecture}
        fusion = {"fusion": architecture["fusion"]} if architecture["fusion"]["depth"] else {}
        return stages | architecture["operations"] | fusion


class Shown(TypedDict, total=False):
    """A trial's user attributes, which the dashboard shows."""

    operations: str
    origin: str
    parameters: int
    latency_ms: float
    logloss: float
    seconds: float
    reason: str  # why it was pruned, cut short or failed
    traceback: str
