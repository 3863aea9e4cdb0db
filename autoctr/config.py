"""The base of every typed, frozen config, and their YAML or JSON form."""

import json
import math
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from autoctr.errors import UserError
from autoctr.files import write_whole

FORMAT_VERSION = 2
N_DIGITS = 6  # about as many as float32 holds
MAX_DEPTH = 32  # our own files have fewer than ten levels


class Config(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, content: object, origin: object = None, prefix: str = "") -> Self:
        """Validate `content`, naming each mistake by its key."""
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            problem = "; ".join(prefix + _describe(mistake) for mistake in error.errors()[:5])
        except UserError as error:
            problem = str(error)
        raise UserError(problem if origin is None else f"{origin}: {problem}")

    @classmethod
    def read(cls, path: Path) -> Self:
        content = read_mapping(path)
        version = content.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise UserError(
                f"{path} has format version {version}, and this autoctr reads up to {FORMAT_VERSION}. Upgrade autoctr."
            )
        return cls.parse(content, path)

    def write(self, path: Path) -> None:
        if path.suffix == ".json":
            write_whole(path, json.dumps(self.content(), ensure_ascii=False))
        else:
            write_whole(path, self.as_yaml())

    def as_yaml(self) -> str:
        return yaml.safe_dump(self.content(), sort_keys=False, allow_unicode=True, width=120)

    def content(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class LineEach(dict[str, Any]):
    """A mapping that `compact_yaml` writes with a line for each key."""


class _CompactDumper(yaml.SafeDumper):
    pass


_CompactDumper.add_representer(
    LineEach, lambda dumper, mapping: dumper.represent_mapping("tag:yaml.org,2002:map", mapping, flow_style=False)
)


def compact_yaml(content: dict[str, Any]) -> str:
    """A mapping or list of plain values takes one line, however long."""
    return yaml.dump(
        content, Dumper=_CompactDumper, default_flow_style=None, sort_keys=False, allow_unicode=True, width=math.inf
    )


def rounded(number: float, n_digits: int = N_DIGITS) -> float:
    """To so many significant digits. A whole number stays as it is."""
    return float(f"{number:.{n_digits}g}") if isinstance(number, float) else number


def read_mapping(path: Path) -> dict[str, Any]:
    too_deep = f"Cannot parse {path}: it is nested more than {MAX_DEPTH} levels deep, the limit."
    try:
        content = (json.loads if path.suffix == ".json" else yaml.safe_load)(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"Cannot parse {path}: {error}") from None
    except RecursionError:
        raise UserError(too_deep) from None
    if not isinstance(content, dict):
        raise UserError(f"{path} should hold keys and values.")
    if _is_too_deep(content):
        raise UserError(too_deep)
    return content


def _is_too_deep(content: object) -> bool:
    """Level by level, and each node once in a level, as YAML's aliases can repeat a node or make a loop."""
    level = [content]
    for _ in range(MAX_DEPTH):
        parents = {id(node): node for node in level if isinstance(node, dict | list)}.values()
        level = [child for node in parents for child in (node.values() if isinstance(node, dict) else node)]
    return bool(level)


def _describe(mistake: Any) -> str:
    key = ".".join(map(str, mistake["loc"]))
    if mistake["type"] == "extra_forbidden":
        return f"{key}: unknown key"
    message = mistake["msg"].removeprefix("Value error, ")
    given = "" if isinstance(mistake["input"], dict | list) else f" (got {mistake['input']!r})"
    return f"{key}: {message}{given}" if key else message
