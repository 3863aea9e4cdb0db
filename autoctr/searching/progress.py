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
    return f"{_name(trial)} at {trials.best_auc(trial):.4f}" if trial.intermediate_values else _name(trial)


def describe_finished(trial: FrozenTrial) -> str:
    if trial.state == TrialState.FAIL:
        return f"{_name(trial)} failed: {trial.user_attrs['reason']}"
    outcome = "pruned at" if trial.state == TrialState.PRUNED else "AUC"
    return f"{_name(trial)} {outcome} {trials.best_auc(trial):.4f}"


def _name(trial: FrozenTrial) -> str:
    return f"trial {trial.number} ({trial.user_attrs['operations']})"
