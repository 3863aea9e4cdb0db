"""Trials in this process, with no Ray and no study."""

import math
import time

from autoctr.training.trainer import Diverged, Trainer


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
