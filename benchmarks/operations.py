"""Whether a search finds the operation that planted labels need, and nothing where they need none."""

import argparse
from pathlib import Path

import yaml

import autoctr
from autoctr.files import scratch_folder
from benchmarks import common, planted

FITTING = {"additive": None, "second_order": "bi_interaction", "third_order": "cin"}
BY_HAND = {  # the best that were found by trying designs on other seeds of each rule
    "additive": """
        architecture: {d_embedding: 8, embedding_norm: true, dnn: {width: 64, dropout: 0.2}, operations: {lr: {}}}
        recipe: {learning_rate: 0.004, embedding_l2: 600, value_dropout: 0.3, averaging: 4, patience: 12}
    """,
    "second_order": """
        architecture:
          {d_embedding: 4, embedding_norm: true, dnn: {depth: 1, width: 64, dropout: 0.5},
           operations: {lr: {}, bi_interaction: {}}}
        recipe:
          {learning_rate: 0.005, embedding_l2: 500, dense_l2: 100, value_dropout: 0.3, averaging: 4, patience: 12}
    """,
    "third_order": """
        architecture: {d_embedding: 8, dnn: {width: 64, dropout: 0.2}, operations: {cin: {}}}
        recipe: {learning_rate: 0.007, embedding_l2: 40, value_dropout: 0.3, averaging: 4, patience: 20}
    """,
}


def compare(rule, seed, n_rows, flags, study, scratch):
    planted.log(rule, n_rows, seed).to_csv(data := scratch / "rows.csv", index=False)
    (config := scratch / "by_hand.yaml").write_text(yaml.safe_dump(yaml.safe_load(BY_HAND[rule])))
    by_hand = autoctr.train(config, data, scratch / "model", quiet=True).config.scores["test"].auc
    found = common.autoctr("search", "--dataset", data, "--study", study, *flags)
    verdicts = {part: summary["verdict"] for part, summary in found["evidence"].items()}
    common.row(
        rule.replace("_", " "),
        seed,
        f"{by_hand:.4f}",
        f"{found['test_auc']:.4f}",
        found["operations"],
        f"{FITTING[rule]} {verdicts[FITTING[rule]]}" if FITTING[rule] else "",
        ", ".join(part for part, verdict in verdicts.items() if verdict == "helps") or "none",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `autoctr search`.")
    parser.add_argument("--rules", nargs="+", choices=list(planted.RULES), default=list(planted.RULES))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, help="an existing folder for the studies")
    arguments, flags = parser.parse_known_args()
    common.header("Labels", "Seed", "By hand", "Winner", "Its parts", "The fitting operation", "All that help")
    for seed in arguments.seeds:
        for rule in arguments.rules:
            with scratch_folder() as scratch:
                study = (arguments.keep or scratch) / f"{rule}-{seed}"
                assert not study.exists(), f"{study} would be extended"
                compare(rule, seed, arguments.rows, flags, study, scratch)
