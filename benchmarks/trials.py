"""Trials in this process, with no Ray and no study. The tests use them too."""

import math
import random
import time

from optuna.distributions import CategoricalDistribution

from autoctr.data.dataset import Dataset, read_with_provenance
from autoctr.data.log import DataRequest
from autoctr.data.writing import Wanted, encode
from autoctr.searching.space import Space
from autoctr.training.trainer import Diverged, Trainer


def encoded(rows, folder, n_combinations=4, **request):
    request = DataRequest(rows, **request)
    log, provenance = read_with_provenance(request, lambda _: None)
    encode(log, folder, request.seed, Wanted(n_combinations, history=True), lambda _: None)
    return Dataset.open(folder, provenance)


def random_design(seed, space="default"):
    rng = random.Random(seed)

    def choose(_, options):
        if isinstance(options, CategoricalDistribution):
            return rng.choice(options.choices)
        if options.log:
            return type(options.low)(options.low * (options.high / options.low) ** rng.random())
        return (rng.randint if isinstance(options.low, int) else rng.uniform)(options.low, options.high)

    return Space.load(space).design(choose)


def learning_curve(design, store, seed, max_seconds=math.inf):
    """Yields (seconds since the last check, validation AUC)."""
    last = time.monotonic()
    trainer, deadline = Trainer(design, store, seed), last + max_seconds
    while not trainer.done and last < deadline:
        try:
            if not trainer.advance(deadline):
                trainer.check()
        except Diverged:
            return
        yield time.monotonic() - last, trainer.curve[-1]
        last = time.monotonic()
