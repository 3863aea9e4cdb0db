"""Figures and notes that are kept in the study's database, where any optuna-dashboard shows them."""

import optuna
import optuna_dashboard
import plotly.graph_objects as go

from autoctr.reporting import figures, findings, tables
from autoctr.reporting.reading import ROLE_NAMES
from autoctr.serving.frozen import FrozenConfig
from autoctr.study import storage
from autoctr.study.evidence import PartSummary
from autoctr.study.results import Results

MARKED_TRIALS = "trials in the winner"  # the study's attribute
TRIAL_HEADING = "## In the winner"
FIGURE_LAYOUT = {"height": 450, "margin_t": 80, "font_color": figures.GREY}  # the dashboard's cards are so high


def write(results: Results, shared_url: str | None) -> None:
    folder = results.folder
    config = results.best()
    evidence = findings.of_parts(results)
    drawn = _figures(results, evidence)

    def write_to(database: optuna.storages.RDBStorage, name: str) -> None:
        study = optuna.load_study(study_name=name, storage=database)
        study.set_user_attr("winner", f"trial {results.winner.number} (the note has more)")
        optuna_dashboard.save_note(study, _study_note(config, evidence))
        _mark_trials(study, config)
        for key, figure in drawn.items():
            optuna_dashboard.save_plotly_graph_object(study, figure, graph_object_id=key)

    with folder.locked(), storage.errors_explained(folder.database):
        database = storage.for_writing(folder.database)
        try:
            write_to(database, folder.manifest.name)
        finally:
            storage.close(database, folder.database)
        if shared_url:
            write_to(storage.shared(shared_url), folder.manifest.shared_name)


def _figures(results: Results, evidence: dict[str, PartSummary]) -> dict[str, go.Figure]:
    sets = figures.operation_sets(tables.of_trials(results.trials), results.winner.number)
    drawn = {"sets": sets.update_layout(title="AUC by operation set (trials)", **FIGURE_LAYOUT)}
    if evidence:
        effects = figures.effects(evidence)
        drawn["effects"] = effects.update_layout(title="The effect of each part (paired trials)", **FIGURE_LAYOUT)
    return drawn


def _study_note(config: FrozenConfig, evidence: dict[str, PartSummary]) -> str:
    paragraphs = [f"## Winner: `{config.summary()}`", config.describe_networks()]
    paragraphs += [
        f"**{ROLE_NAMES[role].capitalize()}**: {scores.describe()}" for role, scores in config.scores.items()
    ]
    paragraphs.append(
        "These scores are of the whole winner, after calibration. A trial's own `logloss` is from before calibration."
    )
    if evidence:
        rule = ["---"] * len(findings.EVIDENCE_HEADER)
        rows = [findings.EVIDENCE_HEADER, rule, *(findings.cells(part, found) for part, found in evidence.items())]
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        paragraphs += ["## Evidence", table, *findings.caveats(evidence)]
    return "\n\n".join(paragraphs)


def _mark_trials(study: optuna.Study, config: FrozenConfig) -> None:
    """An earlier winner's trials lose their marks. A note that someone wrote in a team's database stays."""
    numbers = sorted({member.trial for member in config.networks if member.trial is not None})
    known = study.get_trials(deepcopy=False)
    for number in {*numbers, *study.user_attrs.get(MARKED_TRIALS, [])}:
        trial = optuna.Trial(study, known[number]._trial_id)
        note = optuna_dashboard.get_note(trial)
        if not note or note.startswith(TRIAL_HEADING):
            optuna_dashboard.save_note(trial, _trial_note(number, config) if number in numbers else "")
    study.set_user_attr(MARKED_TRIALS, numbers)


def _trial_note(number: int, config: FrozenConfig) -> str:
    share = sum(member.share for member in config.networks if member.trial == number)
    return (
        f"{TRIAL_HEADING}\n\nThis trial's design has {share:.0%} of the winner. The `logloss` on this page is the "
        "trial's own, before calibration. The study's note has the winner's scores."
    )
