"""Choosing the winner's networks: which trials, in what shares, and whether they are refitted on more rows."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import torch
from optuna.trial import FrozenTrial
from torch import Tensor

from autoctr.data.encode.catalog import Catalog
from autoctr.errors import Damaged
from autoctr.metrics import Evaluator
from autoctr.searching import seeds
from autoctr.searching.folds_stage import MIN_COMPARED, contenders
from autoctr.searching.limits import Limits
from autoctr.searching.screening import CLEAR_LEAD
from autoctr.serving import latency
from autoctr.serving.frozen import Member, Refit
from autoctr.study import evidence, trials, winner
from autoctr.study.final import FoldScores
from autoctr.study.folder import StudyFolder
from autoctr.study.standing import Standing, family_by_family
from autoctr.training.cost import count_parameters
from autoctr.training.validation import compared_evaluator

MAX_NETWORKS = 8  # the first four give most of a blend's gain, and each one adds to the scoring time
TRIALS_PER_NETWORK = 4  # under a limit on trials
MIN_REFITS = 2  # with time for fewer, a blend of the trials' own weights is better, and is ready at once
MAX_CANDIDATES = 32  # each is scored for every pick
CHECKS_PER_REFIT = 2  # it takes about as long as so many to read the rows and to score the validation rows
MAX_PARAMETERS = 250_000_000  # 1 GB, past which no network joins the first


@dataclass(frozen=True)
class ScoredTrials:
    trials: Sequence[FrozenTrial]
    logits: Tensor  # [trials, rows], of rows that they didn't train on
    evaluator: Evaluator


class LineupChooser:
    def __init__(self, folder: StudyFolder, limits: Limits, max_trials: int | None, n_workers: int) -> None:
        self._folder = folder
        self._encoded_log = folder.encoded_log
        self._limits = limits
        self._n_workers = n_workers
        self._n_networks = MAX_NETWORKS
        if max_trials is not None:
            self._n_networks = min(math.ceil(max_trials / TRIALS_PER_NETWORK), MAX_NETWORKS)
        rows = self._encoded_log.provenance.rows
        self._n_train = rows["train"]
        self._n_all = rows["train"] + rows["valid"]

    def seconds_wanted(self, standing: Standing, most: float) -> float:
        """The time to keep for the refits. None is if `most` is too little, or the leader has yet to train in full."""
        likely = [trial for trial in standing.eligible if trials.record(trial).is_timed][:MAX_NETWORKS]
        if not self._encoded_log.has_refit_rows or not likely or _is_still_to_train_in_full(likely[0], standing):
            return 0
        seconds = [_refit_seconds(trial, self._refit_steps(trial, {})) for trial in likely]
        if seconds[0] * math.ceil(MIN_REFITS / self._n_workers) > most:
            return 0
        n_rounds = math.ceil(self._n_networks / self._n_workers)
        return min(n_rounds * statistics.fmean(seconds), most)

    def choose(self, standing: Standing, folds: Mapping[int, FoldScores], seconds: float) -> list[Member]:
        """The networks, with the largest share first. Their refits, if any, should end within `seconds`."""
        members = self._refitted(standing, folds, seconds) or self.as_trained(standing)
        earlier = self._folder.final.finished
        if earlier and _n_refits(members) < _n_refits(earlier.networks) and _still_stands(earlier.networks, standing):
            return list(earlier.networks)  # a short extension must not undo a long search
        return members

    def as_trained(self, standing: Standing) -> list[Member]:
        """A blend of finalists, with the weights that they have."""
        candidates = self._on_validation_rows(standing.eligible_finalists or standing.finalists)
        sizes = [trials.n_parameters(trial) for trial in candidates.trials]
        picks = self._picks(candidates, sizes, repeats_are_free=True)
        return [
            trials.member(candidates.trials[index]).replace(share=n_picks / len(picks))
            for index, n_picks in Counter(picks).most_common()
        ]

    def _refitted(self, standing: Standing, folds: Mapping[int, FoldScores], seconds: float) -> list[Member]:
        if not self._encoded_log.has_refit_rows:
            return []
        candidates = self._on_folds(standing, folds) or self._on_validation_rows(_varied(standing))
        catalog = self._encoded_log.dataset(refit=True).catalog  # it knows more values, so its networks are larger
        sizes = [count_parameters(trials.member(trial).design, catalog) for trial in candidates.trials]
        picks = [candidates.trials[i] for i in self._picks(candidates, sizes, repeats_are_free=False)]
        if not all(trials.record(trial).is_timed for trial in picks):
            return []
        members = self._members_within(picks, folds, seconds)
        return members if len(members) >= min(MIN_REFITS, len(picks)) else []

    def _picks(self, candidates: ScoredTrials, sizes: Sequence[int], repeats_are_free: bool) -> list[int]:
        def fits(picks: Sequence[int]) -> bool:
            networks = set(picks) if repeats_are_free else picks
            n_parameters = sum(sizes[index] for index in networks)
            if n_parameters > self._limits.max_params:
                return False
            trials_used = [candidates.trials[index] for index in networks]
            return len(networks) == 1 or (n_parameters <= MAX_PARAMETERS and self._is_quick_enough(trials_used))

        return winner.forward_selection(candidates.logits, candidates.evaluator, self._n_networks, fits)

    def _is_quick_enough(self, blend: Sequence[FrozenTrial]) -> bool:
        if self._limits.max_latency == math.inf:
            return True
        designs = [trials.member(trial) for trial in blend]
        return latency.milliseconds(designs, self._catalog) <= self._limits.max_latency

    @cached_property
    def _catalog(self) -> Catalog:
        return self._encoded_log.dataset().catalog

    def _members_within(
        self, picks: Sequence[FrozenTrial], folds: Mapping[int, FoldScores], seconds: float
    ) -> list[Member]:
        """The first picks, as many as the workers can refit in time."""
        members: list[Member] = []
        loads = [0.0] * self._n_workers  # each worker's seconds
        for trial in picks:
            member = trials.member(trial)
            n_copies = sum(other.trial == trial.number for other in members)
            seed = seeds.derived(member.seed, trial.number, n_copies)
            n_steps = self._refit_steps(trial, folds)
            member = member.replace(refit=Refit(seed=seed, n_steps=n_steps))
            if not self._folder.final.weights(member).exists():
                idlest = loads.index(min(loads))
                loads[idlest] += _refit_seconds(trial, n_steps)
            if max(loads) > seconds:
                break
            members.append(member)
        n_picks = Counter(member.trial for member in members)
        members.sort(key=lambda member: n_picks[member.trial], reverse=True)
        return [member.replace(share=1 / len(members)) for member in members]

    def _refit_steps(self, trial: FrozenTrial, folds: Mapping[int, FoldScores]) -> int:
        """As many epochs as were best over the folds or, without them, in the trial."""
        if trial.number in folds:
            batch_size = trials.member(trial).recipe.rows_per_batch(self._n_train)
            return math.ceil(folds[trial.number].n_epochs * self._n_all / batch_size)
        return math.ceil(trials.record(trial).n_steps * self._n_all / self._n_train)

    def _on_folds(self, standing: Standing, folds: Mapping[int, FoldScores]) -> ScoredTrials | None:
        designs = {repr(trial.params) for trial in contenders(standing)}
        compared = [trial for trial in standing.eligible if trial.number in folds and repr(trial.params) in designs]
        numbers = list(self._with_logits(compared))
        if len(numbers) < MIN_COMPARED:
            return None
        dataset = self._encoded_log.dataset(refit=True)
        logits = torch.stack([torch.from_numpy(folds[number].logits) for number in numbers])
        evaluator = Evaluator.of(dataset.arrays, dataset.rows("train"))
        return ScoredTrials([standing.trials[number] for number in numbers], logits, evaluator)

    def _on_validation_rows(self, known: Sequence[FrozenTrial]) -> ScoredTrials:
        evaluator = compared_evaluator(self._encoded_log.dataset())
        logits = self._with_logits(known)
        stacked = torch.stack([own[: evaluator.n_rows] for own in logits.values()])
        return ScoredTrials([trial for trial in known if trial.number in logits], stacked, evaluator)

    def _with_logits(self, known: Sequence[FrozenTrial]) -> dict[int, Tensor]:
        """A trial that is no finalist may have lost them, and is then passed over."""
        found = {}
        for trial in known:
            with suppress(Damaged):
                found[trial.number] = self._folder.valid_logits(trial.number)
        return found


def _refit_seconds(trial: FrozenTrial, n_steps: int) -> float:
    record = trials.record(trial)
    return n_steps * record.seconds_per_step + CHECKS_PER_REFIT * record.seconds_per_check


def _is_still_to_train_in_full(trial: FrozenTrial, standing: Standing) -> bool:
    was_cut = trials.record(trial).cut_by is not None
    return was_cut and not any(later.state.is_finished() for later in standing.continuations(trial))


def _n_refits(members: Sequence[Member]) -> int:
    return sum(member.refit is not None for member in members)


def _still_stands(members: Sequence[Member], standing: Standing) -> bool:
    """Whether all their trials are still eligible, and no trial has since come clearly ahead of the best of them."""
    numbers = {member.trial for member in members}
    own = [trial for trial in standing.eligible if trial.number in numbers]
    return len(own) == len(numbers) and not evidence.leads(standing.eligible[0], own[0], CLEAR_LEAD)


def _varied(standing: Standing) -> list[FrozenTrial]:
    """The best few, and the best few of each family."""
    ranked = standing.eligible or standing.finalists
    half = MAX_CANDIDATES // 2
    chosen = [*ranked[:half], *family_by_family(ranked)[:half]]
    each_once = {trial.number: trial for trial in chosen}
    return list(each_once.values())
