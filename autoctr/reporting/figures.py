"""The report's plotly figures. Plotly reads tags in its text, so every name from the data is escaped."""

from collections.abc import Sequence
from html import escape
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from optuna.trial import FrozenTrial

from autoctr.reporting.diagnostics import Diagnostics
from autoctr.reporting.findings import Summaries
from autoctr.study import trials

COLOURS = {"complete": "#2563eb", "pruned": "#9ca3af", "running": "#059669", "winner": "#dc2626"}
VERDICT_COLOURS = {"helps": "#059669", "hurts": "#dc2626", "no difference": "#6b7280"}
PALETTE = ["#2563eb", "#dc2626", "#059669", "#d97706", "#7c3aed", "#0891b2", "#db2777", "#65a30d"]
AUC = "validation AUC"
MAX_SETS, MAX_COLUMNS = 12, 25


def operation_sets(table: pd.DataFrame, winner: int) -> go.Figure:
    best = table.groupby("operations")["valid_auc"].agg(["max", "size"]).dropna().nlargest(MAX_SETS, "max")
    labels = {name: f"{name} ({size})" for name, size in best["size"].items()}
    shown = table[table["operations"].isin(labels)].assign(label=lambda t: t["operations"].map(labels))
    figure = _figure(_points(shown, "valid_auc", "label", winner), AUC, None, 130 + 28 * len(labels))
    return figure.update_yaxes(categoryarray=list(labels.values())[::-1]).update_xaxes(range=_top(shown["valid_auc"]))


def effects(summaries: Summaries) -> go.Figure:
    labels = [f"{_label(part)}: {summary['verdict']}" for part, summary in summaries.items()]
    dots = [
        go.Scatter(
            x=[summary["effect"]],
            y=[label],
            mode="markers",
            marker={"size": 9, "color": VERDICT_COLOURS[summary["verdict"]]},
            error_x={"array": [summary["interval"][1] - summary["effect"]], "width": 0},
            hoverinfo="x",
        )
        for label, summary in zip(labels, summaries.values())
        if summary["comparisons"]
    ]
    figure = _figure(dots, "change in validation AUC, with 95% interval", None, 130 + 26 * len(labels))
    figure.update_yaxes(type="category", categoryarray=labels, range=[len(labels) - 0.5, -0.5], dtick=1)
    return figure.update_layout(showlegend=False).update_xaxes(
        zerolinecolor="#111", zerolinewidth=1, rangemode="tozero"
    )


def progress(table: pd.DataFrame, winner: int) -> go.Figure:
    ended = table.dropna(subset=["finished_at", "valid_auc"]).sort_values("finished_at")
    ended = ended.assign(minutes=ended["finished_at"] / 60)
    best = _line(ended["minutes"], ended["valid_auc"].cummax(), "best so far", shape="hv", color="#111")
    figure = _figure([best, *_points(ended, "minutes", "valid_auc", winner)], "minutes", AUC)
    return figure.update_yaxes(range=_top(ended["valid_auc"]))


def curves(known: Sequence[FrozenTrial], winner: int) -> go.Figure:
    """One trace for each state, broken by gaps: a thousand traces would be slow to draw."""
    lines = []
    for state in ("pruned", "complete", "running", "winner"):
        chosen = [trials.curve(t) for t in known if state == ("winner" if t.number == winner else t.state.name.lower())]
        x = [check for curve in chosen for check in (*range(1, len(curve) + 1), None)]
        y = [auc for curve in chosen for auc in (*curve, None)]
        if chosen:
            lines.append(_line(x, y, state, color=COLOURS[state], width=3 if state == "winner" else 0.8))
        if state == "pruned" and chosen:
            ends = {"x": [len(curve) for curve in chosen], "y": [curve[-1] for curve in chosen]}
            marker = {"symbol": "x-thin", "size": 7, "line": {"width": 1.2, "color": "#374151"}}
            lines.append(go.Scatter(**ends, mode="markers", marker=marker, name="pruned here"))
    aucs = pd.Series([auc for trial in known for auc in trials.curve(trial)], dtype=float)
    return _figure(lines, "checks", AUC).update_yaxes(range=_top(aucs))


