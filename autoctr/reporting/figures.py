"""The plotly figures, in colours that show on a light page and a dark one.

Plotly reads tags in its text, so every name from the data is escaped.
"""

import textwrap
from collections.abc import Sequence
from html import escape
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from optuna.trial import FrozenTrial

from autoctr.reporting.diagnostics import Diagnostics
from autoctr.study import trials
from autoctr.study.evidence import PartSummary

BLUE, RED, GREEN, GREY = "#3b82f6", "#ef4444", "#10a371", "#8b929e"
GRID = "rgba(139, 146, 158, 0.25)"
CLEAR = "rgba(0, 0, 0, 0)"
PALETTE = [BLUE, RED, GREEN, "#d97706", "#8b5cf6", "#0891b2", "#ec4899", "#65a30d"]
STATE_COLOURS = {"pruned": GREY, "complete": BLUE, "running": GREEN, "winner": RED}  # the last is drawn on top
VERDICT_COLOURS = {"helps": GREEN, "no difference": GREY, "hurts": RED}
AUC = "validation AUC"

MAX_SETS = 8
# On a phone, these leave over half of the width to the plot.
LINE_CHARACTERS = 20
MAX_NAME_CHARACTERS = 40
HEIGHT, AXES_HEIGHT, LINE_HEIGHT, ROW_GAP = 380, 130, 17, 10  # pixels

# An axis of AUCs leaves out the trials that are over MAX_LAG times as far behind as the one at USUAL_QUANTILE.
MIN_POINTS_TO_CROP = 10
USUAL_QUANTILE = 0.3
MAX_LAG = 3
AXIS_PADDING = 0.08  # of the range
LONE_PADDING = 0.01  # around a single AUC


def operation_sets(table: pd.DataFrame, winner: int) -> go.Figure:
    best = table.groupby("operations")["valid_auc"].agg(["max", "size"]).dropna().nlargest(MAX_SETS, "max")
    shown = table.assign(row=best.index.get_indexer(table["operations"])).query("row >= 0")
    labels = [f"{name} ({size})" for name, size in best["size"].items()]
    figure = _with_rows(_points(shown, "valid_auc", "row", winner), labels, AUC)
    return figure.update_xaxes(range=_without_stragglers(shown["valid_auc"]))


def effects(evidence: dict[str, PartSummary]) -> go.Figure:
    rows = pd.DataFrame(evidence.values())
    dots = [
        go.Scatter(
            x=own["effect"],
            y=own.index,
            name=verdict,
            mode="markers",
            marker={"size": 9, "color": colour},
            error_x={"array": own["interval"].str[1] - own["effect"], "width": 0},
            hoverinfo="x",
        )
        for verdict, colour in VERDICT_COLOURS.items()
        if len(own := rows[rows["verdict"] == verdict])
    ]
    labels = [part if summary["comparisons"] else f"{part} (untested)" for part, summary in evidence.items()]
    figure = _with_rows(dots, labels, "change in validation AUC").update_layout(showlegend=True)
    return figure.update_xaxes(zerolinecolor=GREY, zerolinewidth=2, rangemode="tozero")


def progress(table: pd.DataFrame, winner: int) -> go.Figure:
    ended = table.dropna(subset=["finished_at", "valid_auc"]).sort_values("finished_at")
    ended = ended.assign(minutes=ended["finished_at"] / 60)
    best = _line(ended["minutes"], ended["valid_auc"].cummax(), "best so far", shape="hv", color=GREY)
    figure = _figure([best, *_points(ended, "minutes", "valid_auc", winner)], "minutes", AUC)
    return figure.update_yaxes(range=_without_stragglers(ended["valid_auc"]))


def curves(known: Sequence[FrozenTrial], winner: int) -> go.Figure:
    """One trace for each state, broken by gaps: a thousand traces would be slow to draw."""
    traces = []
    for state, colour in STATE_COLOURS.items():
        own = [trials.curve(trial) for trial in known if _state(trial, winner) == state]
        if not own:
            continue
        checks = [check for curve in own for check in (*range(1, len(curve) + 1), None)]
        aucs = [auc for curve in own for auc in (*curve, None)]
        traces.append(_line(checks, aucs, state, color=colour, width=3 if state == "winner" else 0.8))
        if state == "pruned":
            traces.append(_crosses_at_ends(own))
    all_aucs = pd.Series([auc for trial in known for auc in trials.curve(trial)], dtype=float)
    return _figure(traces, "checks", AUC).update_yaxes(range=_without_stragglers(all_aucs))


def against_latency(table: pd.DataFrame, winner: int) -> go.Figure:
    return _tradeoff(table, "latency_ms", "milliseconds for one raw row", winner)


def against_size(table: pd.DataFrame, winner: int) -> go.Figure:
    figure = _tradeoff(table, "parameters", "parameters", winner)
    return figure.update_xaxes(type="log", dtick="D2", tickformat="~s")


def roc(found: Diagnostics) -> go.Figure:
    line = _line(found.roc["false"], found.roc["true"], "model")
    return _against_diagonal(line, 1, "false positive rate", "true positive rate")


def calibration(found: Diagnostics) -> go.Figure:
    bins = found.reliability
    line = _line(bins["predicted"], bins["real"], "model").update(mode="lines+markers")
    return _against_diagonal(line, bins.max().max(), "predicted rate", "real rate")


