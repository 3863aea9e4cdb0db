"""A closer look at the best single trial, on validation rows. The winner itself may have been refitted on those."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from autoctr.data.dataset import ENCODERS, Dataset
from autoctr.data.encode.fields import Field
from autoctr.data.read.table import OnProgress
from autoctr.metrics import Evaluator
from autoctr.reporting import importance
from autoctr.reporting.importance import Importance
from autoctr.serving.inputs import stack
from autoctr.serving.scorer import Scorer
from autoctr.study import trials
from autoctr.study.results import Results

MAX_ROWS = 200_000
N_ROC_POINTS = 200
PICTURED_ROWS = 2000  # in which the fields' values are looked for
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
    weights, predicted, real = evaluator.reliability(logits)
    similarity, picture = _embeddings(scorer, dataset)
    return Diagnostics(
        roc=_roc(evaluator, logits),
        reliability=pd.DataFrame({"predicted": predicted / weights, "real": real / weights}).dropna(),
        importance=importance.measure(scorer, dataset, results.folder.data / ENCODERS, on_progress),
        similarity=similarity,
        picture=picture,
    )


def _roc(evaluator: Evaluator, logits: Tensor) -> pd.DataFrame:
    order = logits.argsort(descending=True)
    points = torch.linspace(0, len(logits) - 1, N_ROC_POINTS).long()

    def share_found(mass: Tensor) -> np.ndarray:
        return np.r_[0, mass[order].cumsum(0)[points] / mass.sum()]

    return pd.DataFrame({"false": share_found(evaluator.negatives), "true": share_found(evaluator.positives)})


def _embeddings(scorer: Scorer, dataset: Dataset) -> tuple[pd.DataFrame, pd.DataFrame]:
    """NON's study: how alike the values of one field are, before and after the field-wise network."""
    (network,) = scorer.networks
    (fields,) = scorer.fields
    rows = dataset.rows("valid")[:PICTURED_ROWS]
    ids, numbers = scorer.inputs(stack(dataset.arrays, scorer.columns, slice(rows.start, rows.stop)))
    stages = {"before": network.embed(network.embedding.look_up(ids), ids, numbers)["fields"]}
    if network.fieldwise:
        stages["after"] = network.fieldwise(stages["before"])
    pictured = _pictured_rows(stages["before"], fields)

    similarity = []
    picture = []
    for stage, embedded in stages.items():
        vectors = [embedded[own_rows, place] for place, own_rows in pictured.items()]
        for place, own, points in zip(pictured, vectors, _in_one_plane(vectors)):
            similarity.append((fields[place].name, stage, _mean_cosine(own)))
            picture += [(fields[place].name, stage, x, y) for x, y in points.tolist()]
    return (
        pd.DataFrame(similarity, columns=["field", "stage", "cosine"]),
        pd.DataFrame(picture, columns=["field", "stage", "x", "y"]),
    )


def _pictured_rows(embedded: Tensor, fields: Sequence[Field]) -> dict[int, np.ndarray]:
    """By a field's place, a row for each of its values. Single columns go first, and then those with most values."""
    first_rows = [np.unique(own, axis=0, return_index=True)[1] for own in embedded.transpose(0, 1).numpy()]
    varied = [place for place, own in enumerate(first_rows) if len(own) > 1]
    varied.sort(key=lambda place: (len(fields[place].columns), -len(first_rows[place])))
    return {place: np.sort(first_rows[place])[:MAX_VALUES_PICTURED] for place in varied[:MAX_FIELDS_PICTURED]}


def _mean_cosine(vectors: Tensor) -> float:
    units = torch.nn.functional.normalize(vectors)
    n_pairs = len(vectors) * (len(vectors) - 1)
    return float((units.sum(0).square().sum() - units.square().sum()) / n_pairs)


def _in_one_plane(groups: Sequence[Tensor]) -> Sequence[Tensor]:
    """The first two principal components of the directions of all the groups' vectors."""
    if not groups:
        return []
    units = torch.nn.functional.normalize(torch.cat(list(groups)))
    units = torch.nn.functional.pad(units, (0, 1))  # an embedding may be only one wide
    centred = units - units.mean(0)
    points = centred @ torch.linalg.svd(centred, full_matrices=False).Vh[:2].T
    return points.split([len(own) for own in groups])
