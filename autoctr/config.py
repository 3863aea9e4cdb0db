"""The base of every typed, frozen config, and their YAML form."""

from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from autoctr.errors import UserError
from autoctr.files import write_whole

FORMAT_VERSION = 1


class Config(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, content: object, origin: object) -> Self:
        """Validate `content`, naming each mistake by its key."""
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise UserError(f"{origin}: " + "; ".join(map(_describe, error.errors()[:5]))) from None

    @classmethod
    def read(cls, path: Path) -> Self:
        content = read_yaml(path)
        version = content.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise UserError(
                f"{path} has format version {version}, and this autoctr reads up to {FORMAT_VERSION}. Upgrade autoctr."
            )
        return cls.parse(content, path)

    def write(self, path: Path) -> None:
        content = self.model_dump(mode="json", exclude_none=True)
        write_whole(path, yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=120))

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} should hold YAML keys and values.")
    return content


def _describe(mistake: Any) -> str:
    key = ".".join(map(str, mistake["loc"]))
    if mistake["type"] == "extra_forbidden":
        return f"{key}: unknown key"
    message = mistake["msg"].removeprefix("Value error, ")
    given = "" if isinstance(mistake["input"], dict | list) else f" (got {mistake['input']!r})"
    return f"{key}: {message}{given}" if key else message
