"""What the commands print. Results go to standard output; progress and errors go to standard error."""

import errno
import json
import logging
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from autoctr.text import printable

if TYPE_CHECKING:
    from autoctr.api.study import Study
    from autoctr.data.inspection import Inspection
    from autoctr.reporting.console import Display
    from autoctr.reporting.findings import Summaries
    from autoctr.serving.evaluation import Evaluation
    from autoctr.serving.frozen import FrozenConfig
    from autoctr.training.update import Update

ROLES = {"valid": "Validation", "test": "Test"}


class Warnings(logging.Handler):
    """Prints autoctr's own warnings, each once, and no library's."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        topic = f"{record.msg} {record.args[0] if isinstance(record.args, tuple) and record.args else ''}"
        if record.name.startswith("autoctr") and topic not in self._seen:
            self._seen.add(topic)
            print(printable(f"Warning: {record.getMessage()}"), file=sys.stderr)


def say(*lines: str) -> None:
    print("\n".join(map(printable, lines)), flush=True)


def wrote(line: str, file: Path) -> None:
    """The news must not end up among the rows."""
    from autoctr.outputs import is_standard_output

    print(printable(line), file=sys.stderr if is_standard_output(file) else sys.stdout)


def error(problem: Exception) -> None:
    mend = " Free some space and run the same command again." if getattr(problem, "errno", 0) == errno.ENOSPC else ""
    print(printable(f"Error: {' '.join(str(problem).splitlines())}{mend}"), file=sys.stderr)


def display() -> "Display":
    from autoctr.reporting.console import Display

    return Display(quiet=False)


def search(study: "Study", finished: bool, as_json: bool) -> None:
    from autoctr.reporting import findings

    summary, path = study.summary(), shlex.quote(str(study.path))
    if as_json:
        return print(json.dumps(summary | {"interrupted": not finished}))
    counts = ", ".join(f"{n} {'failed' if state == 'fail' else state}" for state, n in summary["trials"].items() if n)
    say("", f"Trials: {counts or 'none yet'}")
    _evidence(summary["evidence"])
    if summary["best_trial"] is not None:
        say(f"{'Winner' if finished else 'Best so far'}: trial {summary['best_trial']}, {summary['operations']}")
        _scores(study.winner)
        for line in findings.what_it_earned(summary["logistic_regression"], summary["test_auc"]):
            say(line)
        for line in findings.refresh_advice(summary["refresh_gains"]):
            say(line)
    if not finished:
        return say("", "Interrupted. Run the same command to resume.")
    return say(
        f"Report: {study.path / 'report.html'}",
        "",
        "Next:",
        f"  autoctr dashboard {path}",
        f"  autoctr export {path} -o model",
        f"  autoctr ablate {path}",
        "  To search on, run the same command with a larger --trials or another --time-budget.",
    )


def model(config: "FrozenConfig", folder: Path, as_json: bool) -> None:
    if as_json:
        figures = {
            f"{role}_{name}": getattr(s, name) for role, s in config.scores.items() for name in ("auc", "logloss")
        }
        split: dict[str, object] = {"time": config.reading.time, "periods": config.data.periods or {}}
        split["covers"] = config.covers and config.covers.content()
        return print(json.dumps({"model": str(folder)} | figures | split))
    say(f"Wrote {folder}: {config.summary()}")
    _scores(config)
    return say("", "Next:", f"  autoctr predict {shlex.quote(str(folder))} --dataset PATH -o scores.csv")


def evaluation(result: "Evaluation", as_json: bool) -> None:
    from autoctr.reporting import judging

    if as_json:
        print(json.dumps(judging.summary(result)))
    else:
        say(*judging.describe(result))


def update(result: "Update", folder: Path, as_json: bool) -> None:
    before, covers = result.before, result.config.covers
    assert covers
    if as_json:
        done = {"rows": result.rows, "new_ids": result.n_new_ids, "trained": result.has_new_weights}
        print(
            json.dumps({"model": str(folder), "before": before and before.content(), "covers": covers.content()} | done)
        )
        return
    if before:
        say(f"The old model on the {result.rows:,} new rows: {before.describe()}")
        say(f"Calibration: {before.calibration_ratio:.3f} predicted clicks for each real one")
    else:
        say(f"The {result.rows:,} new rows have only one class, so they can't judge the old model.")
    training = "trained on" if result.has_new_weights else "kept its weights, as training on did not show a gain"
    say(f"Wrote {folder}. It has counted the rows, met {result.n_new_ids:,} new ids and {training}.")
    say(f"It covers {covers.rows:,} rows from {covers.first} to {covers.last}.")


def inspection(result: "Inspection", schema_file: Path | None, as_json: bool) -> None:
    from autoctr.reporting.reading import describe_rows

    if as_json:
        return print(json.dumps(result.summary()))
    width = min(max(map(len, result.reading.columns)), 40)
    say(*describe_rows(result), "")
    say(*(f"{name:{width}}  {spec.kind:11}  {spec.reason}" for name, spec in result.reading.columns.items()))
    for name, how in result.leaks.items():
        say("", f"Column {name!r} gives the label away: {how}. A search needs --ignore or --keep for it.")
    return say("", f"Wrote {schema_file}. Edit it, and pass it as --schema.") if schema_file else None


def ablation(study: "Study", as_json: bool) -> None:
    table = study.ablation
    if as_json:
        return print(json.dumps({"ablation": table.to_dict("records")}))
    width = max(map(len, table["removed"]))
    say(f"{'Removed':{width}}  Validation AUC  Change (95% interval)")
    for row in table.itertuples():
        change = f"{row.change:+.4f} ± {row.margin:.4f}" if row.Index else ""
        say(f"{row.removed:{width}}  {row.auc:<14.4f}  {change}")
    if len(table) == 1:
        say("The winner is a plain DNN, with no part to remove. --columns removes each column in turn.")
    return say("", f"Report: {study.path / 'report.html'}")


def _evidence(summaries: "Summaries") -> None:
    from autoctr.reporting import findings

    if not summaries:
        return
    rows = [("Part", "Verdict", "Effect", "95% interval"), *map(findings.cells, summaries, summaries.values())]
    width = max(len(part) for part, *_ in rows)
    say("", "Validation AUC with each part, against the same design without it:")
    say(
        *(
            f"  {part:{width}}  {verdict:13}  {effect:7}  {interval}".rstrip()
            for part, verdict, effect, interval in rows
        )
    )
    say(*findings.caveats(summaries), "")


def _scores(config: "FrozenConfig") -> None:
    from autoctr.reporting.reading import describe_coverage, describe_split

    say(f"  {config.describe_networks()}")
    say(*(f"  {ROLES[role]:10}  {scores.describe()}" for role, scores in config.scores.items()))
    say(describe_split(config.reading, config.data.cut_roles, config.data.periods), *describe_coverage(config))
