"""Seeds that follow from the study's own, so that a resumed search draws what it would have drawn."""

from random import Random

N_SEEDS = 2**31  # every library takes one below this


def generator(*keys: object) -> Random:
    return Random(" ".join(map(str, keys)))


def derived(*keys: object) -> int:
    return generator(*keys).randrange(N_SEEDS)
