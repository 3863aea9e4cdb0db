"""Training a network on from its weights, on later rows alone."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import safetensors.torch
import torch

from autoctr import devices
from autoctr.data.encode.channels import UNSEEN
from autoctr.data.encode.fields import Field, first_rows
from autoctr.serving.design import Design
from autoctr.training.feed import DeviceData
from autoctr.training.trainer import Trainer

TABLE = "embedding.table"
LEARNING_RATE_SHARE = 0.2  # of the design's own. More would trade what the old rows taught for the new ones' noise.


def grown(weights: bytes, old: Sequence[Field], new: Sequence[Field], new_ids: Mapping[str, np.ndarray]) -> bytes:
    """The weights for vocabularies that have been sorted again. An id that had no row starts as unseen ones are."""
    sources = [np.zeros(1, np.int64)]  # for each row of the new table, its row in the old one
    for before, after, start in zip(old, new, first_rows(old), strict=True):
        own = np.arange(before.n_rows)
        if before.n_rows and before.channel in new_ids:
            moved = new_ids[before.channel][: before.n_rows]
            has_row = (moved < after.n_rows) & (moved != UNSEEN)
            own = np.full(after.n_rows, UNSEEN)
            own[moved[has_row]] = np.flatnonzero(has_row)
        sources.append(start + own)
    tensors = safetensors.torch.load(weights)
    tensors[TABLE] = tensors[TABLE][torch.from_numpy(np.concatenate(sources))]
    return safetensors.torch.save(tensors)


def trained_on(design: Design, weights: bytes, data: DeviceData, seed: int) -> bytes:
    """One pass over the training rows, so that no row is met twice and nothing is learnt by heart."""
    # With no old rows to push back, L2 would wipe out every id that the new rows lack.
    recipe = design.recipe.replace(
        learning_rate=LEARNING_RATE_SHARE * design.recipe.learning_rate, embedding_l2=0, dense_l2=0, auxiliary_weight=0
    )
    n_rows = data.dataset.sizes["train"]
    n_batches = math.ceil(n_rows / recipe.rows_per_batch(n_rows))
    batch_size = n_rows // n_batches  # which leaves the fewest rows over
    design = design.replace(recipe=recipe.replace(batch_size=batch_size))
    with devices.own_generators(data.device):
        trainer = Trainer(design, data, seed, max_steps=n_rows // batch_size, weights=weights)
        while not trainer.done:
            trainer.advance()
        return trainer.result().weights
