"""Training a frozen config or a preset on a click log, with no search."""

from dataclasses import replace
from pathlib import Path

import torch

from autoctr.config import read_mapping
from autoctr.data.columns.schema import Schema
from autoctr.data.dataset import encode, read_with_provenance
from autoctr.data.log import DataRequest
from autoctr.data.read.table import OnProgress
from autoctr.errors import UserError
from autoctr.files import scratch_folder
from autoctr.serving.folder import CONFIG, Source, check_output
from autoctr.serving.frozen import FrozenConfig, Member
from autoctr.training import devices
from autoctr.training.feed import Store
from autoctr.training.recipe import presets
from autoctr.training.trainer import Diverged, Trained, Trainer


def train(
    config: str | Path, request: DataRequest, seed: int | None, output: Path, with_onnx: bool, on_progress: OnProgress
) -> FrozenConfig:
    """On the data that a config came from, this repeats its trial. On other data it stops early afresh."""
    check_output(output)
    members, frozen = _read(config)
    split_seed = seed if seed is not None else frozen.data.seed if frozen else 0
    overrides = request.overrides
    if frozen and overrides.schema_file is None:
        overrides = overrides.replace(schema_file=_reading(frozen, request))
    request = replace(request, overrides=overrides, seed=split_seed)
    log, provenance = read_with_provenance(request, on_progress)
    log.refuse_leaks()
    if seed is not None and not (frozen and seed == frozen.data.seed):
        members = [member.replace(seed=seed + index) for index, member in enumerate(members)]
    repeats = (
        frozen is not None and frozen.data.has_rows_of(provenance) and frozen.reading.reading() == log.schema.reading()
    )
    if not repeats:
        n_rows, cores = provenance.rows["train"], torch.get_num_threads()
        members = [member.replace(n_threads=member.recipe.useful_threads(n_rows, cores)) for member in members]

    with scratch_folder() as scratch:
        source = Source(scratch / "data", log.schema, provenance)
        wanted = [member.encoding.n_combinations for member in members if member.encoding.uses_statistics]
        encode(log, source.folder, split_seed, max(wanted, default=None), on_progress)
        store = Store(source.dataset().without_test(), devices.best())
        results = [train_member(member, store, repeats, on_progress) for member in members]
        members = [member.replace(trial=None, n_steps=result.n_steps) for member, result in zip(members, results)]
        weights = [result.weights for result in results]
        new = source.tested(source.freeze(members, [result.logits for result in results]), weights)
        source.export(new, weights, output, with_onnx)
    return new


def train_member(member: Member, store: Store, repeats: bool, on_progress: OnProgress) -> Trained:
    with devices.cpu_settings(member.n_threads or torch.get_num_threads()), torch.random.fork_rng([]):
        trainer = Trainer(member.design, store, member.seed, member.n_steps if repeats else None)
        try:
            while not trainer.done:
                trainer.advance()
                on_progress(f"Training: step {trainer.n_steps:,}, best validation AUC {max(trainer.curve):.4f}")
        except Diverged as error:
            raise UserError(f"The {error}.") from None
        return trainer.result()


def _reading(frozen: FrozenConfig, request: DataRequest) -> Schema:
    """Version 1 split at random without being asked to. That is kept only to repeat a trial."""
    schema = frozen.reading
    if not schema.independent_rows or frozen.data.fingerprints == request.fingerprints:
        return schema
    return schema.replace(shuffle=None, requests=None, independent_rows=None)


def _read(config: str | Path) -> tuple[list[Member], FrozenConfig | None]:
    path = presets().get(str(config), Path(config).expanduser())
    path = path / CONFIG if path.is_dir() else path
    if not path.is_file():
        raise UserError(f"There is no config {str(config)!r}. Pass a file or one of {', '.join(presets())}.")
    if {"networks", "format_version"} & set(read_mapping(path)):
        frozen = FrozenConfig.read(path)
        return list(frozen.networks), frozen
    return [Member.read(path)], None
