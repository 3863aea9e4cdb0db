"""Making a study's folder from a request, or checking that an existing one answers the same request."""

import re
import secrets
from dataclasses import replace
from pathlib import Path

from autoctr import checksums, logs
from autoctr.data.columns.schema import Overrides
from autoctr.data.dataset import Provenance, read_with_provenance
from autoctr.data.inspection import Inspection
from autoctr.data.log import ClickLog, read_log
from autoctr.data.writing import encode
from autoctr.errors import UserError
from autoctr.files import remove, replacing
from autoctr.searching.request import Notice, OnEvent, SearchRequest
from autoctr.searching.space import Space
from autoctr.study.folder import DEFAULT_ROOT, MANIFEST, Manifest, StudyFolder

MAX_CHANGES_NAMED = 3  # in one message
FINGERPRINT_DIGITS_IN_NAME = 8
GENERIC_NAMES = {"train", "training", "data", "part", "dataset"}
FLAGS = {"train": "--dataset", "valid": "--valid", "test": "--test"}
DEFAULT_SPACE_OF_VERSION_1 = {  # where it differs from today's. None is a key that it lacked.
    "encoding.n_combinations": {"low": 0, "high": 16},
    "encoding.weak_combinations": None,
    "encoding.history": None,
    "architecture.operations.cross.kind": ["vector", "matrix", "low_rank"],
    "recipe.patience": None,
}
# Past this, encoding all rows a second time would delay the search and double the study, for a refit that rarely fits.
MAX_REFIT_ROWS = 2_000_000


def study_folder(request: SearchRequest) -> StudyFolder:
    return StudyFolder(request.study.expanduser() if request.study else DEFAULT_ROOT / _name(request))


def prepare(folder: StudyFolder, request: SearchRequest, space: Space, on_event: OnEvent) -> Space:
    """Returns the space to search."""
    if not folder.exists:
        return _create(folder, request, space, on_event)
    space = space.for_reading(folder.manifest.reading)
    if folder.manifest.format_version == 1:
        space = _as_in_version_1(space, folder.manifest)
    _resume(folder, request, space, on_event)
    return space


def _as_in_version_1(space: Space, manifest: Manifest) -> Space:
    """Optuna can't change a choice within a study, so a study keeps the narrower default space that it began with."""
    default = Space.load("default").leaves
    leaves = dict(space.leaves)
    for key, old in DEFAULT_SPACE_OF_VERSION_1.items():
        if manifest.space.get(key) == old and leaves.get(key) == default[key]:
            leaves[key] = old
    return space.with_leaves({key: leaf for key, leaf in leaves.items() if leaf is not None or key in manifest.space})


def _create(folder: StudyFolder, request: SearchRequest, space: Space, on_event: OnEvent) -> Space:
    """Until the manifest is written the folder is not a study, and holds only drafts. So `data/` comes after it."""
    with logs.collected("autoctr.data") as warnings:
        log, provenance = read_with_provenance(request.data, on_event)
        log.refuse_leaks()
        on_event(Inspection.of(log))
        space = space.for_reading(log.schema)
        with replacing(folder.data) as draft:
            _encode(log, draft, request, space, on_event)
            _manifest(request, log, provenance, space, warnings).write(folder.path / MANIFEST)
    return space


def _manifest(
    request: SearchRequest, log: ClickLog, provenance: Provenance, space: Space, warnings: list[str]
) -> Manifest:
    return Manifest(
        name=_name(request),
        id=secrets.token_hex(4),
        reading=log.schema,
        request=request.data.overrides.content(),
        data=provenance,
        space=space.leaves,
        max_params=request.max_params,
        max_latency=request.max_latency,
        warnings=tuple(warnings),
    )


def _resume(folder: StudyFolder, request: SearchRequest, space: Space, on_event: OnEvent) -> None:
    manifest = folder.manifest
    data = request.data
    _refuse_changes(folder, _differences(manifest, request, space))
    if not _asks_the_same(manifest, data.overrides):  # other flags may still lead to the same reading
        schema = read_log(data, on_event).schema
        _refuse_changes(folder, _changed_keys(manifest.reading.reading(), schema.reading()))
    on_event(Notice(f"Resuming the study in {folder.path}"))
    try:
        folder.verify_data()
    except UserError:
        on_event(Notice(f"Encoding the rows again, as {folder.data} is missing or damaged"))
        as_before = data.overrides.replace(schema_file=manifest.reading)
        log = read_log(replace(data, overrides=as_before), on_event)
        _refuse_changes(folder, _changed_keys(manifest.data.rows, Provenance.of(data, log).rows, "rows"))
        remove(folder.data)
        with replacing(folder.data) as draft:
            _encode(log, draft, request, space, on_event)


def _asks_the_same(manifest: Manifest, overrides: Overrides) -> bool:
    before = Overrides.parse(manifest.request, MANIFEST)
    if manifest.reading.shuffle:  # which version 1 did without the flag
        return overrides.content() in (before.content(), before.replace(shuffle=True).content())
    return overrides.content() == before.content()


def _encode(log: ClickLog, folder: Path, request: SearchRequest, space: Space, on_event: OnEvent) -> None:
    with_refit = len(log.split.rows["train"]) <= MAX_REFIT_ROWS
    encode(log, folder, request.data.seed, space.wanted(), on_event, with_refit)
    checksums.write(folder / checksums.CHECKSUMS)


def _name(request: SearchRequest) -> str:
    """clicks.csv.gz gives clicks, and avazu/train.csv gives avazu."""
    if not isinstance(request.data.dataset, str | Path):
        return f"frame-{request.data.fingerprints['train'][:FINGERPRINT_DIGITS_IN_NAME]}"
    path = Path(request.data.dataset).expanduser().absolute().resolve()
    for step in reversed(path.parts[1:]):
        stem = step.lstrip(".").partition(".")[0]
        is_glob = re.search(r"[*?\[]", step)
        if not is_glob and stem.lower() not in GENERIC_NAMES:
            return re.sub(r"[^\w-]+", "-", stem)
    return "data"


def _differences(manifest: Manifest, request: SearchRequest, space: Space) -> list[str]:
    old_rows = manifest.data.fingerprints
    new_rows = request.data.fingerprints
    return [
        *(f"the rows of {flag}" for role, flag in FLAGS.items() if old_rows.get(role) != new_rows.get(role)),
        *(f"the space's {change}" for change in _changed_keys(manifest.space, space.leaves)),
        *_changed_keys(manifest.data.seed, request.data.seed, "--seed"),
        *_changed_keys(manifest.max_params, request.max_params, "--max-params"),
        *_changed_keys(manifest.max_latency, request.max_latency, "--max-latency"),
    ]


def _changed_keys(old: object, new: object, key: str = "") -> list[str]:
    """Each difference in words, by its dotted key."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [f"{key} (was {old}, now {new})"]
    changes = []
    for name in old | new:
        changes += _changed_keys(old.get(name), new.get(name), f"{key}.{name}" if key else name)
    return changes


def _refuse_changes(folder: StudyFolder, changes: list[str]) -> None:
    if not changes:
        return
    named = "; ".join(changes[:MAX_CHANGES_NAMED])
    if len(changes) > MAX_CHANGES_NAMED:
        named += f", and {len(changes) - MAX_CHANGES_NAMED} more"
    raise UserError(
        f"The study in {folder.path} can't be resumed, as this has changed: {named}. "
        "Undo that, or start a new study with --study."
    )
