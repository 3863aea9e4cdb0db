"""A closer look at the best single trial, on validation rows. The winner itself may have been refitted on those."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from autoctr.data.dataset import ENCODERS, Dataset
from autoctr.data.encode.counters import Counters
from autoctr.data.encode.statistics import Statistic
from autoctr.data.encode.tables import Tables
from autoctr.serving.scorer import Scorer
from autoctr.study import trials
from autoctr.study.results import Results
from autoctr.training.feed import stack
from autoctr.training.metrics import N_ERRORS, Judge

MAX_ROWS = 20_000
SHUFFLED_CELLS = 200_000  # rows times columns: bounds the time that the importances take
MAX_FIELDS_PICTURED, MAX_VALUES_PICTURED = 8, 60


@dataclass(frozen=True)
class Diagnostics:
    roc: pd.DataFrame
    reliability: pd.DataFrame
    importance: pd.DataFrame
    similarity: pd.DataFrame  # before and after the field-wise network, if there is one
    picture: pd.DataFrame


def examine(results: Results) -> Diagnostics:
    config = results.frozen([trials.member(results.best_single)])
    dataset = results.folder.source.dataset()
    scorer = Scorer(config.networks, results.weights(config), config.calibration, dataset.catalog)
    rows = dataset.rows("valid")[: 10 * MAX_ROWS]
    judge = Judge.of(dataset.arrays, rows)
    logits = config.calibration(results.valid_logits[results.best_single.number][: len(rows)])
    order = logits.argsort(descending=True)
    steps = torch.linspace(0, len(rows) - 1, 200).long()
    rates = [np.r_[0, (mass[order].cumsum(0) / mass.sum())[steps]] for mass in (judge.negatives, judge.positives)]
    weights, predicted, real = judge.reliability(logits)
    return Diagnostics(
        pd.DataFrame({"false": rates[0], "true": rates[1]}),
        pd.DataFrame({"predicted": predicted / weights, "real": real / weights}).dropna(),
        _importance(scorer, dataset, results),
        *_embeddings(scorer, dataset),
    )


def _importance(scorer: Scorer, dataset: Dataset, results: Results) -> pd.DataFrame:
    """The AUC lost when one column is shuffled. Its statistics are looked up again, and its histories go with it."""
    catalog, tables = dataset.catalog.narrowed_to(scorer.columns), Tables()
    statistics = [statistic for statistic in catalog.statistics if isinstance(statistic, Statistic)]
    tables.read(results.folder.data / ENCODERS, [statistic.key for statistic in statistics])
    counters = Counters.of(statistics, tables)
    rows = dataset.rows("valid")[: min(max(SHUFFLED_CELLS // len(catalog.column_names), 2000), MAX_ROWS)]
    arrays = {name: np.array(array[rows.start : rows.stop]) for name, array in dataset.arrays.items()}
    judge, shuffle = Judge.of(arrays, range(len(rows))), np.random.default_rng(0).permutation(len(rows))
    intact = scorer.logits(arrays, range(len(rows)))
    found = []
    for column in catalog.column_names:
        reading = [s for s in catalog.statistics if any(part.column == column for part in s.parts)]
        keys = {encoder.key for encoder in catalog.columns if encoder.column == column} | {s.key for s in reading}
        changed = arrays | {name: a[shuffle] for name, a in arrays.items() if name.partition(".")[0] in keys}
        for own in counters:
            changed |= own.encode(changed)
        logits = scorer.logits(changed, range(len(rows)))
        margin = N_ERRORS * judge.paired_auc_error(intact, logits)
        found.append((column, judge.auc(intact) - judge.auc(logits), margin))
    return pd.DataFrame(found, columns=["column", "loss", "margin"]).sort_values("loss", ascending=False)


def _embeddings(scorer: Scorer, dataset: Dataset) -> tuple[pd.DataFrame, pd.DataFrame]:
    """NON's study: how alike the values of one field are, before and after the field-wise network."""
    network, rows = scorer.networks[0], dataset.rows("valid")[:2000]
    ids, numbers = scorer.inputs(stack(dataset.arrays, scorer.columns, slice(rows.start, rows.stop)))
    stages = {"before": network.embed(network.embedding.look_up(ids), ids, numbers)["fields"]}
    if network.fieldwise:
        stages["after"] = network.fieldwise(stages["before"])
    similarity, picture = [], []
    distinct = [np.unique(column, axis=0, return_index=True)[1] for column in stages["before"].transpose(0, 1).numpy()]
    chosen = [i for i in np.argsort([-len(d) for d in distinct], kind="stable") if len(distinct[i]) > 1]
    chosen = sorted(chosen, key=lambda i: len(scorer.fields[0][i].columns))[:MAX_FIELDS_PICTURED]
    for stage, fields in stages.items() if chosen else ():
        vectors = [fields[np.sort(distinct[i])[:MAX_VALUES_PICTURED], i] for i in chosen]
        names = [scorer.fields[0][i].name for i in chosen]
        similarity += [(name, stage, _mean_cosine(own)) for name, own in zip(names, vectors)]
        owners = [name for name, own in zip(names, vectors) for _ in own]
        picture += [(name, stage, *point) for name, point in zip(owners, _plane(torch.cat(vectors)).tolist())]
    return (
        pd.DataFrame(similarity, columns=["field", "stage", "cosine"]),
        pd.DataFrame(picture, columns=["field", "stage", "x", "y"]),
    )


def _mean_cosine(vectors: Tensor) -> float:
    units, n = torch.nn.functional.normalize(vectors), len(vectors)
    return float((units.sum(0).square().sum() - units.square().sum()) / (n * (n - 1)))


def _plane(vectors: Tensor) -> Tensor:
    """The first two principal components of the directions."""
    units = torch.nn.functional.pad(torch.nn.functional.normalize(vectors), (0, 1))
    centred = units - units.mean(0)
    return centred @ torch.linalg.svd(centred, full_matrices=False).Vh[:2].T