def similarity(found: Diagnostics) -> go.Figure:
    """Every stage has the same fields, in the same order."""
    stages = dict(list(found.similarity.groupby("stage", sort=False)))
    bars = [go.Bar(x=rows["cosine"], name=stage, orientation="h") for stage, rows in stages.items()]
    return _with_rows(bars, list(map(_shortened, stages["before"]["field"])), "mean cosine similarity")


def picture(found: Diagnostics, stage: str) -> go.Figure:
    fields = found.picture[found.picture["stage"] == stage].groupby("field", sort=False)
    dots = [
        go.Scatter(x=rows["x"], y=rows["y"], mode="markers", name=_wrapped(_shortened(str(name))))
        for name, rows in fields
    ]
    figure = _figure(dots, None, None, HEIGHT + AXES_HEIGHT // 2)
    return figure.update_xaxes(showticklabels=False).update_yaxes(showticklabels=False)


def _tradeoff(table: pd.DataFrame, cost: str, title: str, winner: int) -> go.Figure:
    done = table[table["state"] == "complete"].sort_values([cost, "valid_auc"], ascending=[True, False])
    front = done[done["valid_auc"] >= done["valid_auc"].cummax()]
    line = _line(front[cost], front["valid_auc"], "best for the cost", shape="hv", color=GREY, width=1)
    figure = _figure([line, *_points(done, cost, "valid_auc", winner)], title, AUC)
    return figure.update_yaxes(range=_without_stragglers(done["valid_auc"]))


def _figure(traces: Sequence[Any], x_title: str | None, y_title: str | None, height: int = HEIGHT) -> go.Figure:
    axis = {"gridcolor": GRID, "zerolinecolor": GRID, "automargin": True, "exponentformat": "none"}
    layout = {
        "template": "none",
        "height": height,
        "colorway": PALETTE,
        "paper_bgcolor": CLEAR,
        "plot_bgcolor": CLEAR,
        "font": {"family": "system-ui, sans-serif", "size": 13},
        "margin": {"l": 10, "r": 20, "t": 30, "b": 10},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "xaxis": axis | {"title": {"text": x_title, "standoff": 10}},
        "yaxis": axis | {"title": {"text": y_title, "standoff": 10}, "ticksuffix": " "},
    }
    return go.Figure(list(traces), layout)


def _with_rows(traces: Sequence[Any], labels: Sequence[str], x_title: str) -> go.Figure:
    """The traces' y is a row's place, from the top. So two rows with one label stay apart, and none loses its label."""
    wrapped = [_wrapped(label) for label in labels]
    n_lines = max(label.count("<br>") + 1 for label in wrapped)
    figure = _figure(traces, x_title, None, AXES_HEIGHT + len(labels) * (n_lines * LINE_HEIGHT + ROW_GAP))
    places = list(range(len(labels)))
    return figure.update_yaxes(tickvals=places, ticktext=wrapped, range=[len(labels) - 0.5, -0.5], zeroline=False)


def _points(table: pd.DataFrame, x: str, y: str, winner: int) -> list[go.Scatter]:
    states = table["state"].mask(table["trial"] == winner, "winner")
    return [
        go.Scatter(
            x=rows[x],
            y=rows[y],
            name=state,
            mode="markers",
            marker={"color": colour, "size": 13 if state == "winner" else 7, "opacity": 0.8},
            hovertext=[f"trial {number}: {name}" for number, name in zip(rows["trial"], rows["operations"])],
        )
        for state, colour in STATE_COLOURS.items()
        if len(rows := table[states == state])
    ]


def _line(x: Any, y: Any, name: str, **style: Any) -> go.Scatter:
    return go.Scatter(x=x, y=y, name=name, mode="lines", line=style)


def _crosses_at_ends(own: Sequence[Sequence[float]]) -> go.Scatter:
    marker = {"symbol": "x-thin", "size": 7, "line": {"width": 1.5, "color": GREY}}
    last_aucs = [curve[-1] for curve in own]
    return go.Scatter(x=list(map(len, own)), y=last_aucs, mode="markers", marker=marker, name="pruned here")


def _against_diagonal(line: go.Scatter, end: float, x_title: str, y_title: str) -> go.Figure:
    diagonal = _line([0, end], [0, end], "", color=GREY, dash="dot", width=1)
    return _figure([line, diagonal], x_title, y_title).update_layout(showlegend=False)


def _state(trial: FrozenTrial, winner: int) -> str:
    return "winner" if trial.number == winner else trial.state.name.lower()


def _without_stragglers(aucs: pd.Series) -> list[float]:
    """An axis range. The stragglers would squash the differences that matter."""
    high = aucs.max()
    if len(aucs) >= MIN_POINTS_TO_CROP:
        aucs = aucs[high - aucs <= MAX_LAG * (high - aucs.quantile(USUAL_QUANTILE))]
    padding = AXIS_PADDING * (high - aucs.min()) or LONE_PADDING
    return [aucs.min() - padding, high + padding]


def _shortened(name: str) -> str:
    """In the middle, as names that start alike mostly differ at the end."""
    if len(name) <= MAX_NAME_CHARACTERS:
        return name
    half = MAX_NAME_CHARACTERS // 2
    return f"{name[: half - 1]}…{name[-half:]}"


def _wrapped(label: str) -> str:
    return "<br>".join(escape(line, quote=False) for line in textwrap.wrap(label, LINE_CHARACTERS))
