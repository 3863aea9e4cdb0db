"""The training loop: steps, a moving average of the weights, checks on the validation rows, early stopping."""

import copy
import math
import time
from dataclasses import dataclass

import safetensors.torch
import torch
from torch import Tensor

from autoctr.data.encode.fields import make_fields
from autoctr.model.layers import BatchNorm
from autoctr.model.network import Network
from autoctr.training import devices, optimiser
from autoctr.training.feed import Batch, Feed, Store
from autoctr.training.metrics import Judge
from autoctr.training.recipe import Design
from autoctr.training.step import Step, dense_parameters

MAX_CHECK_ROWS = 200_000  # of the validation rows. The final score uses them all.
AVERAGES_PER_CHECK = 6
MIN_PROGRESS = 1e-3  # of the gap to a perfect AUC


class Diverged(Exception):
    pass


@dataclass(frozen=True)
class Trained:
    weights: bytes  # safetensors
    logits: Tensor  # of all validation rows
    n_steps: int  # to the best check


class Trainer:
    """The same design, seed, data, threads and machine give the same weights, with or without a resume."""

    def __init__(self, design: Design, store: Store, seed: int, max_steps: int | None = None) -> None:
        self.recipe, self._seed = design.recipe, seed
        dataset, n_rows = store.dataset, store.dataset.sizes["train"]
        self.feed = Feed(store, make_fields(dataset.catalog, design.encoding))
        self.batch_size, self.steps_per_check = self.recipe.rows_per_batch(n_rows), self.recipe.steps_per_check(n_rows)
        self._steps_per_epoch = n_rows // self.batch_size
        self._max_steps = max_steps or math.ceil(self.recipe.max_epochs * self._steps_per_epoch)
        self._stops_early = max_steps is None

        torch.manual_seed(seed)
        network = Network(design.architecture, self.feed.fields).to(store.device)
        self.averaged = copy.deepcopy(network).eval().requires_grad_(False)
        self._averages = [optimiser.flatten(dense_parameters(self.averaged)), self.averaged.embedding.table.data]
        self._step = Step(network, self.recipe, n_rows)
        self._step.start_at(store.click_rate)
        self._run_step = devices.Graphed(self._step, self._step.state) if store.device.type == "cuda" else self._step

        check_rows = dataset.rows("valid")[:MAX_CHECK_ROWS]
        self._check_rows, self._judge = self.feed.read(check_rows), Judge.of(dataset.arrays, check_rows, store.device)
        n_norm_rows = min(max(self.steps_per_check * self.batch_size // 8, 1024), 8192)
        self._norm_rows = self.feed.read(dataset.rows("train")[:n_norm_rows])

        self.n_steps, self.curve = 0, list[float]()
        self._best: dict[str, Tensor] = {}
        self._start_batches()

    @property
    def done(self) -> bool:
        if self.n_steps >= self._max_steps:
            return True
        best, last_progress = -math.inf, 0
        for check, auc in enumerate(self.curve, 1):
            if auc > best + MIN_PROGRESS * (1 - auc):
                best, last_progress = auc, check
        patience = max(self.recipe.patience, last_progress / 4, self._steps_per_epoch / self.steps_per_check / 4)
        return self._stops_early and len(self.curve) - last_progress >= patience

    def advance(self, deadline: float = math.inf) -> float:
        """Train to the next check, or to the deadline on `time.monotonic`, and return the validation AUC."""
        torch.manual_seed((self._seed * 1_000_003 + len(self.curve) + 1) % 2**63)
        n_pending, interval = 0, max(self.steps_per_check // AVERAGES_PER_CHECK, 1)
        for _ in range(min(self.steps_per_check, self._max_steps - self.n_steps)):
            self.step()
            n_pending += 1
            if n_pending == interval:
                self.average(n_pending)
                n_pending = 0
            if time.monotonic() > deadline:
                break
        if n_pending:
            self.average(n_pending)
        return self._check()

    def step(self) -> None:
        self._run_step(next(self._batches))
        self.n_steps += 1

    def result(self) -> Trained:
        """The weights of the best check. Training can't go on afterwards."""
        best = dict(self._best)
        logits, n_steps = best.pop("logits"), int(best.pop("n_steps"))
        self.averaged.load_state_dict(best)
        rest, size = self.feed.store.dataset.rows("valid")[len(logits) :], self.feed.block_rows
        more = [self.score(self.feed.read(rest[i : i + size])) for i in range(0, len(rest), size)]
        return Trained(safetensors.torch.save(best), torch.cat([logits, *more]).cpu(), n_steps)

    def checkpoint(self) -> bytes:
        tensors = {str(i): tensor for i, tensor in enumerate([*self._step.state, *self._averages])}
        tensors |= {f"best.{name}": tensor for name, tensor in self._best.items()}
        progress = {"n_steps": torch.tensor(self.n_steps), "curve": torch.tensor(self.curve, dtype=torch.float64)}
        return safetensors.torch.save(tensors | progress)

    def restore(self, checkpoint: bytes) -> None:
        saved, device = safetensors.torch.load(checkpoint), self.feed.store.device
        for i, tensor in enumerate([*self._step.state, *self._averages]):
            tensor.copy_(saved[str(i)])
        self._best = {name[5:]: tensor.to(device) for name, tensor in saved.items() if name.startswith("best.")}
        self.n_steps, self.curve = int(saved["n_steps"]), saved["curve"].tolist()
        self._start_batches()

    def _start_batches(self) -> None:
        self._batches = self.feed.batches(self.batch_size, self.recipe.value_dropout, self._seed, self.n_steps)

    def average(self, n_new_steps: int) -> None:
        """The horizon starts short, so that the first steps are soon forgotten."""
        horizon = max(min(self.recipe.averaging * self.steps_per_check, self.n_steps / 2), n_new_steps)
        self._step.table.catch_up()
        for average, current in zip(self._averages, (self._step.dense.weights, self._step.table.weights)):
            average.lerp_(current[: len(average)], n_new_steps / horizon)  # the auxiliary heads come last

    def _check(self) -> float:
        # Averaged weights need batch-norm statistics of their own, taken with dropout off.
        if norms := [module.train() for module in self.averaged.modules() if isinstance(module, BatchNorm)]:
            self.averaged(self._norm_rows.ids, self._norm_rows.numbers)
            for module in norms:
                module.eval()
        logits = self.score(self._check_rows)
        if not logits.isfinite().all():
            raise Diverged(f"training diverged by step {self.n_steps:,}: try a lower learning rate")
        auc = self._judge.auc(logits)
        if auc > max(self.curve, default=-1):
            self._best.clear()  # before the copy, as a table can be large
            self._best = {name: tensor.clone() for name, tensor in self.averaged.state_dict().items()}
            self._best |= {"logits": logits, "n_steps": torch.tensor(self.n_steps)}
        self.curve.append(auc)
        return auc

    def score(self, rows: Batch) -> Tensor:
        size = devices.scoring_rows(rows.ids.device)
        with devices.scoring(rows.ids.device, len(rows.ids)):
            return torch.cat([self.averaged(*part) for part in zip(rows.ids.split(size), rows.numbers.split(size))])
