"""The training loop: steps, a moving average of the weights, checks on the validation rows, early stopping."""

import copy
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from types import EllipsisType

import safetensors.torch
import torch
from torch import Tensor

from autoctr import devices
from autoctr.data.encode.fields import make_fields
from autoctr.model.layers import BatchNorm
from autoctr.model.network import Network
from autoctr.serving.design import Design
from autoctr.training.feed import Batch, DeviceData, Feed
from autoctr.training.flat import FlatParameters
from autoctr.training.graph import Graphed
from autoctr.training.step import Step, dense_parameters
from autoctr.training.validation import compared_evaluator, compared_rows

AVERAGES_PER_CHECK = 6  # averaging sweeps the table, which is too slow for every step
MAX_HORIZON_SHARE = 1 / 2  # of the steps so far, so that the average soon forgets the first ones
MIN_PROGRESS = 1e-3  # of the gap to a perfect AUC
PATIENCE_SHARE = 1 / 4  # a trial waits for progress at least this share of its training so far, and of an epoch
# The rows that give the batch norms their statistics: a small share of those between two checks, within bounds.
NORM_ROWS_SHARE = 1 / 8
MIN_NORM_ROWS, MAX_NORM_ROWS = 1024, 8192
SEED_STRIDE = 1_000_003  # more than any trial's checks, so that each check of each seed draws afresh
BEST = "best."  # the prefix of the best check's tensors in a checkpoint


class Diverged(Exception):
    """The logits are no longer numbers."""


@dataclass(frozen=True)
class Trained:
    weights: bytes  # safetensors
    logits: Tensor  # of all validation rows
    n_steps: int  # to the best check


