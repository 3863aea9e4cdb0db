"""A search from start to end. Ray starts on the main thread while another one reads the data."""

import math
import signal
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from autoctr.errors import UserError
from autoctr.searching import cluster
from autoctr.searching.request import Event, Notice, OnEvent, SearchRequest

if TYPE_CHECKING:
    from autoctr.searching.gpus import GpuSurvey
    from autoctr.searching.space import Space
    from autoctr.study.folder import StudyFolder
    from autoctr.study.linear_scores import LinearScores


class Interruption(threading.Event):
    """Ctrl-C and SIGTERM only raise this flag, so that no write is ever cut in half."""

    def listen(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self.set())


def search(request: SearchRequest, on_event: OnEvent) -> tuple[Path, bool]:
    """The study's folder, and whether the search ran to its end."""
    interruption = Interruption()
    interruption.listen()
    cluster.configure(request.address, request.device)
    from autoctr.searching.gpus import GpuSurvey

    def relay(event: Event) -> None:
        if interruption.is_set():
            raise KeyboardInterrupt
        on_event(event)

    with ExitStack() as held, ThreadPoolExecutor(1) as reader:
        preparation = reader.submit(_prepare, request, held, relay)
        try:
            with cluster.connected(request.address) as scratch:
                interruption.listen()  # Ray has put in a handler of its own
                survey = GpuSurvey(request.device, is_remote=request.address is not None)
                folder, space = preparation.result()
                fitting = _start_regression(folder)
                _run_trials(folder, space, request, survey, scratch, interruption, on_event)
        except BaseException:
            interruption.set()
            raise
        if not interruption.is_set():
            _score_winner(folder, on_event)
            if fitting:
                on_event("Fitting a logistic regression, for comparison")
                fitting.result().write(folder.linear_scores)
    return folder.path, not interruption.is_set()


def _prepare(request: SearchRequest, held: ExitStack, on_event: OnEvent) -> tuple["StudyFolder", "Space"]:
    from autoctr.searching.prepare import prepare, study_folder
    from autoctr.searching.space import Space
    from autoctr.study.restoring import restore_lost_weights

    space = Space.load(request.space)
    folder = study_folder(request)
    held.enter_context(folder.locked())
    space = prepare(folder, request, space, on_event)
    restore_lost_weights(folder, on_event)
    return folder, space


def _start_regression(folder: "StudyFolder") -> "Future[LinearScores] | None":
    """The logistic regression is fitted while the workers start, on a thread that Ctrl-C need not wait for."""
    from autoctr.study import linear_scores

    if linear_scores.read(folder):
        return None
    fitting: Future[LinearScores] = Future()

    def fit() -> None:
        try:
            fitting.set_result(linear_scores.measure(folder.encoded_log))
        except Exception as error:
            fitting.set_exception(error)

    threading.Thread(target=fit, daemon=True).start()
    return fitting


def _run_trials(
    folder: "StudyFolder",
    space: "Space",
    request: SearchRequest,
    survey: "GpuSurvey",
    scratch: Path,
    interruption: Interruption,
    on_event: OnEvent,
) -> None:
    from autoctr import devices
    from autoctr.searching import bridge
    from autoctr.searching.budget import Budget
    from autoctr.searching.limits import Assessor, Limits
    from autoctr.searching.planner import SearchPlanner
    from autoctr.searching.pool import Pool
    from autoctr.searching.pruner import ClimbAwarePruner
    from autoctr.searching.sampler import LeaderSampler
    from autoctr.study import storage
    from autoctr.study.trial_log import TrialLog

    dataset = folder.encoded_log.dataset().without_test()
    seed = request.data.seed
    budget = Budget.of(request.trials, request.time_budget, dataset.sizes["train"], request.started, folder.time_spent)
    limits = Limits(request.max_params or math.inf, request.max_latency or math.inf)

    with devices.cpu_settings(1), storage.errors_explained(folder.database):  # the cores are for the workers
        typical = Assessor(space, dataset, limits).typical(seed)
        is_remote = request.address is not None
        pool = Pool(folder.encoded_log, typical, survey, is_remote, interruption.is_set, request.workers, budget.trials)
        limits = replace(limits, max_bytes=pool.share.design_bytes, scoring_rows=pool.share.scoring_rows)
        assessor = Assessor(space, dataset, limits)
        with closing(TrialLog(folder, request.storage, LeaderSampler(assessor, seed), ClimbAwarePruner())) as trial_log:
            n_workers = max(pool.capacity(), 1)
            planner = SearchPlanner(
                folder, trial_log, assessor, budget, n_workers, pool.n_threads, interruption.is_set, on_event
            )
            on_event(Notice(f"Searching, {pool.describe()}. Watch it with: autoctr dashboard {folder.path}"))
            bridge.run(planner, pool, scratch)
            planner.close(finished=not interruption.is_set())


def _score_winner(folder: "StudyFolder", on_event: OnEvent) -> None:
    from autoctr.study import trials
    from autoctr.study.results import Results

    results = Results(folder)
    if not results.finalists:
        reasons = [reason for reason in map(trials.reason, results.trials) if reason]
        raise UserError(f"No trial completed. The last: {reasons[-1]}" if reasons else "No trial completed in time.")
    config = results.best()
    if "test" not in config.scores:
        on_event("Scoring the winner on the test rows")
        results.estimate_refresh_gains(config)
        tested = results.encoded_log.tested(config, results.weights(config), on_event)
        tested.write(folder.best)


def ablate(study: Path | None, n_seeds: int, with_columns: bool, address: str | None, on_event: OnEvent) -> Path:
    if n_seeds < 2:
        raise UserError("--seeds must be at least 2, so that an effect can be told from noise.")
    cluster.configure(address)
    from autoctr.searching import ablation
    from autoctr.study.folder import StudyFolder

    folder = StudyFolder.find(study)
    with folder.locked(), cluster.connected(address) as scratch:
        folder.verify_data()
        interruption = Interruption()
        interruption.listen()
        ablation.run(folder, n_seeds, with_columns, address is not None, scratch, interruption.is_set, on_event)
    return folder.path
