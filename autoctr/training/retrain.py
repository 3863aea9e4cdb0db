"""Training a frozen config or a preset on a click log, with no search."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from autoctr import devices
from autoctr.config import read_mapping
from autoctr.data.columns.schema import Schema
from autoctr.data.dataset import read_with_provenance
from autoctr.data.log import DataRequest
from autoctr.data.read.table import OnProgress
from autoctr.data.writing import Wanted, encode
from autoctr.errors import UserError
from autoctr.files import scratch_folder
from autoctr.serving.contents import CONFIG, check_output
from autoctr.serving.design import Design, presets
from autoctr.serving.frozen import FrozenConfig, Member, Refit
from autoctr.training.encoded_log import EncodedLog
from autoctr.training.feed import DeviceData
from autoctr.training.refit_check import falls_short
from autoctr.training.trainer import Diverged, Trained, Trainer
from autoctr.training.validation import MAX_COMPARED_ROWS, compared_evaluator

logger = logging.getLogger(__name__)


class _Network(NamedTuple):
    member: Member
    weights: bytes
    valid_logits: torch.Tensor  # from before any refit


def train(
    config: str | Path, request: DataRequest, seed: int | None, output: Path, with_onnx: bool, on_progress: OnProgress
) -> FrozenConfig:
    """On the data that a config came from, this repeats its training. On other data it stops early afresh."""
    check_output(output)
    members, frozen = _read(config)
    stored_seed = frozen.data.seed if frozen else 0
    split_seed = stored_seed if seed is None else seed
    overrides = request.overrides
    if frozen and overrides.schema_file is None:
        overrides = overrides.replace(schema_file=_reading(frozen, request))
    request = replace(request, overrides=overrides, seed=split_seed)
    log, provenance = read_with_provenance(request, on_progress)
    log.refuse_leaks()
    if seed is not None and not (frozen and seed == frozen.data.seed):
        members = [_reseeded(member, seed + index) for index, member in enumerate(members)]
    repeats = (
        frozen is not None and frozen.data.has_rows_of(provenance) and frozen.reading.reading() == log.schema.reading()
    )
    if not repeats:
        n_rows, cores = provenance.rows["train"], torch.get_num_threads()
        members = [member.replace(n_threads=member.recipe.useful_threads(n_rows, cores)) for member in members]

    with scratch_folder() as scratch:
        encoded_log = EncodedLog(
            scratch / "data", log.schema, provenance, frozen.max_params if frozen and repeats else None
        )
        wanted = Wanted.by([member.encoding for member in members])
        refits = members[0].refit is not None
        encode(log, encoded_log.folder, split_seed, wanted, on_progress, with_refit=refits)
        results = _train_each(members, encoded_log, repeats, on_progress)
        networks = [
            _Network(member.replace(n_steps=result.n_steps), result.weights, result.logits)
            for member, result in zip(members, results)
        ]
        if refits:
            networks = _refitted(networks, encoded_log, repeats, on_progress)
        members, weights, valid_logits = map(list, zip(*networks))
        return encoded_log.export(
            encoded_log.freeze(members, valid_logits), weights, output, with_onnx, True, on_progress
        )


def train_member(member: Member, data: DeviceData, repeats: bool, on_progress: OnProgress) -> Trained:
    n_steps = member.n_steps if repeats else None
    return _train(member.design, data, member.seed, n_steps, member.n_threads, on_progress)


def refit_member(member: Member, encoded_log: EncodedLog, on_progress: OnProgress) -> bytes:
    assert member.refit
    design = member.design.with_batch_size_for(encoded_log.provenance.rows["train"])
    data = DeviceData(encoded_log.dataset(refit=True).without_test(), devices.best())
    return _train(design, data, member.refit.seed, member.refit.n_steps, member.n_threads, on_progress).weights


def _train(
    design: Design, data: DeviceData, seed: int, n_steps: int | None, n_threads: int | None, on_progress: OnProgress
) -> Trained:
    with devices.cpu_settings(n_threads or torch.get_num_threads()), devices.own_generators(data.device):
        trainer = Trainer(design, data, seed, n_steps)
        try:
            while not trainer.done:
                trainer.advance()
                state = f" of {n_steps:,}" if n_steps else f", best validation AUC {max(trainer.curve):.4f}"
                on_progress(f"Training: step {trainer.n_steps:,}{state}")
            return trainer.result()
        except Diverged as error:
            raise UserError(f"The {error}.") from None


def _train_each(
    members: Sequence[Member], encoded_log: EncodedLog, repeats: bool, on_progress: OnProgress
) -> list[Trained]:
    """On the training rows alone. Members that differ only in their refits are trained once."""
    data = DeviceData(encoded_log.dataset().without_test(), devices.best())
    keys = [member.replace(refit=None, share=1).model_dump_json() for member in members]
    trained = {
        key: train_member(member, data, repeats, on_progress) for key, member in dict(zip(keys, members)).items()
    }
    return [trained[key] for key in keys]


def _refitted(
    networks: list[_Network], encoded_log: EncodedLog, repeats: bool, on_progress: OnProgress
) -> list[_Network]:
    """Those whose refits hold up or, if none does, all of them as they were."""
    dataset = encoded_log.dataset()
    evaluator = compared_evaluator(dataset)
    kept = []
    for member, _, valid_logits in networks:
        member = member if repeats else _with_refit_steps(member, encoded_log.provenance.rows)
        weights = refit_member(member, encoded_log, on_progress)
        if falls_short(
            member, weights, encoded_log.dataset(refit=True), evaluator.auc(valid_logits[:MAX_COMPARED_ROWS])
        ):
            logger.warning("A network's refit is left out: it fell short of its first training.")
        else:
            kept.append(_Network(member, weights, valid_logits))
    if not kept:
        return [network._replace(member=network.member.replace(refit=None)) for network in networks]
    scale = sum(network.member.share for network in networks) / sum(network.member.share for network in kept)
    return [network._replace(member=network.member.replace(share=scale * network.member.share)) for network in kept]


def _with_refit_steps(member: Member, rows: dict[str, int]) -> Member:
    """As many epochs as were best on the training rows."""
    assert member.refit and member.n_steps
    n_steps = math.ceil(member.n_steps * (rows["train"] + rows["valid"]) / rows["train"])
    return member.replace(refit=member.refit.replace(n_steps=n_steps))


def _reseeded(member: Member, seed: int) -> Member:
    return member.replace(seed=seed, refit=member.refit and Refit(seed=seed, n_steps=member.refit.n_steps))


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
