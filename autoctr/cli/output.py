"""What the commands print. Results go to standard output; progress and errors go to standard error."""

import errno
import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from autoctr.text import printable

if TYPE_CHECKING:
    from autoctr.api.study import Study
    from autoctr.data.inspection import Inspection
    from autoctr.reporting.console import Display
    from autoctr.serving.evaluation import Evaluation
    from autoctr.serving.frozen import FrozenConfig
    from autoctr.training.update import Update

MAX_COLUMN_WIDTH = 40  # a longer cell pushes its own row along, and no other
STATE_NAMES = {"fail": "failed"}


def warning(message: str) -> None:
    print(printable(f"Warning: {message}"), file=sys.stderr)


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line), flush=True)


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
    if as_json:
        print(json.dumps(study.summary() | {"interrupted": not finished}))
        return
    _findings(study.path, finished)
    if not finished:
        say("", "Interrupted. Run the same command to resume.")
        return
    path = shlex.quote(str(study.path))
    _report(study)
    say(
        "",
        "Next:",
        f"  autoctr dashboard {path}",
        f"  autoctr export {path} -o model",
        f"  autoctr ablate {path}",
        "  To search on, run the same command with a larger --trials or another --time-budget.",
    )


def model(config: "FrozenConfig", folder: Path, as_json: bool) -> None:
    if as_json:
        content: dict[str, object] = {"model": str(folder)}
        for role, scores in config.scores.items():
            content |= {f"{role}_auc": scores.auc, f"{role}_logloss": scores.logloss}
        content |= {"time": config.reading.time, "periods": config.data.periods or {}}
        print(json.dumps(content | {"covers": config.covers and config.covers.content()}))
        return
    say(f"Wrote {folder}: {config.summary()}")
    _scores(config)
    say("", "Next:", f"  autoctr predict {shlex.quote(str(folder))} --dataset PATH -o scores.csv")


def evaluation(result: "Evaluation", as_json: bool) -> None:
    from autoctr.reporting import judging

    if as_json:
        print(json.dumps(judging.summary(result)))
    else:
        say(*judging.describe(result))


def update(result: "Update", folder: Path, as_json: bool) -> None:
    before = result.before
    covers = result.config.covers
    assert covers
    if as_json:
        done = {"rows": result.rows, "new_ids": result.n_new_ids, "trained": result.has_new_weights}
        content = {"model": str(folder), "before": before and before.content(), "covers": covers.content()}
        print(json.dumps(content | done))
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
        print(json.dumps(result.summary()))
        return
    say(*describe_rows(result), "")
    say(*_aligned([(name, spec.kind, spec.reason) for name, spec in result.reading.columns.items()]))
    for name, how in result.leaks.items():
        say("", f"Column {name!r} gives the label away: {how}. A search needs --ignore or --keep for it.")
    if schema_file:
        say("", f"Wrote {schema_file}. Edit it, and pass it as --schema.")


def ablation(study: "Study", as_json: bool) -> None:
    table = study.ablation
    if as_json:
        print(json.dumps({"ablation": table.to_dict("records")}))
        return
    whole, *removals = table.itertuples()
    rows = [("Removed", "Validation AUC", "Change (95% interval)"), (whole.removed, f"{whole.auc:.4f}", "")]
    rows += [(row.removed, f"{row.auc:.4f}", f"{row.change:+.4f} ± {row.margin:.4f}") for row in removals]
    say(*_aligned(rows))
    if not removals:
        say("The winner is a plain DNN, with no part to remove. --columns removes each column in turn.")
    say("")
    _report(study)


def _findings(study: Path, finished: bool) -> None:
    from autoctr.reporting import findings
    from autoctr.study.folder import StudyFolder
    from autoctr.study.results import Results

    results = Results(StudyFolder(study))
    by_state = findings.count_trials(results)
    counts = [f"{n_trials} {STATE_NAMES.get(state, state)}" for state, n_trials in by_state.items() if n_trials]
    say("", f"Trials: {', '.join(counts) or 'none yet'}")
    if evidence := findings.of_parts(results):
        rows = [findings.EVIDENCE_HEADER, *(findings.cells(part, found) for part, found in evidence.items())]
        say("", "Validation AUC with each part, against the same design without it:")
        say(*(f"  {line}" for line in _aligned(rows)), *findings.caveats(evidence), "")
    if results.finalists:
        config = results.best()
        say(f"{'Winner' if finished else 'Best so far'}: {config.summary()}")
        _scores(config)
        say(*findings.what_it_earned(config, results.linear_scores), *findings.refresh_advice(results.refresh_gains))


def _report(study: "Study") -> None:
    """If it is missing, a warning has said why."""
    if (report := study.path / "report.html").exists():
        say(f"Report: {report}")


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [min(max(map(len, column)), MAX_COLUMN_WIDTH) for column in zip(*rows)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows]


def _scores(config: "FrozenConfig") -> None:
    from autoctr.reporting.reading import ROLE_NAMES, describe_coverage, describe_split

    say(f"  {config.describe_networks()}")
    say(*(f"  {ROLE_NAMES[role].capitalize():10}  {scores.describe()}" for role, scores in config.scores.items()))
    say(describe_split(config.reading, config.data.cut_roles, config.data.periods), *describe_coverage(config))