class Trainer:
    """The same design, seed, data, threads and machine give the same weights, with or without a pause or a resume.

    It stops early by the validation rows. Given `max_steps`, it takes exactly those, and needs no validation rows.
    Given `weights`, it starts from those and keeps their batch-norm statistics, which a few rows would only blur.
    """

    def __init__(
        self, design: Design, data: DeviceData, seed: int, max_steps: int | None = None, weights: bytes | None = None
    ) -> None:
        self.recipe = design.recipe
        self._seed = seed
        dataset = data.dataset
        n_rows = data.dataset.sizes["train"]
        self.feed = Feed(data, make_fields(dataset.catalog, design.encoding))
        self.batch_size = self.recipe.rows_per_batch(n_rows)
        self.steps_per_check = self.recipe.steps_per_check(n_rows)
        self._steps_per_epoch = n_rows // self.batch_size
        self._max_steps = max_steps or math.ceil(self.recipe.max_epochs * self._steps_per_epoch)
        self._stops_early = max_steps is None

        devices.seed(data.device, seed)
        network = Network(design.architecture, self.feed.fields).to(data.device)
        self._keeps_norms = weights is not None
        if weights is not None:
            network.load_state_dict(safetensors.torch.load(weights))
            for norm in _norms(network):
                norm.eval()
        self.averaged = copy.deepcopy(network).eval().requires_grad_(False)
        self._averages = [FlatParameters(dense_parameters(self.averaged)).values, self.averaged.embedding.table.data]
        self._step = Step(network, self.recipe, n_rows)
        if weights is None:
            self._step.start_at(data.click_rate)
        self._run_step = Graphed(self._step, self._step.state) if devices.replays_steps(data.device) else self._step

        if self._stops_early:
            self._check_rows = self.feed.read(compared_rows(dataset))
            self._evaluator = compared_evaluator(dataset, data.device)
        n_norm_rows = int(NORM_ROWS_SHARE * self.steps_per_check * self.batch_size)
        n_norm_rows = min(max(n_norm_rows, MIN_NORM_ROWS), MAX_NORM_ROWS)
        self._norm_rows = self.feed.read(dataset.rows("train")[:n_norm_rows])

        self.n_steps = 0
        self.seconds_per_check = 0.0
        self._step_seconds = 0.0
        self._n_steps_timed = 0
        self.curve: list[float] = []  # the validation AUC at each check
        self._best: dict[str, Tensor] = {}
        self._start_batches()

    @property
    def done(self) -> bool:
        return self.n_steps >= self._max_steps or self.has_converged

    @property
    def has_converged(self) -> bool:
        best = -math.inf
        last_progress = 0
        for check, auc in enumerate(self.curve, 1):
            if auc > best + MIN_PROGRESS * (1 - auc):
                best = auc
                last_progress = check
        checks_per_epoch = self._steps_per_epoch / self.steps_per_check
        patience = max(self.recipe.patience, PATIENCE_SHARE * last_progress, PATIENCE_SHARE * checks_per_epoch)
        return len(self.curve) - last_progress >= patience

    @property
    def seconds_per_step(self) -> float:
        return self._step_seconds / max(self._n_steps_timed, 1)

    def advance(self, pause_at: float = math.inf) -> bool:
        """Train to the next check, or until `pause_at` on `time.monotonic`. Returns whether the check was reached."""
        n_checks, n_steps_since = divmod(self.n_steps, self.steps_per_check)
        if not n_steps_since:
            devices.seed(self.feed.data.device, (self._seed * SEED_STRIDE + n_checks + 1) % 2**63)
        check_at = min((n_checks + 1) * self.steps_per_check, self._max_steps)
        while True:
            start = time.monotonic()
            self.step()
            if not self._n_steps_unaveraged:
                self.average(self._steps_per_average)
            self._step_seconds += time.monotonic() - start
            self._n_steps_timed += 1
            if self.n_steps == check_at:
                self.check()
                return True
            if time.monotonic() > pause_at:
                return False

    def check(self) -> None:
        """Bring the average up to date, and score it. Called between two checks, it ends the training."""
        if self._n_steps_unaveraged:
            self.average(self._n_steps_unaveraged)
        if self._stops_early:
            start = time.monotonic()
            self._keep_if_best()
            self.seconds_per_check = time.monotonic() - start

    def step(self) -> None:
        self._run_step(next(self._batches))
        self.n_steps += 1

    def result(self) -> Trained:
        """The weights of the best check or, given `max_steps`, the last. Training can't go on afterwards."""
        if self._stops_early:
            weights = dict(self._best)
            logits = weights.pop("logits")
            n_steps = int(weights.pop("n_steps"))
            self.averaged.load_state_dict(weights)
        else:
            self._renew_norms()
            self._refuse_divergence(self.score(self._norm_rows))
            weights = {name: tensor.clone() for name, tensor in self.averaged.state_dict().items()}
            logits = self._norm_rows.labels[:0]
            n_steps = self.n_steps
        rest = self.feed.data.dataset.rows("valid")[len(logits) :]
        more = [self.score(self.feed.read(block)) for block in self.feed.blocks(rest)]
        return Trained(safetensors.torch.save(weights), torch.cat([logits, *more]).cpu(), n_steps)

    def checkpoint(self) -> bytes:
        tensors = {str(i): tensor[stored] for i, (tensor, stored) in enumerate(self._state())}
        tensors |= {BEST + name: tensor for name, tensor in self._best.items()}
        progress = {"n_steps": torch.tensor(self.n_steps), "curve": torch.tensor(self.curve, dtype=torch.float64)}
        return safetensors.torch.save(tensors | progress)

    def restore(self, checkpoint: bytes) -> None:
        saved = safetensors.torch.load(checkpoint)
        device = self.feed.data.device
        for i, (tensor, stored) in enumerate(self._state()):
            tensor[stored] = saved[str(i)].to(device)
        self._best = {name.removeprefix(BEST): own.to(device) for name, own in saved.items() if name.startswith(BEST)}
        self.n_steps = int(saved["n_steps"])
        self.curve = saved["curve"].tolist()
        self._start_batches()

    def _state(self) -> Iterator[tuple[Tensor, Tensor | EllipsisType]]:
        """Each tensor of a checkpoint, and the part of it that is stored: all but a flat buffer's padding."""
        dense = self._step.dense
        padded = (dense.weights, dense.mean, dense.square, self._averages[0])
        for tensor in (*self._step.state, *self._averages):
            is_padded = any(tensor is other for other in padded)
            yield tensor, self._step.flat.is_used[: len(tensor)] if is_padded else ...

    def _start_batches(self) -> None:
        self._batches = self.feed.batches(self.batch_size, self.recipe.value_dropout, self._seed, self.n_steps)

    def average(self, n_new_steps: int) -> None:
        """Move the averaged weights towards the present ones."""
        horizon = min(self.recipe.averaging * self.steps_per_check, MAX_HORIZON_SHARE * self.n_steps)
        horizon = max(horizon, n_new_steps)
        self._step.table.catch_up()
        for average, current in zip(self._averages, (self._step.dense.weights, self._step.table.weights)):
            average.lerp_(current[: len(average)], n_new_steps / horizon)  # the auxiliary heads come last

    @property
    def _steps_per_average(self) -> int:
        return max(self.steps_per_check // AVERAGES_PER_CHECK, 1)

    @property
    def _n_steps_unaveraged(self) -> int:
        n_steps_since_check = (self.n_steps - 1) % self.steps_per_check + 1
        return n_steps_since_check % self._steps_per_average

    def _keep_if_best(self) -> None:
        self._renew_norms()
        logits = self.score(self._check_rows)
        self._refuse_divergence(logits)
        auc = self._evaluator.auc(logits)
        if auc > max(self.curve, default=-1):
            self._best.clear()  # before the copy, as a table can be large
            self._best = {name: tensor.clone() for name, tensor in self.averaged.state_dict().items()}
            self._best |= {"logits": logits, "n_steps": torch.tensor(self.n_steps)}
        self.curve.append(auc)

    def _renew_norms(self) -> None:
        """Averaged weights need batch-norm statistics of their own, taken with dropout off."""
        norms = _norms(self.averaged)
        if norms and not self._keeps_norms:
            for norm in norms:
                norm.train()
            self.averaged(self._norm_rows.ids, self._norm_rows.numbers)
            self.averaged.eval()

    def _refuse_divergence(self, logits: Tensor) -> None:
        if not logits.isfinite().all():
            raise Diverged(f"training diverged by step {self.n_steps:,}: try a lower learning rate")

    def score(self, rows: Batch) -> Tensor:
        size = devices.scoring_rows(rows.ids.device)
        with devices.scoring(rows.ids.device, len(rows.ids)):
            batches = zip(rows.ids.split(size), rows.numbers.split(size))
            return torch.cat([self.averaged(ids, numbers) for ids, numbers in batches])


def _norms(network: Network) -> list[BatchNorm]:
    return [module for module in network.modules() if isinstance(module, BatchNorm)]
