"""Reading a space's YAML file, and those that it extends."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autoctr.config import read_mapping
from autoctr.errors import UserError
from autoctr.files import bundled
from autoctr.searching import keys
from autoctr.searching.keys import Values
from autoctr.serving.design import Design

MAX_KEYS = 1000  # twenty times the default space's. YAML's aliases could make millions out of a few lines.


@dataclass
class SpaceFile:
    leaves: Values = field(default_factory=dict)  # each a value, a list or a range, as written
    starters: list[Values] = field(default_factory=list)
    baselines: list[Values] = field(default_factory=list)


def read(name: str | Path, folder: Path = Path(), extended_by: Sequence[Path] = ()) -> SpaceFile:
    """`name` is that of a built-in space, or a path from `folder`."""
    path = _find(name, folder)
    if path in extended_by:
        raise UserError(f"The space {path} extends itself.")
    content = read_mapping(path)

    parent = content.pop("extends", "default")
    space = SpaceFile() if parent is None else read(str(parent), path.parent, [*extended_by, path])
    if (starters := content.pop("starters", None)) is not None:
        space.starters = _designs(starters, "starters", name)
    if (baselines := content.pop("baselines", None)) is not None:
        space.baselines = _designs(baselines, "baselines", name)
    for n_keys, (key, leaf) in enumerate(keys.flatten(content), 1):
        if n_keys > MAX_KEYS:
            raise UserError(f"The space {name} has more than {MAX_KEYS:,} keys.")
        space.leaves[key] = leaf
    return space


def _find(name: str | Path, folder: Path) -> Path:
    built_in = {path.stem: path for path in sorted(bundled("search_spaces").glob("*.yaml"))}
    path = built_in.get(str(name), folder / Path(name).expanduser()).resolve()
    if not path.is_file():
        raise UserError(f"There is no space {str(name)!r}. Pass a YAML file or one of {', '.join(built_in)}.")
    return path


def _designs(listed: object, role: str, space_name: str | Path) -> list[Values]:
    if not isinstance(listed, list):
        raise UserError(f"In the space {space_name}: {role} must be a list of designs.")
    designs = []
    for content in listed:
        Design.parse(content, f"In one of the {role} of the space {space_name}")
        designs.append({key: keys.parsed(key, value) for key, value in keys.values_in(content).items()})
    return designs
