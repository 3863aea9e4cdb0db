"""A running search, in words."""

from collections import Counter
from collections.abc import Sequence

from optuna.trial import FrozenTrial, TrialState

from autoctr.searching.budget import Budget
from autoctr.searching.request import Progress
from autoctr.study import trials
from autoctr.study.standing import Standing


def of(known: Sequence[FrozenTrial], running: list[str], budget: Budget, finished: str | None) -> Progress:
    ranked = Standing(known).ranked
    best = f"{ranked[0].value:.4f} (trial {ranked[0].number})" if ranked else None
    seconds_left = max(budget.seconds_left, 0) if budget.is_timed else None
    counts = Counter(trial.state.name.lower() for trial in known)
    return Progress(counts, running, best, budget.trials, seconds_left, finished)


def describe_running(trial: FrozenTrial) -> str:
    if not trial.intermediate_values:
        return trials.title(trial)
    return f"{trials.title(trial)} at {trials.best_auc(trial):.4f}"


def describe_finished(trial: FrozenTrial) -> str:
    if trial.state == TrialState.FAIL:
        return f"{trials.title(trial)} failed: {trials.reason(trial)}"
    outcome = "pruned at" if trial.state == TrialState.PRUNED else "AUC"
    return f"{trials.title(trial)} {outcome} {trials.best_auc(trial):.4f}"
