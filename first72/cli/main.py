"""The `first72` command."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from importlib import import_module
from inspect import Parameter, signature
from io import TextIOWrapper
from pathlib import Path
from pkgutil import iter_modules
from typing import Annotated, Any
lazy import logging
lazy from importlib.metadata import version

import typer

from first72.cli import commands
from first72.cli.output import EscapingStream
from first72.errors import InputError
lazy from first72.files.text import assumed_encoding

Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="Encoding of non-UTF-8 input, such as cp1250. [default: detected]")
]

app = typer.Typer(
    help="Simulate volunteers geolocating disaster photos in the first 72 hours, and turn real answers into pins.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,  # Importing Rich's help renderer would more than double the start-up time.
    pretty_exceptions_enable=False,
)


def _print_version(is_requested: bool) -> None:
    """Print the version and exit if `is_requested`."""
    if is_requested:
        print(f"first72 {version('first72')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def _add_common_options(command: Callable[..., None], reads_files: bool) -> Callable[..., None]:
    """Wrap `command` to expand ~ in paths and print the log, and add --encoding if it `reads_files`."""

    @wraps(command)
    def invoke_command(encoding: str | None = None, **arguments: Any) -> None:
        # The shell does not expand the ~ in --out=~/results.
        arguments = {
            name: value.expanduser() if isinstance(value, Path) else value for name, value in arguments.items()
        }
        with assumed_encoding(encoding), _print_log_records(arguments.get("as_json", False)):
            command(**arguments)

    if reads_files:
        command_signature = signature(command)
        encoding_parameter = Parameter("encoding", Parameter.KEYWORD_ONLY, default=None, annotation=Encoding)
        parameters = [*command_signature.parameters.values(), encoding_parameter]
        invoke_command.__signature__ = command_signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        invoke_command.__annotations__ = {**command.__annotations__, "encoding": Encoding}
    return invoke_command


@contextmanager
def _print_log_records(as_json: bool) -> Iterator[None]:
    """Print log records within the block, on stderr if `as_json`. Repeats below ERROR level are dropped."""
    printed_lines = set()

    class DeduplicatingHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if (line := self.format(record)) not in printed_lines or record.levelno >= logging.ERROR:
                printed_lines.add(line)
                print(line, file=sys.stderr if as_json or record.levelno > logging.INFO else sys.stdout)

    logger, handler = logging.getLogger("first72"), DeduplicatingHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


for module_info in iter_modules(commands.__path__):
    function = import_module(f"{commands.__name__}.{module_info.name}").run_command
    app.command(module_info.name, short_help=function.__doc__)(
        _add_common_options(function, module_info.name not in ("list", "reproduce"))
    )


@cache
def _build_command() -> Any:
    return typer.main.get_command(app)


def main() -> None:
    """Run the command line. Exit with status 2 on an InputError or OSError, and 1 on any other exception."""
    if isinstance(sys.stdout, TextIOWrapper):  # Avoid UnicodeEncodeError on consoles that are not UTF-8.
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.stdout, sys.stderr = EscapingStream(stdout := sys.stdout), EscapingStream(stderr := sys.stderr)
    try:
        _build_command()(prog_name="first72")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except Exception:
        traceback.print_exc()  # through EscapingStream, as the message may contain user text
        sys.exit(1)
    finally:
        sys.stdout, sys.stderr = stdout, stderr
