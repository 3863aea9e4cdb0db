"""Running jobs on Ray Tune. Tune schedules and reuses the workers; a planner decides everything else.

Tune's own Optuna searcher never prunes and leaves dead trials running, so it is not used.
"""

import pickle
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol
from unittest.mock import patch

from ray import tune
from ray.exceptions import OutOfMemoryError, RayTaskError

from autoctr.searching.pool import Pool
from autoctr.searching.worker import Job, Report, Worker


class Planner(Protocol):
    def next_job(self) -> Job | None:
        """None if there is nothing to start now. With nothing running either, that ends the run."""

    def on_report(self, job: Job, report: Report) -> bool:
        """Whether the job is over."""

    def on_failure(self, job: Job, reason: str, may_pass: bool) -> None:
        """`may_pass` if the worker was lost, which need not be the job's fault."""

    def should_stop(self) -> bool:
        """Called several times a second."""


def run(planner: Planner, pool: Pool, scratch: Path) -> None:
    _Run.planner, _Run.pool, _Run.jobs = planner, pool, {}
    tuner = tune.Tuner(
        tune.with_resources(Worker, tune.PlacementGroupFactory([pool.resources])),
        tune_config=tune.TuneConfig(search_alg=_Searcher(), num_samples=-1, reuse_actors=True),
        run_config=tune.RunConfig(
            name="tune",
            storage_path=str(scratch),
            stop=_Stopper(),
            callbacks=[_Failures()],
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    )
    try:
        # Tune gives its workers variables that we don't need, and Ray then passes over those it has started already.
        plain = patch.multiple("ray.tune.execution.class_cache", DEFAULT_ENV_VARS={}, ENV_VARS_TO_PROPAGATE=())
        with plain, warnings.catch_warnings(action="ignore"):
            tuner.fit()
    except _Over as over:
        if error := over.__cause__:
            raise error from error.__cause__


class _Over(BaseException):
    """Leaves Tune at once. Its own ending waits for every worker, and has nothing that the study lacks."""


@contextmanager
def _errors_escape() -> Iterator[None]:
    """Tune would wrap or swallow them."""
    try:
        yield
    except Exception as error:
        raise _Over from error


class _Run:
    """Tune pickles its hooks, so their state lives here."""

    planner: Planner
    pool: Pool
    jobs: dict[str, Job]


class _Searcher(tune.search.Searcher):
    @_errors_escape()
    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        while not (capacity := _Run.pool.capacity()) and not _Run.jobs:
            _Stopper().stop_all()
            time.sleep(0.2)
        if len(_Run.jobs) >= capacity:
            return None
        if (job := _Run.planner.next_job()) is None:
            if not _Run.jobs:
                raise _Over
            return None
        _Run.jobs[trial_id] = job
        return {"job": job, "shared": _Run.pool.shared}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class _Stopper(tune.Stopper):
    @_errors_escape()
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        # Popped, or Tune would hold every trial's weights until the end.
        if is_over := _Run.planner.on_report(_Run.jobs[trial_id], result.pop("report")):
            del _Run.jobs[trial_id]
        return is_over

    @_errors_escape()
    def stop_all(self) -> bool:
        if _Run.planner.should_stop():
            raise _Over
        return False


class _Failures(tune.Callback):
    @_errors_escape()
    def on_trial_error(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        # Tune's own accessor looks in a copy of the folder that is made only later.
        error = trial.pickled_error_file and pickle.loads(Path(trial.pickled_error_file).read_bytes())
        if job := _Run.jobs.pop(trial.trial_id, None):
            if isinstance(error, RayTaskError):
                reason = f"{type(error.cause).__name__}: {error.cause}"
            elif getattr(error, "actor_init_failed", False):
                reason = f"the worker could not start: {str(error).strip().splitlines()[-1]}"
            else:
                reason = "out of memory" if isinstance(error, OutOfMemoryError) else "the worker process died"
            _Run.planner.on_failure(job, reason[:500], may_pass=not isinstance(error, RayTaskError | OutOfMemoryError))
