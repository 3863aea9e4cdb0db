"""Running jobs on Ray Tune. Tune schedules and reuses the workers; a planner decides everything else.

Tune's own Optuna searcher never prunes and leaves dead trials running, so it is not used.
"""

import pickle
import re
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, Self

from ray import tune
from ray.exceptions import OutOfMemoryError, RayTaskError
from ray.tune.experiment import Trial

from autoctr.searching.jobs import Failure, Job, JobUpdate
from autoctr.searching.pool import Pool
from autoctr.searching.worker import Worker

MAX_REASON_LENGTH = 500
NODE_POLL_SECONDS = 0.2
COLOUR_CODE = re.compile(r"\x1b\[\d+m")


class Planner(Protocol):
    def next_job(self) -> Job | None:
        """None if there is nothing to start now. With nothing running either, that ends the run."""

    def on_update(self, job: Job, update: JobUpdate) -> bool:
        """Whether the job is over. A job that raised an error or lost its worker reports a `Failure`."""

    def should_stop(self) -> bool:
        """Called several times a second."""


def run(planner: Planner, pool: Pool, scratch: Path) -> None:
    dispatcher = _Dispatcher(planner, pool)
    tuner = tune.Tuner(
        tune.with_resources(Worker, tune.PlacementGroupFactory([pool.resources])),
        tune_config=tune.TuneConfig(
            search_alg=_Searcher(dispatcher),
            scheduler=_NewestFirst(),
            num_samples=-1,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(
            name="tune",
            storage_path=str(scratch),
            stop=_Stopper(dispatcher),
            callbacks=[_Failures(dispatcher)],
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    )
    with warnings.catch_warnings(action="ignore"):
        tuner.fit()
    if dispatcher.error:
        raise dispatcher.error


class _Dispatcher:
    """Passes Tune's calls on to the planner. An error stops the run, and is kept: Tune would wrap or swallow it."""

    def __init__(self, planner: Planner, pool: Pool) -> None:
        self._planner = planner
        self._pool = pool
        self._jobs: dict[str, Job] = {}  # by Tune's trial id
        self._is_over = False
        self.error: Exception | None = None

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Tune saves its hooks for `Tuner.restore`. That is never used, as the study holds all that a resume needs."""
        return {}

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        """A worker's config, None if Tune is to ask again, or FINISHED."""
        with self._keeping_errors():
            while not self._jobs and not self.is_over() and not self._pool.capacity():
                time.sleep(NODE_POLL_SECONDS)
            if not self._is_over and len(self._jobs) < self._pool.capacity():
                if job := self._planner.next_job():
                    self._jobs[trial_id] = job
                    return {"job": job, "setup": self._pool.setup}
                self._is_over = not self._jobs
        return tune.search.Searcher.FINISHED if self._is_over else None

    def pass_on(self, trial_id: str, update: JobUpdate) -> bool:
        """Whether the job is over."""
        if trial_id in self._jobs and not self.error:
            with self._keeping_errors():
                if self._planner.on_update(self._jobs[trial_id], update):
                    del self._jobs[trial_id]
        return trial_id not in self._jobs

    def is_over(self) -> bool:
        with self._keeping_errors():
            self._is_over = self._is_over or self._planner.should_stop()
        return self._is_over

    @contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.error = error
            self._is_over = True


class _Searcher(tune.search.Searcher):
    def __init__(self, dispatcher: _Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def suggest(self, trial_id: str) -> Any:
        return self._dispatcher.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        """The stopper and the callback have passed that on."""

    def save(self, checkpoint_path: str) -> None:
        """There is nothing to save."""


class _NewestFirst(tune.schedulers.FIFOScheduler):
    """Gives a worker that has come free the newest job, as an older one has a process of its own starting up.

    Tune would give it the oldest, end that process and start another. While jobs are shorter than a start-up, none of
    those would ever get to work.
    """

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        newest_first = reversed(tune_controller.get_trials())
        return next((trial for trial in newest_first if trial.status == Trial.PENDING), None)


class _Stopper(tune.Stopper):
    def __init__(self, dispatcher: _Dispatcher) -> None:
        self._dispatcher = dispatcher

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        # Popped, or Tune would hold every trial's weights until the end.
        return self._dispatcher.pass_on(trial_id, result.pop("update"))

    def stop_all(self) -> bool:
        return self._dispatcher.is_over()


class _Failures(tune.Callback):
    def __init__(self, dispatcher: _Dispatcher) -> None:
        self._dispatcher = dispatcher

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        if not self._dispatcher.is_over():  # Ctrl-C reaches the workers too
            self._dispatcher.pass_on(trial.trial_id, JobUpdate(result=_failure(trial.pickled_error_file)))


def _failure(error_file: str | None) -> Failure:
    # Tune's own accessor looks in a copy of the folder that is made only later.
    error = pickle.loads(Path(error_file).read_bytes()) if error_file else None
    if isinstance(error, RayTaskError):
        reason = f"{type(error.cause).__name__}: {error.cause}"
        return Failure(reason[:MAX_REASON_LENGTH], COLOUR_CODE.sub("", str(error)))
    if isinstance(error, OutOfMemoryError):
        return Failure("out of memory")
    if getattr(error, "actor_init_failed", False):
        reason = f"the worker could not start: {str(error).strip().splitlines()[-1]}"
        return Failure(reason[:MAX_REASON_LENGTH], str(error), may_pass=True)
    return Failure("the worker process died", may_pass=True)
