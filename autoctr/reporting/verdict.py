"""The answers that the report opens with."""

from dataclasses import dataclass

from autoctr.reporting import findings, parts
from autoctr.serving.frozen import FrozenConfig
from autoctr.study import leads
from autoctr.study.evidence import PartSummary, Verdict
from autoctr.study.leads import Lead, Leads
from autoctr.study.linear_scores import LinearScores
from autoctr.study.results import Results


@dataclass(frozen=True)
class Answer:
    question: str
    in_short: str
    reasons: str


def answers(results: Results, config: FrozenConfig, evidence: dict[str, PartSummary]) -> list[Answer]:
    found = leads.measure(results, config)
    return [
        what_won(config),
        against_plain_dnn(config, found),
        against_regression(config, found.over_regression, results.linear_scores),
        needed_operations(evidence),
    ]


def what_won(config: FrozenConfig) -> Answer:
    if config.parts:
        in_short = f"A DNN with {parts.names(config.parts)}."
    else:
        in_short = "A plain DNN." if len(config.networks) == 1 else "A blend of plain DNNs."
    test = config.scores.get("test")
    if test is None:
        scores = (
            f"Its validation AUC is {config.scores['valid'].auc:.4f}. The test rows are scored when the search ends."
        )
        return Answer("What leads so far?", in_short, f"{scores} {config.describe_networks()}")
    gauc = "" if test.gauc is None else f" Its mean AUC within each group (gAUC) is {test.gauc:.4f}."
    scores = (
        f"Its test AUC is {test.auc:.4f} ({test.describe_interval()}), and its log loss {test.logloss:.4f}, on "
        f"{test.rows:,} rows that had no part in choosing it.{gauc}"
    )
    return Answer("What won?", in_short, f"{scores} {config.describe_networks()}")


def against_plain_dnn(config: FrozenConfig, found: Leads) -> Answer:
    question = "Is it better than a plain DNN?"
    if found.plain_dnn is None or found.over_plain_dnn is None:
        return Answer(question, "Not known.", "No trial without an optional part has completed.")
    number = found.plain_dnn.number
    lead = found.over_plain_dnn
    trials_used = {member.trial for member in config.networks}
    if trials_used == {number}:
        return Answer(question, "No, it is one.", f"Trial {number} is the best design with no optional part.")

    reasons = f"Against the best one, trial {number}, {_describe(lead)}."
    is_ahead = lead.is_clear and lead.gain > 0
    if is_ahead and not config.parts and len(trials_used) > 1:
        return Answer(question, "Only by blending several of them.", reasons)
    if is_ahead and len(trials_used) > 1:
        reasons += " Some of that comes from blending several networks."
    return Answer(question, _in_short(lead), reasons)


def against_regression(config: FrozenConfig, lead: Lead | None, linear: LinearScores | None) -> Answer:
    question = "Is it better than a logistic regression?"
    test = config.scores.get("test")
    if lead is None or linear is None or test is None:
        return Answer(question, "Not known yet.", "They are compared when a search ends.")
    their_auc = linear.scores["test"].auc
    reasons = (
        f"Against a regression on the same columns, {_describe(lead)}. On the test rows the regression's AUC is "
        f"{their_auc:.4f}, and the winner's differs by {test.auc - their_auc:+.4f}."
    )
    if lead.is_clear and (lead.gain > 0) != (test.auc > their_auc):
        return Answer(question, "Not shown: the validation and test rows disagree.", reasons)
    return Answer(question, _in_short(lead), reasons)


def needed_operations(evidence: dict[str, PartSummary]) -> Answer:
    question = "Which operations does this data need?"
    if not evidence:
        return Answer(question, "Not asked.", "The search space leaves no part to choose.")

    def having(verdict: Verdict) -> list[str]:
        return [part for part, summary in evidence.items() if summary["verdict"] == verdict]

    sentences = []
    if helping := having("helps"):
        sentences.append(f"The largest gain in validation AUC is {evidence[helping[0]]['effect']:+.4f}.")
    if idle := having("no difference"):
        sentences.append(f"No difference could be seen with {parts.names(idle, 'or')}.")
    if harmful := having("hurts"):
        sentences.append(f"The AUC fell with {parts.names(harmful)}.")
    if findings.parts_cut_short(evidence):
        sentences.append("Some of those trials were cut short for time, so a longer search may find more.")
    if untested := having("untested"):
        sentences.append(f"Not tested: {parts.names(untested)}.")

    if helping:
        in_short = f"It gains from {parts.names(helping)}."
    else:
        in_short = "None was shown to help." if idle or harmful else "Not known."
    return Answer(question, in_short, " ".join(sentences))


def _in_short(lead: Lead) -> str:
    if not lead.is_known:
        return "Not known."
    if not lead.is_clear:
        return "Not clearly: the difference may be chance."
    return "Yes." if lead.gain > 0 else "No, it is worse."


def _describe(lead: Lead) -> str:
    difference = f"its validation AUC differs by {lead.gain:+.4f}"
    if not lead.is_known:
        return f"{difference}, with too little to go on for an interval"
    return f"{difference} (95% interval {lead.gain - lead.margin:+.4f} to {lead.gain + lead.margin:+.4f})"
