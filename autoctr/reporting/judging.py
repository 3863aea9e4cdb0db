"""What `evaluate` found, in words and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from autoctr import durations
from autoctr.serving.evaluation import Evaluation
from autoctr.serving.segments import Difference, Segment

MAX_NAME_WIDTH = 40


def summary(result: Evaluation) -> dict[str, Any]:
    content = result.scores.content() | {
        "auc_interval": result.scores.interval,
        "caveat": result.scores.caveat,
        "seen_in_training": result.seen,
        "refresh": result.refresh,
        "shifts": [asdict(shift) for shift in result.shifts],
        "novelty": [asdict(segment) for segment in result.novelty],
    }
    if result.held_out:
        content["held_out"] = result.held_out.content()
    if result.segments:
        content["segments"] = [asdict(segment) for segment in result.segments]
    if result.against:
        content["against"] = asdict(result.against)
    return content


def describe(result: Evaluation) -> list[str]:
    scores = result.scores
    lines = [
        f"{scores.rows:,} rows: {scores.describe()}, normalised entropy {scores.normalised_entropy:.4f}",
        f"Calibration: {scores.calibration_ratio:.3f} predicted clicks for each real one",
    ]
    if result.refresh:
        period = durations.describe(result.refresh)
        lines.append(
            f"The rows were replayed: the history was brought up to date every {period}, and the weights were not."
        )
    if result.seen:
        lines.append(
            "The model was trained or chosen on these rows, or on later ones, so the figures above flatter it."
        )
    if result.held_out:
        lines.append(f"On the {result.held_out.rows:,} test rows among them, held out: {result.held_out.describe()}")
    if against := result.against:
        lines += ["", f"Against {against.column!r}:", _describe_difference("AUC", against.auc, sign=1)]
        if against.logloss:
            lines.append(_describe_difference("Log loss", against.logloss, sign=-1))
    lines += _table("Rows with", result.novelty)
    return lines + _table("Segment", result.segments) if result.segments else lines


def _describe_difference(name: str, found: Difference, sign: int) -> str:
    """`sign` is that of a difference in the model's favour."""
    text = f"  {name}: theirs is {found.other:.4f}, and the model's differs by {found.difference:+.4f}"
    if found.interval is None:
        return f"{text}. There are too few cases for an interval."
    low, high = found.interval
    verdict = "That may be chance"
    if low > 0 or high < 0:
        verdict = "The model is better" if sign * found.difference > 0 else "The model is worse"
    return f"{text} (95% interval {low:+.4f} to {high:+.4f}). {verdict}."


def _table(title: str, segments: Sequence[Segment]) -> list[str]:
    names = [segment.name[:MAX_NAME_WIDTH] or "(empty)" for segment in segments]
    width = max(map(len, [title, *names]))
    lines = ["", f"{title:{width}}  {'Rows':>11}  {'AUC':>8}  Log loss  Norm. entropy  Predicted ÷ real"]
    for name, segment in zip(names, segments):
        figures = (segment.auc, segment.logloss, segment.normalised_entropy, segment.calibration_ratio)
        auc, logloss, entropy, ratio = ("-" if figure is None else f"{figure:.4f}" for figure in figures)
        lines.append(f"{name:{width}}  {segment.rows:>11,}  {auc:>8}  {logloss:>8}  {entropy:>13}  {ratio:>16}")
    return lines
