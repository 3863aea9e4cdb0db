"""A study's findings, as the terminal, `--json`, the report and the dashboard all give them."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from autoctr.searching.space import searched_parts
from autoctr.serving.frozen import FrozenConfig
from autoctr.study import evidence, trials
from autoctr.study.evidence import Effect, PartSummary
from autoctr.study.linear_scores import LinearScores
from autoctr.study.refresh import Gain
from autoctr.study.results import Results

EVIDENCE_HEADER = ("Part", "Verdict", "Effect", "95% interval")


def summary(results: Results) -> dict[str, Any]:
    """The keys of `search --json`. A figure that doesn't exist yet is None."""
    manifest = results.folder.manifest
    config = results.best() if results.finalists else None
    valid = config.scores.get("valid") if config else None
    test = config.scores.get("test") if config else None
    gains = results.refresh_gains
    return {
        "best_trial": config and config.networks[0].trial,
        "operations": config and config.summary(),
        "networks": config and len(config.networks),
        "valid_auc": valid and valid.auc,
        "test_auc": test and test.auc,
        "test_auc_interval": test and test.interval,
        "test_caveat": test and test.caveat,
        "test_logloss": test and test.logloss,
        "test_gauc": test and test.gauc,
        "time": manifest.reading.time,
        "periods": {role: list(period) for role, period in (manifest.data.periods or {}).items()},
        "trials": count_trials(results),
        "training_seconds": _training_seconds(results),
        "evidence": of_parts(results),
        "logistic_regression": _of_regression(results.linear_scores),
        "covers": config and config.covers and config.covers.content(),
        "refresh_gains": {period: gain.content() | {"pays": gain.clearly_pays} for period, gain in gains.items()},
    }


def count_trials(results: Results) -> dict[str, int]:
    return {"complete": 0, "pruned": 0, "fail": 0} | Counter(trial.state.name.lower() for trial in results.trials)


def of_parts(results: Results) -> dict[str, PartSummary]:
    """Every part that the space may have or lack, with the largest effect first and the untested ones last."""
    weighed = evidence.weigh(results.trials, searched_parts(results.folder.manifest.space)).values()
    tested = [found for found in weighed if found.comparisons]
    untested = [found for found in weighed if not found.comparisons]
    tested.sort(key=lambda found: found.fairest.effect, reverse=True)
    return {found.part: found.summary() for found in (*tested, *untested)}


def cells(part: str, found: Effect) -> tuple[str, str, str, str]:
    """A row under EVIDENCE_HEADER."""
    if found["effect"] is None or found["interval"] is None:
        return part, found["verdict"], "", ""
    low, high = found["interval"]
    return part, found["verdict"], f"{found['effect']:+.4f}", f"{low:+.4f} to {high:+.4f}"


def parts_cut_short(summaries: Mapping[str, PartSummary]) -> list[str]:
    """Those that were not shown to help, in a comparison that had less time than it could use."""
    return [
        part
        for part, found in summaries.items()
        if found["verdict"] in ("hurts", "no difference") and found["comparisons"][0]["cut_short"]
    ]


def caveats(summaries: Mapping[str, PartSummary]) -> list[str]:
    sentences = []
    if any(found["verdict"] == "untested" for found in summaries.values()):
        sentences.append("An untested part had no finished pair within the budget and the limits.")
    if cut_short := parts_cut_short(summaries):
        sentences.append(f"Cut short for time, so a longer search may find more in them: {', '.join(cut_short)}.")
    return sentences


def what_it_earned(config: FrozenConfig, linear: LinearScores | None) -> list[str]:
    if linear is None or "test" not in config.scores:
        return []
    their_auc = linear.scores["test"].auc
    return [
        f"A logistic regression on {linear.rows:,} rows has a test AUC of {their_auc:.4f}. "
        f"The winner differs from that by {config.scores['test'].auc - their_auc:+.4f}."
    ]


def refresh_advice(gains: Mapping[str, Gain]) -> list[str]:
    paying = {period: gain for period, gain in gains.items() if gain.clearly_pays}
    if not paying:
        return []
    amounts = ", or ".join(f"{gain.effect:.3f} every {period}" for period, gain in paying.items())
    return [
        f"Updating the model would raise its AUC by about {amounts}. To plan for that, search again with "
        f"--refresh {next(iter(paying))} and another --study."
    ]


def _of_regression(linear: LinearScores | None) -> dict[str, float] | None:
    if linear is None:
        return None
    valid = linear.scores["valid"]
    test = linear.scores["test"]
    return {"valid_auc": valid.auc, "test_auc": test.auc, "test_logloss": test.logloss, "rows": linear.rows}


def _training_seconds(results: Results) -> float:
    """Summed over the workers."""
    in_trials = sum(trials.seconds(trial) for trial in results.trials)
    in_folds = sum(scores.seconds for scores in results.folder.final.fold_scores().values())
    in_refits = results.lineup.seconds if results.lineup else 0
    return in_trials + in_folds + in_refits
