"""The README and the docs: their examples run, their links lead somewhere, and the API is listed.

CONTRIBUTING.md says how a page's blocks are run, and how to mark one that cannot be.
"""

import ast
import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from importlib.metadata import distribution
from itertools import groupby
from pathlib import Path

import click
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from PIL import Image

from sar_train import Settings

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("[A-Z]*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
PACKAGES = ("sar_runtime", "sar_calib", "sar_train", "sar_export")
COMMANDS = {entry.name: entry for entry in distribution("sar-edge").entry_points}
IN_PROCESS = ("sar-train", "sar-export")
"""They would import PyTorch again for each line, and train at full length."""
EPOCHS = 8
SHELLS, PYTHONS = ("sh", "bash", "shell", "console"), ("python", "py")
FENCE = re.compile(
    r"^(?: *<!-- not run: (?P<excuse>[^\n]+) -->\n+)?"
    r" *```(?P<language>\w*)[^\n]*\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@dataclass
class Block:
    place: str
    language: str
    code: str
    excuse: str | None

    @property
    def lines(self):
        """A shell block's command lines."""
        lines = self.code.replace("\\\n", " ").splitlines()
        if self.language == "console":
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        return [line for line in lines if words(line)]


def blocks(page):
    text = page.read_text("utf-8")
    for found in FENCE.finditer(text):
        line = text.count("\n", 0, found.start("code"))
        code = textwrap.dedent(found["code"])
        yield Block(f"{page.name}:{line}", found["language"], code, found["excuse"])


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def words(line):
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    return list(lexer)


def is_operator(word):
    return bool(re.fullmatch(r"[|&;<>()]+", word))


def our_commands(line):
    """The name and arguments of each of our commands in a line, without pipes and redirections."""
    line = re.sub(r"^.* -m sar_train\b", "sar-train", line)
    for _, group in groupby(words(re.sub(r" \d>", " >", line)), is_operator):
        part = list(group)
        while part and re.match(r"\w+=", part[0]):
            del part[0]
        if part and re.fullmatch(r"sar-\w+", part[0]):
            yield part[0], part[1:]


def parse(command, arguments):
    context = command.make_context(command.name, list(arguments))
    if isinstance(command, click.Group):
        _, subcommand, rest = command.resolve_command(context, arguments)
        parse(subcommand, rest)


def check_without_running(block):
    if block.language in SHELLS:
        for name, arguments in (found for line in block.lines for found in our_commands(line)):
            assert name in COMMANDS, f"{block.place}: there is no {name}"
            try:
                parse(COMMANDS[name].load(), [a for a in arguments if a not in ("-h", "--help")])
            except click.UsageError as error:
                pytest.fail(f"{block.place}: {name}: {error.format_message()}")
    elif block.language in PYTHONS:
        for node in ast.walk(ast.parse(block.code, block.place)):
            if isinstance(node, ast.Import | ast.ImportFrom) and "sar_" in ast.unparse(node):
                exec(compile(ast.unparse(node), block.place, "exec"), {})
    else:
        hidden = re.search(r"^(sar-\w+ |from sar_)", block.code, re.MULTILINE)
        assert block.language or not hidden, f"{block.place}: say sh or python, so that it runs"


def run_process(place, *command):
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, f"{place}: {command[-1]}\n{done.stderr}"


def run(block, names):
    if block.language in PYTHONS:
        if "__main__" in block.code:
            Path("example.py").write_text(block.code, "utf-8")
            run_process(block.place, sys.executable, "example.py")
        else:
            exec(compile(block.code, block.place, "exec"), names)
        return
    for line in block.lines:
        name, *arguments = words(line)
        if name in IN_PROCESS and not any(map(is_operator, arguments)):
            done = CliRunner().invoke(COMMANDS[name].load(), arguments, catch_exceptions=False)
            assert done.exit_code == 0, f"{block.place}: {line}\n{done.stderr}"
        else:
            brief = line.replace("sar-runtime bench ", "sar-runtime bench --seconds 0.1 ")
            run_process(block.place, "bash", "-eo", "pipefail", "-c", brief)


@pytest.fixture(scope="module")
def start(demo, tmp_path_factory):
    """The files that an example may take for granted."""
    folder = tmp_path_factory.mktemp("start")
    shutil.copytree(demo / "chips", folder / "chips")
    for name in ("model.pt", "model.onnx"):
        shutil.copy(demo / name, folder)
    paths = sorted(demo.glob("chips/test/*/*000.png"))
    shutil.copy(paths[0], folder / "chip.png")
    chips = np.array([Image.open(path) for path in paths], np.float32)
    np.save(folder / "chips.npy", chips)
    for name, bands in {
        "vv-vh-db.tif": 20 * np.log10(chips[:2] + 1),
        "i-q.tif": chips[:2],
        "vh-iq-vv-iq.tif": chips[:4],
    }.items():
        tifffile.imwrite(folder / name, bands, photometric="minisblack", planarconfig="separate")
    return folder


@pytest.fixture(autouse=True)
def progress_level_restored(caplog):
    """An example sets it, in this process."""
    caplog.set_level("NOTSET", "sar_runtime.progress")


@pytest.fixture
def short_training(monkeypatch):
    check = Settings.__post_init__

    def shorten(settings):
        check(settings)
        object.__setattr__(settings, "epochs", min(settings.epochs or EPOCHS, EPOCHS))

    monkeypatch.setattr(Settings, "__post_init__", shorten)


def runnable(page):
    return [b for b in blocks(page) if b.language in (*SHELLS, *PYTHONS) and not b.excuse]


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=lambda p: p.name)
@pytest.mark.usefixtures("short_training")
def test_examples_run(page, start, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(start, tmp_path / "page"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("SAR_EDGE_CACHE", str(tmp_path / "cache"))
    names = {"__name__": "example"}
    for block in runnable(page):
        run(block, names)


@each_page
def test_commands_parse_and_imports_work(page, monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda _self, value, *_: Path(value))
    for block in blocks(page):
        check_without_running(block)


def anchors(page):
    """As GitHub makes them from headings."""
    titles = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
    return {f"{s}-{n}" if (n := slugs[:place].count(s)) else s for place, s in enumerate(slugs)}


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_every_page():
    text = prose(ROOT / "README.md")
    assert not [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name}" not in text]


@pytest.mark.parametrize("package", PACKAGES)
def test_the_api_page_names_everything_public(package):
    named = re.findall(r"`(\w+)[`(]", prose(ROOT / "docs/python.md"))
    assert set(importlib.import_module(package).__all__) <= set(named)
