"""Encoded rows and random designs, with no Ray and no study. The benchmarks use them too."""

import random

from optuna.distributions import CategoricalDistribution

from autoctr.data.dataset import Dataset, read_with_provenance
from autoctr.data.log import DataRequest
from autoctr.data.writing import WantedEncodings, encode
from autoctr.searching.space import Space


def encoded(rows, folder, n_combinations=4, **request):
    request = DataRequest(rows, **request)
    log, provenance = read_with_provenance(request, lambda _: None)
    encode(log, folder, request.seed, WantedEncodings(n_combinations, history=True), lambda _: None)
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
