"""The report: one HTML file that needs no network."""

from dataclasses import dataclass
from pathlib import Path

import jinja2
import pandas as pd
import plotly.graph_objects as go
import plotly.offline

from autoctr.data.read.table import OnProgress
from autoctr.errors import UserError
from autoctr.files import bundled
from autoctr.outputs import writing
from autoctr.reporting import diagnostics, figures, findings, parts, tables, verdict
from autoctr.reporting.diagnostics import Diagnostics
from autoctr.reporting.importance import Importance
from autoctr.reporting.reading import describe_coverage, describe_split
from autoctr.reporting.verdict import Answer
from autoctr.serving import latency
from autoctr.serving.frozen import FrozenConfig
from autoctr.study.evidence import PartSummary
from autoctr.study.results import Results

TITLE_MARK = b"<title>autoctr: "
HEAD_BYTES = 1000  # which hold the title


@dataclass(frozen=True)
class Outcome:
    """What the page shows once a trial has completed."""

    answers: list[Answer]
    config: FrozenConfig
    winner: pd.Series  # its row of the trials table
    latency_ms: float
    evidence: dict[str, PartSummary]
    ablation: pd.DataFrame
    seconds: float
    seconds_saved: float
    examined_trial: int
    importance: Importance
    advice: list[str]
    figures: dict[str, str]  # as JSON, by their ids in the page


def write(results: Results, output: Path, on_progress: OnProgress = lambda _: None) -> None:
    if output.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"The report's name should end in .html, or in .csv for the trials table, unlike {output}.")
    page = _rendered(results, on_progress)

    def may_replace(path: Path) -> bool:
        return path.resolve() == results.folder.report.resolve() or _is_report(path)

    with writing(output, "a report", may_replace) as draft:
        draft.write_text(page, "utf-8")


def _is_report(path: Path) -> bool:
    with path.open("rb") as stream:
        return TITLE_MARK in stream.read(HEAD_BYTES)


def _rendered(results: Results, on_progress: OnProgress) -> str:
    manifest = results.folder.manifest
    table = tables.of_trials(results.trials)
    failed = table[table["state"] == "fail"]
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(bundled("dashboards") / "report"), autoescape=True)
    templates.globals |= {"cells": findings.cells, "caveats": findings.caveats, "wording": parts.wording}
    return templates.get_template("page.html.j2").render(
        manifest=manifest,
        states=table["state"].value_counts().to_dict(),
        failures={reason: list(rows["trial"]) for reason, rows in failed.groupby("reason", sort=False)},
        split=describe_split(manifest.reading, manifest.data.cut_roles, manifest.data.periods),
        outcome=_outcome(results, table, on_progress) if results.finalists else None,
        plotly=plotly.offline.get_plotlyjs(),
    )


def _outcome(results: Results, table: pd.DataFrame, on_progress: OnProgress) -> Outcome:
    config = results.best()
    evidence = findings.of_parts(results)
    found = diagnostics.examine(results, on_progress)
    return Outcome(
        answers=verdict.answers(results, config, evidence),
        config=config,
        winner=table.loc[results.winner.number],
        latency_ms=latency.milliseconds(config.networks, results.encoded_log.dataset().catalog),
        evidence=evidence,
        ablation=tables.of_ablation(results),
        seconds=table["seconds"].sum(),
        seconds_saved=_seconds_saved(table),
        examined_trial=results.best_single.number,
        importance=found.importance,
        advice=[*describe_coverage(config), *findings.refresh_advice(results.refresh_gains)],
        figures={name: figure.to_json() for name, figure in _figures(results, table, evidence, found).items()},
    )


def _figures(
    results: Results, table: pd.DataFrame, evidence: dict[str, PartSummary], found: Diagnostics
) -> dict[str, go.Figure]:
    winner = results.winner.number
    drawn = {
        "sets": figures.operation_sets(table, winner),
        "progress": figures.progress(table, winner),
        "curves": figures.curves(results.trials, winner),
        "latency": figures.against_latency(table, winner),
        "size": figures.against_size(table, winner),
        "roc": figures.roc(found),
        "calibration": figures.calibration(found),
    }
    if any(summary["comparisons"] for summary in evidence.values()):
        drawn["effects"] = figures.effects(evidence)
    if len(found.similarity):
        drawn["similarity"] = figures.similarity(found)
    for stage in found.picture["stage"].unique():
        drawn[stage] = figures.picture(found, stage)
    return drawn


def _seconds_saved(table: pd.DataFrame) -> float:
    """Had each pruned trial run for as many checks as the typical completed one."""
    pruned = table[table["state"] == "pruned"]
    usual_checks = table.loc[table["state"] == "complete", "checks"].median()
    checks_saved = (usual_checks - pruned["checks"]).clip(lower=0)
    return float((checks_saved * pruned["seconds"] / pruned["checks"]).sum())