def tradeoff(table: pd.DataFrame, cost: str, title: str, winner: int) -> go.Figure:
    done = table[table["state"] == "complete"].sort_values([cost, "valid_auc"], ascending=[True, False])
    front = done[done["valid_auc"] >= done["valid_auc"].cummax()]
    line = _line(front[cost], front["valid_auc"], "Pareto front", shape="hv", color="#111", width=1)
    figure = _figure([line, *_points(done, cost, "valid_auc", winner)], title, AUC)
    return figure.update_xaxes(
        type="log" if cost == "parameters" else "linear",
        dtick="D2" if cost == "parameters" else None,
        minorloglabels="complete",
    )


def roc(found: Diagnostics) -> go.Figure:
    return _against_diagonal(
        _line(found.roc["false"], found.roc["true"], "model"), 1, "false positive rate", "true positive rate"
    )


def calibration(found: Diagnostics) -> go.Figure:
    bins = found.reliability
    line = _line(bins["predicted"], bins["real"], "model").update(mode="lines+markers")
    return _against_diagonal(line, bins.max().max(), "predicted rate", "real rate")


def importance(found: Diagnostics) -> go.Figure:
    top = found.importance.table
    bars = go.Bar(x=top["loss"], y=list(range(len(top))), orientation="h", error_x={"array": top["margin"], "width": 0})
    figure = _figure([bars.update(hoverinfo="x")], "AUC lost when the column is shuffled", None, 130 + 24 * len(top))
    return figure.update_yaxes(autorange="reversed", tickvals=bars.y, ticktext=list(map(_label, top["column"])))


def similarity(found: Diagnostics) -> go.Figure:
    bars = [
        go.Bar(x=rows["cosine"], y=list(map(_label, rows["field"])), name=stage, orientation="h")
        for stage, rows in found.similarity.groupby("stage", sort=False)
    ]
    return _figure(bars, "mean cosine similarity within the field", None).update_yaxes(
        autorange="reversed", type="category"
    )


def picture(found: Diagnostics, stage: str) -> go.Figure:
    groups = found.picture[found.picture["stage"] == stage].groupby("field", sort=False)
    dots = [go.Scatter(x=rows["x"], y=rows["y"], mode="markers", name=_label(str(name))) for name, rows in groups]
    return _figure(dots, None, None).update_xaxes(showticklabels=False).update_yaxes(showticklabels=False)


def _figure(traces: list[Any], x_title: str | None, y_title: str | None, height: int = 380) -> go.Figure:
    axis = {"gridcolor": "#e5e7eb", "zerolinecolor": "#e5e7eb", "automargin": True, "exponentformat": "none"}
    layout = {
        "template": "none",
        "height": height,
        "colorway": PALETTE,
        "font": {"family": "system-ui, sans-serif", "size": 13},
        "margin": {"l": 10, "r": 20, "t": 30, "b": 10},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "xaxis": axis | {"title": {"text": x_title, "standoff": 10}},
        "yaxis": axis | {"title": {"text": y_title, "standoff": 10}, "ticksuffix": " "},
    }
    return go.Figure(traces, layout)


def _points(table: pd.DataFrame, x: str, y: str, winner: int) -> list[go.Scatter]:
    states = table["state"].mask(table["trial"] == winner, "winner")
    return [
        go.Scatter(
            x=rows[x],
            y=rows[y],
            name=state,
            mode="markers",
            marker={"color": COLOURS[state], "size": 13 if state == "winner" else 7, "opacity": 0.8},
            hovertext=[f"trial {number}: {name}" for number, name in zip(rows["trial"], rows["operations"])],
        )
        for state in ("pruned", "complete", "running", "winner")
        if len(rows := table[states == state])
    ]


def _line(x: Any, y: Any, name: str, **style: Any) -> go.Scatter:
    return go.Scatter(x=x, y=y, name=name, mode="lines", line=style)


def _against_diagonal(line: go.Scatter, end: float, x_title: str, y_title: str) -> go.Figure:
    diagonal = _line([0, end], [0, end], "", color=COLOURS["pruned"], dash="dot", width=1)
    return _figure([line, diagonal], x_title, y_title).update_layout(showlegend=False)


def _top(aucs: pd.Series) -> list[float] | None:
    """An axis range without the stragglers, which would squash the differences that matter."""
    high = aucs.max()
    low = aucs[aucs >= high - 3 * (high - aucs.quantile(0.3))].min() if len(aucs) >= 10 else aucs.min()
    return [low - 0.08 * (high - low), high + 0.08 * (high - low)] if high > low else None


def _label(name: str) -> str:
    return escape(name if len(name) <= 36 else f"{name[:35]}…", quote=False)
