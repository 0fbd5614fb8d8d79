"""Every code block of the manual is executed or marked with a reason, and every link resolves."""

import asyncio
import re
import shlex
import sys
from http.client import HTTPConnection
from pathlib import Path
from types import ModuleType
from urllib.parse import unquote

import pytest
import uvicorn
from PIL import ExifTags, Image
from typer.main import get_command

import first72
from first72.cli.main import app
from first72.live import server

ROOT = Path(__file__).parents[2]
MANUAL_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
COMMAND_REFERENCE = ROOT / "docs/reference/commands.md"
COMMANDS = get_command(app).commands
CODE_BLOCK = re.compile(
    r"^(?:<!-- not run: (?P<skip_reason>\S[^\n]*) -->\n)?"
    r'```(?P<language>\w*)(?: title="(?P<filename>[^"\n]+)")?\n(?P<source>.*?)^```$',
    re.MULTILINE | re.DOTALL,
)
SMALL_WORLD_OPTIONS = ["--set", "photos.count=60", "--set", "crowd.size=15", "--no-report"]
ONE_DAY_OPTIONS = [*SMALL_WORLD_OPTIONS, "--set", "hours=24"]
SMALL_WORLD_TARGETS = {"--share": "0.2", "--pins": "5"}  # A small world cannot reach the pages' targets.
TEST_OPTIONS = {
    "run": SMALL_WORLD_OPTIONS,
    "compare": [*ONE_DAY_OPTIONS, "--reps", "1"],
    "tune": [*ONE_DAY_OPTIONS, "--trials", "2", "--reps", "2"],
    "plan": SMALL_WORLD_OPTIONS,
    "shifts": ONE_DAY_OPTIONS,
    "sensitivity": [*ONE_DAY_OPTIONS, "--runs", "28"],
    "forecast": [*SMALL_WORLD_OPTIONS, "--runs", "9"],
    "calibrate": ["--no-report"],
    "replay": ["--reps", "2"],
    "reproduce": ["--reps", "1", "--photos", "50"],
    "serve": ["--port", "0"],
}
# These commands simulate many runs, so they get a cheap policy. `plan` needs one that can reach the precision.
CHEAP_POLICIES = {"plan": "locked,estimator=median", **dict.fromkeys(["shifts", "sensitivity"], "locked,redundancy=1")}
COMMON_OPTIONS = {"--report", "--encoding"}  # a default, and an option in the table of common options


def format_page_id(page):
    return page.relative_to(ROOT).as_posix()


def read_page(page):
    return page.read_text(encoding="utf-8")


def parse_commands(source):
    """Return the argument list of each command in the shell block `source`."""
    lines = source.replace("\\\n", " ").splitlines()
    return [arguments for line in lines if (arguments := shlex.split(line, comments=True))]


def execute_page(page, cli, namespace):
    """Execute the code blocks of `page` in order, and fail on any that is neither executable nor marked.

    A block with `title="FILE"` is saved as that file. A block after `<!-- not run: REASON -->` is not executed, but
    its first72 commands must parse. The `usage` blocks of the command reference have a test of their own.
    """
    text = read_page(page)
    assert not re.search(r"^[ >]*(```|~~~)", CODE_BLOCK.sub("", text), re.MULTILINE), "unrecognised code fence"
    for block in CODE_BLOCK.finditer(text):
        language, source = block["language"], block["source"]
        if block["skip_reason"]:
            for program, *arguments in parse_commands(source) if language == "sh" else []:
                if program == "first72":
                    COMMANDS[arguments[0]].make_context(arguments[0], arguments[1:])
        elif block["filename"]:
            Path(block["filename"]).write_text(source, encoding="utf-8")
        elif language == "python":
            line_padding = "\n" * text.count("\n", 0, block.start("source"))
            exec(compile(line_padding + source, f"<{page.name}>", "exec"), namespace)
        elif language == "sh":
            for program, *arguments in parse_commands(source):
                assert program == "first72", f"{program} needs a 'not run' marker"
                if arguments[0] in CHEAP_POLICIES and "--policy" not in arguments:
                    arguments += ["--policy", CHEAP_POLICIES[arguments[0]]]
                for option in SMALL_WORLD_TARGETS.keys() & arguments:
                    arguments += [option, SMALL_WORLD_TARGETS[option]]
                result = cli(*arguments, *TEST_OPTIONS.get(arguments[0], []))
                assert result.returncode == 0, (arguments, result.stderr)
        else:
            assert (page, language) == (COMMAND_REFERENCE, "usage"), f"this block needs a 'not run' marker:\n{source}"


