"""Retraining the winner with each part removed in turn. Unlike the search's trials, this is an experiment."""

import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from autoctr.errors import UserError
from autoctr.searching import bridge
from autoctr.searching.gpus import GpuSurvey
from autoctr.searching.jobs import Failure, Job, JobUpdate, TrialJob, TrialResult
from autoctr.searching.pool import Pool
from autoctr.searching.request import OnEvent
from autoctr.serving.design import Design
from autoctr.study import trials
from autoctr.study.folder import WHOLE, Ablation, StudyFolder
from autoctr.study.results import Results


class Run(NamedTuple):
    removed: str
    member: dict[str, Any]


def variants(design: Design, columns: list[str]) -> dict[str, Design]:
    """The design without each part that it has, by that part's name."""
    architecture = design.architecture
    encoding = design.encoding

    def with_encoding(**changes: object) -> Design:
        return design.replace(encoding=encoding.replace(**changes))

    found = {part: design.replace(architecture=architecture.without(part)) for part in architecture.parts}
    if architecture.embedding_norm:
        found["embedding norm"] = design.replace(architecture=architecture.replace(embedding_norm=False))
    if design.recipe.auxiliary_weight:
        found["auxiliary losses"] = design.replace(recipe=design.recipe.replace(auxiliary_weight=0))
    if encoding.uses_statistics:
        name = "label statistics" if encoding.label_statistics else "value counts"
        found[name] = with_encoding(label_statistics=False, counts=False)
        if encoding.n_combinations:
            found["combinations"] = with_encoding(n_combinations=0)
    if encoding.history:
        found["history"] = with_encoding(history=False)
    if len(found) > 1:
        bare = with_encoding(label_statistics=False, counts=False, history=False)
        found["all but the DNN"] = bare.replace(architecture=architecture.without(*architecture.parts))
    for column in columns:
        found[f"column {column}"] = with_encoding(without_column=column)
    return found


class AblationPlanner:
    def __init__(
        self, designs: dict[str, Design], n_seeds: int, interrupted: Callable[[], bool], on_event: OnEvent
    ) -> None:
        self._runs = [
            Run(removed, design.content() | {"seed": seed})
            for seed in range(n_seeds)  # fresh ones, as the winner's own was picked partly for its luck
            for removed, design in designs.items()
        ]
        self._waiting = list(range(len(self._runs)))
        self._interrupted = interrupted
        self._on_event = on_event
        self._aucs: dict[int, float] = {}
        self._retried: set[int] = set()

    def next_job(self) -> Job | None:
        if not self._waiting:
            return None
        number = self._waiting.pop(0)
        return TrialJob(number, self._runs[number].member, checkpoint_seconds=math.inf)

    def on_update(self, job: Job, update: JobUpdate) -> bool:
        if isinstance(update.result, Failure):
            self._on_failure(job, update.result)
        elif isinstance(update.result, TrialResult):
            self._aucs[job.number] = update.result.compared.auc
            self._on_event(f"Retraining: {len(self._aucs)} of {len(self._runs)} runs done")
        return update.result is not None

    def _on_failure(self, job: Job, failure: Failure) -> None:
        if not failure.may_pass or job.number in self._retried:
            removed = self._runs[job.number].removed
            raise UserError(f"Retraining the winner without {removed} failed: {failure.reason}")
        self._retried.add(job.number)
        self._waiting.append(job.number)

    def should_stop(self) -> bool:
        return self._interrupted()

    def aucs(self) -> dict[str, list[float]]:
        by_name = defaultdict(list)
        for number, planned in enumerate(self._runs):
            by_name[planned.removed].append(self._aucs[number])
        return by_name


def run(
    folder: StudyFolder,
    n_seeds: int,
    with_columns: bool,
    is_remote: bool,
    scratch: Path,
    interrupted: Callable[[], bool],
    on_event: OnEvent,
) -> None:
    winner = Results(folder).winner
    design = trials.member(winner).design
    columns = list(folder.manifest.reading.features)
    others = variants(design, columns if with_columns and len(columns) > 1 else [])
    planner = AblationPlanner({WHOLE: design} | others, n_seeds, interrupted, on_event)
    pool = Pool(folder.encoded_log, design, GpuSurvey("auto", is_remote), is_remote, interrupted)
    bridge.run(planner, pool, scratch)
    if interrupted():
        raise KeyboardInterrupt
    aucs = planner.aucs()
    Ablation(trial=winner.number, whole=aucs.pop(WHOLE), without=aucs).write(folder.ablation)
