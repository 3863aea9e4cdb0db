"""A closer look at the best single trial, on validation rows. The winner itself may have been refitted on those."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from autoctr.data.dataset import ENCODERS, Dataset
from autoctr.data.read.table import OnProgress
from autoctr.metrics import Evaluator
from autoctr.reporting import importance
from autoctr.reporting.importance import Importance
from autoctr.serving.inputs import stack
from autoctr.serving.scorer import Scorer
from autoctr.study import trials
from autoctr.study.results import Results

MAX_ROWS = 200_000
MAX_FIELDS_PICTURED, MAX_VALUES_PICTURED = 8, 60


@dataclass(frozen=True)
class Diagnostics:
    roc: pd.DataFrame
    reliability: pd.DataFrame
    importance: Importance
    similarity: pd.DataFrame  # before and after the field-wise network, if there is one
    picture: pd.DataFrame


def examine(results: Results, on_progress: OnProgress = lambda _: None) -> Diagnostics:
    config = results.frozen([trials.member(results.best_single)])
    dataset = results.encoded_log.dataset()
    scorer = Scorer(config.networks, results.weights(config), config.calibration, dataset.catalog)
    rows = dataset.rows("valid")[:MAX_ROWS]
    evaluator = Evaluator.of(dataset.arrays, rows)
    logits = config.calibration(results.valid_logits[results.best_single.number][: len(rows)])
    order = logits.argsort(descending=True)
    steps = torch.linspace(0, len(rows) - 1, 200).long()
    rates = [
        np.r_[0, (mass[order].cumsum(0) / mass.sum())[steps]] for mass in (evaluator.negatives, evaluator.positives)
    ]
    weights, predicted, real = evaluator.reliability(logits)
    return Diagnostics(
        pd.DataFrame({"false": rates[0], "true": rates[1]}),
        pd.DataFrame({"predicted": predicted / weights, "real": real / weights}).dropna(),
        importance.measure(scorer, dataset, results.folder.data / ENCODERS, on_progress),
        *_embeddings(scorer, dataset),
    )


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
