"""A study's evidence, as the terminal, `--json`, the report and the dashboard all give them."""

from typing import Any

from autoctr.searching.space import searched_parts
from autoctr.study import evidence
from autoctr.study.results import Results

Summaries = dict[str, dict[str, Any]]  # by part: see `Evidence.summary`


def of_parts(results: Results) -> Summaries:
    """Every part that the space may have or lack, with the largest effect first and the untested ones last."""
    found = evidence.weigh(results.trials, searched_parts(results.folder.manifest.space))
    tested = sorted((e for e in found.values() if e.comparisons), key=lambda e: e.fairest.effect, reverse=True)
    untested = [e for e in found.values() if not e.comparisons]
    return {e.part: e.summary() for e in (*tested, *untested)}


def caveats(summaries: Summaries) -> list[str]:
    sentences = []
    if any(summary["verdict"] == "untested" for summary in summaries.values()):
        sentences.append("An untested part had no finished pair within the budget and the limits.")
    not_shown_to_help = {part: s for part, s in summaries.items() if s["verdict"] in ("hurts", "no difference")}
    if cut_short := [part for part, summary in not_shown_to_help.items() if summary["comparisons"][0]["cut_short"]]:
        sentences.append(f"Cut short for time, so a longer search may find more in them: {', '.join(cut_short)}.")
    return sentences


def of_baseline(results: Results) -> dict[str, float] | None:
    if (baseline := results.baseline) is None:
        return None
    valid, test = baseline.scores["valid"], baseline.scores["test"]
    return {"valid_auc": valid.auc, "test_auc": test.auc, "test_logloss": test.logloss, "rows": baseline.rows}


def what_it_earned(baseline: dict[str, float] | None, test_auc: float | None) -> list[str]:
    if baseline is None or test_auc is None:
        return []
    return [
        f"A logistic regression on {baseline['rows']:,} rows has a test AUC of {baseline['test_auc']:.4f}. "
        f"The winner differs from that by {test_auc - baseline['test_auc']:+.4f}."
    ]


def of_refreshing(results: Results) -> Summaries:
    """By period, where the search was for a model that is never updated."""
    return {period: gain.content() | {"pays": gain.clearly_pays} for period, gain in results.refresh_gains.items()}


def refresh_advice(gains: Summaries) -> list[str]:
    paying = {period: gain for period, gain in gains.items() if gain["pays"]}
    if not paying:
        return []
    amounts = ", or ".join(f"{gain['effect']:.3f} every {period}" for period, gain in paying.items())
    return [
        f"Updating the model would raise its AUC by about {amounts}. To plan for that, search again with "
        f"--refresh {next(iter(paying))} and another --study."
    ]


def cells(part: str, summary: dict[str, Any]) -> tuple[str, str, str, str]:
    """A table's row: the part, the verdict, the effect and its interval."""
    if summary["effect"] is None:
        return part, summary["verdict"], "", ""
    return part, summary["verdict"], f"{summary['effect']:+.4f}", "{:+.4f} to {:+.4f}".format(*summary["interval"])


def training_seconds(results: Results) -> float:
    """Summed over the workers."""
    in_trials = sum(trial.user_attrs.get("seconds", 0) for trial in results.trials)
    in_folds = sum(scores.seconds for scores in results.folder.final.fold_scores().values())
    return in_trials + in_folds + (results.lineup.seconds if results.lineup else 0)
