"""The report: one HTML file that needs no network."""

from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import plotly.offline

from autoctr.data.read.table import OnProgress
from autoctr.errors import UserError
from autoctr.files import bundled
from autoctr.outputs import writing
from autoctr.reporting import diagnostics, figures, findings, tables
from autoctr.reporting.reading import describe_coverage, describe_split
from autoctr.serving import latency
from autoctr.study.results import Results


def write(results: Results, output: Path, on_progress: OnProgress = lambda _: None) -> None:
    if output.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"The report's name should end in .html, or in .csv for the trials table, unlike {output}.")
    table = tables.of_trials(results.trials)
    content: dict[str, Any] = {"manifest": results.folder.manifest, "states": table["state"].value_counts().to_dict()}
    manifest = results.folder.manifest
    content["split"] = describe_split(manifest.reading, manifest.data.cut_roles, manifest.data.periods)
    if results.finalists:
        content |= _findings(results, table, on_progress)
    drawn = {name: figure.to_json() for name, figure in content.pop("figures", {}).items()}
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(bundled("dashboards")), autoescape=True)
    page = templates.get_template("report.html.j2").render(content, figures=drawn, plotly=plotly.offline.get_plotlyjs())
    with writing(
        output, "a report", lambda path: path.resolve() == results.folder.report.resolve() or _is_report(path)
    ) as draft:
        draft.write_text(page, "utf-8")


def _is_report(path: Path) -> bool:
    with path.open("rb") as stream:
        return b"<title>autoctr: " in stream.read(1000)


def _findings(results: Results, table: pd.DataFrame, on_progress: OnProgress) -> dict[str, Any]:
    config, winner = results.best(), results.winner.number
    found, summaries = diagnostics.examine(results, on_progress), findings.of_parts(results)
    test = config.scores.get("test")
    drawn = {
        "sets": figures.operation_sets(table, winner),
        "progress": figures.progress(table, winner),
        "curves": figures.curves(results.trials, winner),
        "latency": figures.tradeoff(table, "latency_ms", "milliseconds for one raw row", winner),
        "size": figures.tradeoff(table, "parameters", "parameters", winner),
        "roc": figures.roc(found),
        "calibration": figures.calibration(found),
        "importance": figures.importance(found),
        **{stage: figures.picture(found, stage) for stage in found.picture["stage"].unique()},
    }
    if len(found.similarity):
        drawn["similarity"] = figures.similarity(found)
    if any(summary["comparisons"] for summary in summaries.values()):
        drawn["effects"] = figures.effects(summaries)
    return {
        "config": config,
        "network": config.networks[0],
        "winner": table.loc[winner],
        "networks": config.describe_networks(),
        "latency_ms": latency.milliseconds(config.networks, results.encoded_log.dataset().catalog),
        "importance": found.importance,
        "examined": results.best_single.number,
        "evidence": summaries,
        "cells": findings.cells,
        "caveats": findings.caveats(summaries),
        "earned": findings.what_it_earned(findings.of_baseline(results), test.auc if test else None),
        "coverage": [*describe_coverage(config), *findings.refresh_advice(findings.of_refreshing(results))],
        "plain_dnn": table.loc[table["operations"] == "dnn", "valid_auc"].max(),
        "seconds": table["seconds"].sum(),
        "seconds_saved": _seconds_saved(table),
        "ablation": tables.of_ablation(results).to_dict("records"),
        "figures": drawn,
    }


def _seconds_saved(table: pd.DataFrame) -> float:
    """Had each pruned trial run for as many checks as the typical completed one."""
    pruned, usual = table[table["state"] == "pruned"], table.loc[table["state"] == "complete", "checks"].median()
    return float((pruned["seconds"] / pruned["checks"] * (usual - pruned["checks"]).clip(lower=0)).sum())
