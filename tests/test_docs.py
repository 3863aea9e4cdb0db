"""The docs' `sh`, `python` and `yaml` blocks are run, with shorter searches.

`console` blocks are only parsed, and so are the slow commands that tests/searching runs.
"""

import re
import shlex
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest
import typer

import autoctr
from autoctr.api.options import DataOptions
from autoctr.cli import flags, reference
from autoctr.cli.main import app
from autoctr.model import operations
from autoctr.searching.space import Space
from tests import helpers

PAGES = [helpers.ROOT / "README.md", *sorted((helpers.ROOT / "docs").glob("*.md")), helpers.ROOT / "studies/README.md"]


def follow(page, cli):
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "yaml":
            written = helpers.yaml_file(code, code.split()[1])
            if "max_pool" not in code:  # which the next block registers
                assert Space.load(written).distributions
        elif language == "python":
            with patch.dict(operations.REGISTRY):
                exec(code.replace("trials=30", "trials=1"), {"__name__": "__main__"})
        for line in re.findall(r"(?:^|\$.* )autoctr (.*)", code, re.MULTILINE) if language != "python" else ():
            command, *arguments = shlex.split(line, comments=True)
            if language == "console" or command in ("dashboard", "ablate") or "--space" in arguments:
                typer.main.get_command(app).commands[command].make_context(command, arguments)
            elif command == "search":
                helpers.run(command, *arguments, "--trials", 1)
            else:
                cli(command, *arguments, *["--rows", 1000] * (command == "sample"))


@pytest.fixture(scope="module")
def first_study(tmp_path_factory):
    return tmp_path_factory.mktemp("readme")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(helpers.ROOT)))
def test_examples_run_and_links_lead_somewhere(page, first_study, cli, monkeypatch):
    """The pages build on the README's study."""
    if not (first_study / "studies").exists():
        with monkeypatch.context() as there:
            there.chdir(first_study)
            follow(PAGES[0], cli)
    shutil.copytree(first_study, Path(), dirs_exist_ok=True)
    autoctr.sample("new.csv", 1000, seed=1)
    if page != PAGES[0]:
        follow(page, cli)
    for target, anchor in re.findall(r"\]\(([^)#:]+)(?:#([^)]+))?\)", page.read_text()):
        assert (page.parent / target).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_command_reference_is_made_from_the_commands():
    assert (helpers.ROOT / "docs/commands.md").read_text() == reference.markdown(), "run `make docs`"


def test_the_command_line_and_python_have_the_same_data_options():
    assert set(flags.DATA_FLAGS) == set(DataOptions.__annotations__)