@pytest.fixture
def geotagged_directory(working_directory):
    """Create `geotagged/`, the directory of GPS-tagged photos that the manual asks the reader to collect."""
    Path("geotagged").mkdir()
    for index in range(3):
        exif = Image.Exif()
        exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (39.0, 22.0 + index, 0.0), 3: "W", 4: (0.0, 28.0 + index, 0.0)}
        Image.new("RGB", (32, 32), (100 * index, 0, 0)).save(f"geotagged/{index}.jpg", exif=exif)


@pytest.fixture
def single_request_server(monkeypatch):
    """Make `serve` exit once it has served the volunteers' page, instead of waiting for Ctrl-C."""

    def fetch_status(host, port):
        connection = HTTPConnection(host, port, timeout=30)
        try:
            connection.request("GET", "/")
            return connection.getresponse().status
        finally:
            connection.close()

    async def request_page(http_server):
        address = http_server.servers[0].sockets[0].getsockname()
        assert await asyncio.to_thread(fetch_status, *address) == 200

    monkeypatch.setattr(uvicorn.Server, "main_loop", request_page)
    monkeypatch.setattr(server, "tune_process", lambda: None)  # It would reconfigure the test process.


@pytest.mark.usefixtures("geotagged_directory", "single_request_server")
@pytest.mark.parametrize("page", MANUAL_PAGES, ids=format_page_id)
def test_code_blocks_run_in_order(page, cli, monkeypatch, tmp_path):
    script = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        execute_page(page, cli, vars(script))
    finally:
        for path in tmp_path.glob("*.py"):
            sys.modules.pop(path.stem, None)


@pytest.mark.parametrize(
    "text",
    [
        "```text\nfirst72 list\n```\n",
        "```sh\nmake demo\n```\n",
        "```sh\nfirst72 consensus missing.csv --out pins.csv\n```\n",
        "<!-- not run:  -->\n```toml\nhours = 1\n```\n",
        "- item\n  ```python\n  pass\n  ```\n",
    ],
)
def test_an_unexecuted_block_without_a_reason_fails(text, cli, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(text)
    with pytest.raises(AssertionError):
        execute_page(page, cli, {})


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", read_page(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted({*MANUAL_PAGES, *ROOT.glob("*.md")}), ids=format_page_id)
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", CODE_BLOCK.sub("", read_page(page))):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in list_anchors(target), link


def read_section(page, heading):
    return read_page(page).split(f"\n## {heading}\n")[1].split("\n## ")[0]


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_lists_exactly_each_commands_options(name):
    usage = CODE_BLOCK.search(read_section(COMMAND_REFERENCE, f"`{name}`"))["source"]
    flags = {flag for option in COMMANDS[name].params for flag in option.opts + option.secondary_opts}
    expected = {flag for flag in flags if flag.startswith("--")}
    assert set(re.findall(r"--[\w-]+", usage)) - COMMON_OPTIONS == expected - COMMON_OPTIONS


def test_the_reference_lists_exactly_the_public_names():
    section = read_section(ROOT / "docs/reference/python.md", "Names")
    first_cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)", " ".join(first_cells))) == sorted(first72.__all__)


def test_the_tutorial_links_to_each_example():
    linked_names = re.findall(r"\(\.\./examples/(.+?)\)", read_page(ROOT / "docs/tutorial.md"))
    assert set(linked_names) == {example.name for example in ROOT.glob("examples/*.py")}
