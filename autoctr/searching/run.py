"""A search from start to end. Ray starts on the main thread while another one reads the data."""

import math
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from autoctr.errors import UserError
from autoctr.searching import cluster
from autoctr.searching.request import Event, Notice, OnEvent, SearchRequest

if TYPE_CHECKING:
    from autoctr.searching.space import Space
    from autoctr.study.folder import StudyFolder

DEFAULT_TRIALS = 200


class Interruption(threading.Event):
    """Ctrl-C and SIGTERM only raise this flag, so that no write is ever cut in half."""

    def listen(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self.set())


def search(request: SearchRequest, on_event: OnEvent) -> tuple[Path, bool]:
    """The study's folder, and whether the search ran to its end."""
    interruption = Interruption()
    interruption.listen()
    cluster.configure(request.address)

    def relay(event: Event) -> None:
        if interruption.is_set():
            raise KeyboardInterrupt
        on_event(event)

    with ExitStack() as held, ThreadPoolExecutor(1) as reader:
        preparation = reader.submit(_prepare, request, held, relay)
        try:
            with cluster.connected(request.address) as scratch:
                interruption.listen()  # Ray has put in a handler of its own
                folder, space = preparation.result()
                _run_trials(folder, space, request, scratch, interruption, on_event)
        except BaseException:
            interruption.set()
            raise
        if not interruption.is_set():
            _score_winner(folder, on_event)
    return folder.path, not interruption.is_set()


def default_seconds(n_rows: int) -> float:
    """Five minutes up to 100,000 training rows, growing with their square root to at most two hours."""
    return min(300 * max(n_rows / 100_000, 1) ** 0.5, 7200)


def _prepare(request: SearchRequest, held: ExitStack, on_event: OnEvent) -> tuple["StudyFolder", "Space"]:
    from autoctr.searching.prepare import prepare, study_folder
    from autoctr.searching.space import Space
    from autoctr.study.results import restore_lost_weights

    space, folder = Space.load(request.space), study_folder(request)
    held.enter_context(folder.locked())
    prepare(folder, request, space, on_event)
    restore_lost_weights(folder, on_event)
    return folder, space


def _run_trials(
    folder: "StudyFolder",
    space: "Space",
    request: SearchRequest,
    scratch: Path,
    interruption: Interruption,
    on_event: OnEvent,
) -> None:
    from autoctr.searching import bridge
    from autoctr.searching.planner import Budget, SearchPlanner
    from autoctr.searching.pool import Pool
    from autoctr.searching.proposer import Limits, Proposer
    from autoctr.study import storage
    from autoctr.study.trials import TrialLog
    from autoctr.training import devices

    dataset, seed = folder.source.dataset().without_test(), request.data.seed
    n_trials, seconds, started = request.trials, request.time_budget, request.started
    if n_trials is None and seconds is None:
        n_trials, seconds = DEFAULT_TRIALS, default_seconds(dataset.sizes["train"])
    if seconds is not None:  # however long the reading took, the trials get half
        seconds = max(seconds, time.monotonic() - started + seconds / 2)
    budget = Budget(n_trials, seconds, started - folder.clock.unfinished)
    limits = request.max_params or math.inf, request.max_latency or math.inf

    with devices.cpu_settings(1):  # the cores are for the workers
        typical = Proposer(space, dataset, seed, Limits(*limits)).typical()
        pool = Pool(folder.source, typical, request.workers, n_trials, is_remote=request.address is not None)
        proposer = Proposer(space, dataset, seed, Limits(*limits, pool.bytes_per_trial))
        with ExitStack() as cleanup:
            cleanup.enter_context(storage.errors_explained(folder.database))
            cleanup.callback((log := TrialLog(folder, request.storage)).close)
            planner = SearchPlanner(folder, log, proposer, budget, pool.n_threads, interruption.is_set, on_event)
            on_event(Notice(f"Searching, {pool.describe()}. Watch it with: autoctr dashboard {folder.path}"))
            bridge.run(planner, pool, scratch)
            planner.close(finished=not interruption.is_set())


def _score_winner(folder: "StudyFolder", on_event: OnEvent) -> None:
    from autoctr.study.results import Results

    results = Results(folder)
    if not results.finalists:
        reasons = [trial.user_attrs["reason"] for trial in results.trials if "reason" in trial.user_attrs]
        raise UserError(f"No trial completed. The last: {reasons[-1]}" if reasons else "No trial completed in time.")
    if "test" not in (config := results.best()).scores:
        on_event("Scoring the winner on the test rows")
        folder.source.tested(config, results.weights(config)).write(folder.best)


def ablate(study: Path | None, n_seeds: int, with_columns: bool, address: str | None, on_event: OnEvent) -> Path:
    if n_seeds < 2:
        raise UserError("--seeds must be at least 2, so that an effect can be told from noise.")
    cluster.configure(address)
    from autoctr.searching import ablation
    from autoctr.study.folder import StudyFolder

    folder = StudyFolder.find(study)
    with folder.locked(), cluster.connected(address) as scratch:
        folder.verify_data()
        (interruption := Interruption()).listen()
        ablation.run(folder, n_seeds, with_columns, address is not None, scratch, interruption.is_set, on_event)
    return folder.path
