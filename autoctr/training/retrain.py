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
from autoctr.data.dataset import Provenance, read_with_provenance
from autoctr.data.log import DataRequest
from autoctr.data.read.table import OnProgress
from autoctr.data.writing import WantedEncodings, encode
from autoctr.errors import UserError
from autoctr.files import scratch_folder
from autoctr.serving.contents import CONFIG, check_output
from autoctr.serving.design import Design, presets
from autoctr.serving.frozen import FrozenConfig, Member
from autoctr.training.encoded_log import EncodedLog
from autoctr.training.feed import DeviceData
from autoctr.training.refit_check import falls_short
from autoctr.training.trainer import Diverged, Trained, Trainer
from autoctr.training.validation import compared_evaluator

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
    request = _as_for_config(request, frozen, seed)
    log, provenance = read_with_provenance(request, on_progress)
    log.refuse_leaks()

    has_other_seed = frozen is None or seed != frozen.data.seed
    if seed is not None and has_other_seed:
        members = [_reseeded(member, seed + place) for place, member in enumerate(members)]
    repeats = frozen is not None and _came_from(frozen, provenance, log.schema)
    if not repeats:
        members = [_with_useful_threads(member, provenance.rows["train"]) for member in members]
    max_params = frozen.max_params if frozen and repeats else None
    refits = members[0].refit is not None

    with scratch_folder() as scratch:
        encoded_log = EncodedLog(scratch / "data", log.schema, provenance, max_params)
        wanted = WantedEncodings.by([member.encoding for member in members])
        encode(log, encoded_log.folder, request.seed, wanted, on_progress, with_refit=refits)
        networks = _train_each(members, encoded_log, repeats, on_progress)
        if refits:
            networks = _refitted(networks, encoded_log, repeats, on_progress)

        trained = encoded_log.freeze([own.member for own in networks], [own.valid_logits for own in networks])
        weights = [own.weights for own in networks]
        return encoded_log.export(trained, weights, output, with_onnx, with_test_scores=True, on_progress=on_progress)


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


def _as_for_config(request: DataRequest, frozen: FrozenConfig | None, seed: int | None) -> DataRequest:
    """With the config's seed for the split and its reading of the columns, unless the user gave others."""
    if seed is None:
        seed = frozen.data.seed if frozen else 0
    overrides = request.overrides
    if frozen and overrides.schema_file is None:
        overrides = overrides.replace(schema_file=_reading(frozen, request))
    return replace(request, overrides=overrides, seed=seed)


def _came_from(frozen: FrozenConfig, provenance: Provenance, schema: Schema) -> bool:
    return frozen.data.has_rows_of(provenance) and frozen.reading.reading() == schema.reading()


def _with_useful_threads(member: Member, n_rows: int) -> Member:
    return member.replace(n_threads=member.recipe.useful_threads(n_rows, torch.get_num_threads()))


def _train_each(
    members: Sequence[Member], encoded_log: EncodedLog, repeats: bool, on_progress: OnProgress
) -> list[_Network]:
    """On the training rows alone. Members that differ only in their refits are trained once."""
    data = DeviceData(encoded_log.dataset().without_test(), devices.best())
    done: dict[str, Trained] = {}
    networks = []
    for member in members:
        key = member.replace(refit=None, share=1).model_dump_json()
        if key not in done:
            done[key] = train_member(member, data, repeats, on_progress)
        trained = done[key]
        networks.append(_Network(member.replace(n_steps=trained.n_steps), trained.weights, trained.logits))
    return networks


def _refitted(
    networks: list[_Network], encoded_log: EncodedLog, repeats: bool, on_progress: OnProgress
) -> list[_Network]:
    """Those whose refits hold up or, if none does, all of them as they were."""
    evaluator = compared_evaluator(encoded_log.dataset())
    kept = []
    for member, _, valid_logits in networks:
        member = member if repeats else _with_refit_steps(member, encoded_log.provenance.rows)
        weights = refit_member(member, encoded_log, on_progress)
        auc_before = evaluator.auc(valid_logits[: evaluator.n_rows])
        if falls_short(member, weights, encoded_log.dataset(refit=True), auc_before):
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
    refit = member.refit.replace(seed=seed) if member.refit else None
    return member.replace(seed=seed, refit=refit)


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
