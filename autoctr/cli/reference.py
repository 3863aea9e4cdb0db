"""Prints docs/commands.md, from the commands themselves. `make docs` runs it."""

from collections.abc import Iterable
from typing import Any

import typer

from autoctr.cli import flags
from autoctr.cli.main import app

INTRODUCTION = """# Commands

`make docs` writes this page from the commands, and `autoctr COMMAND --help` prints the same. The exit status is 0, 2
for a mistake that you can mend, or 130 after an interruption."""


def markdown() -> str:
    group: Any = typer.main.get_command(app)
    blocks = [INTRODUCTION]
    data_flags = []
    for name, command in group.commands.items():
        own = command.params
        blocks += [f"## {name}", command.help]
        if set(flags.DATA_FLAGS) <= {parameter.name for parameter in own}:
            data_flags = [parameter for parameter in own if parameter.name in flags.DATA_FLAGS]
            own = [parameter for parameter in own if parameter not in data_flags]
            blocks[-1] += " It also takes the [data flags](commands.md#data-flags)."
        blocks.append(_table(own))
    blocks += [
        "## Data flags",
        "These say how a click log is read. [Data](data.md) has the details.",
        _table(data_flags),
    ]
    return "\n\n".join(blocks) + "\n"


def _table(parameters: Iterable[Any]) -> str:
    rows = [("Argument", "Meaning"), ("---", "---")]
    rows += [(f"`{_usage(parameter)}`", _meaning(parameter)) for parameter in parameters]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows)


def _usage(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return parameter.name.upper()
    return f"{', '.join(parameter.opts)} {parameter.metavar or ''}".rstrip()


def _meaning(parameter: Any) -> str:
    if parameter.required:
        return f"{parameter.help} Required."
    if parameter.default is None or parameter.default is False:
        return parameter.help
    return f"{parameter.help} The default is `{parameter.default}`."


if __name__ == "__main__":
    print(markdown(), end="")
