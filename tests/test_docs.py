"""Runs the manual's examples, follows its links, and holds it to the flags, the JSON and the API.

`sh` blocks are run. `console` blocks are long or need more, so only their flags are checked.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from least_model import ADD

import hlocc
import hlocc.plugins
from hlocc.cli.main import hlocc as commands

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [text for language, text in found if language in languages]


def programs(page):
    return [text for text in blocks(page, "python") if text.startswith("import")]


def rows(page, heading):
    """The table under that first heading, as the rest of each row by its first cell."""
    table = (ROOT / "docs" / page).read_text().partition(f"\n| {heading} |")[2].partition("\n\n")[0]
    return dict(re.findall(r"^\| (.*?) \|(.*)", table, re.MULTILINE))


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if programs(page) or blocks(page, "sh")], ids=name_of)
def test_the_programs_and_then_the_commands_run(page, tmp_path, monkeypatch):
    for folder in ("examples", "benchmarks"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    for program in programs(page):
        exec(program, {})
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    script = ["bash", "-exo", "pipefail", "-c", "".join(blocks(page, "sh"))]
    subprocess.run(script, env=os.environ | {"PATH": path}, stdin=subprocess.DEVNULL, check=True)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_what_a_page_names_exists(page):
    text = page.read_text()
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    files = re.findall(r"\b(?:benchmarks|cli|examples|frontend|ir|passes|sim|targets|tests)/[\w/]+\.py\b", text)
    assert [file for file in files if not (ROOT / file).exists()] == []
    for name, rest in re.findall(r"^(?:\$ )?hlocc (\w+)([^|#\n]*)", "".join(blocks(page, "console")), re.MULTILINE):
        known = {flag for option in commands.commands[name].params for flag in option.opts}
        assert set(re.findall(r"(?<= )--[\w-]+", rest)) <= known


def test_the_manual_names_every_flag():
    manual = set(re.findall(r"--[\w-]+", "".join(page.read_text() for page in PAGES)))
    flags = {flag for command in commands.commands.values() for option in command.params for flag in option.opts}
    assert {flag for flag in flags if flag.startswith("--")} <= manual


@pytest.mark.parametrize(
    ("line", "kinds"),
    [
        ("compile add.hlo", ["any design", "`compile`"]),
        ("verify add.hlo", ["any design", "any run", "any verdict"]),
        ("explore add.hlo --sweep luts=1,9000 --simulate 1", ["`explore`", "any design"]),
        ("passes", ["`passes`"]),
        ("doctor", ["`doctor`"]),
        ("run add.hlo", ["any other failure"]),
    ],
)
def test_the_manual_names_every_key_of_the_json(line, kinds, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("add.hlo").write_text(ADD)
    keys = set()
    json.loads(CliRunner().invoke(commands, [*line.split(), "--json"]).stdout, object_hook=keys.update)
    assert keys <= {key for kind in kinds for key in re.findall(r"`(\w+)`", rows("commands.md", "From")[kind])}


def test_the_manual_lists_exactly_the_public_names():
    api = {re.match(r"`(\w+)", name)[1]: use for name, use in rows("python.md", "Name").items()}
    assert set(api) == set(dir(hlocc))
    for name in ("Executable", "Session", "Buffer", "Stats"):
        assert set(re.findall(r"`\.(\w+)", api[name])) <= set(dir(getattr(hlocc, name)))
    assert {name.strip("`") for name in rows("plugins.md", "Name")} == set(hlocc.plugins.__all__)


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\((docs/[\w/]+\.md)", PAGES[0].read_text())
    assert {ROOT / link for link in listed} == set(PAGES[1:])
