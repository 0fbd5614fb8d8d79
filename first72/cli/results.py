"""The results directory of a command that simulates a scenario."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from first72.cli.output import print_json
from first72.files.outputs import Outputs
from first72.scenarios.scenario import Scenario
from first72.studies.runs.fingerprints import hash_value
lazy from first72.report import html

RESULTS_DIRECTORY = Path("first72-results")
REPORT_FILE_NAME = "report.html"


class ResultsDirectory:
    """The directory `out`, or by default one named after a hash of `identity`, the inputs that determine the result.

    The constructor raises InputError if `file_names` or the report would replace a user's file without `overwrite`.
    """

    def __init__(
        self,
        command: str,
        scenario: Scenario,
        identity: Any,
        file_names: Iterable[str],
        out: Path | None,
        report: bool,
        overwrite: bool,
    ) -> None:
        slug = re.sub(r"\W+", "-", scenario.name.lower()).strip("-")[:40] or "scenario"
        self.path = out or RESULTS_DIRECTORY / f"{slug}-{command}-{hash_value(identity)[:10]}"
        self.has_report = report
        paths = [self.path / name for name in (*file_names, *[REPORT_FILE_NAME] * report)]
        self._outputs = Outputs(
            command, paths, scenario.get_input_paths(), overwrite, outdated=[self.path / REPORT_FILE_NAME]
        )

    @contextmanager
    def write_outputs(self, result: Any) -> Iterator[None]:
        """Commit the files written in the block, together with the report of `result` unless that is None."""
        with self._outputs:
            yield
            if self.has_report and result is not None:
                html.write_report(result, self.path / REPORT_FILE_NAME, overwrite=True)

    def print_result(
        self, summary: dict[str, Any], print_tables: Callable[[], None], as_json: bool, has_files: bool = True
    ) -> None:
        """Print `summary` if `as_json`, or else call `print_tables`; then print the output path if `has_files`."""
        if as_json:
            print_json(summary | {"folder": self.path})
        else:
            print_tables()
        if has_files:
            location = f"Report: {self.path / REPORT_FILE_NAME}" if self.has_report else f"Results: {self.path}"
            print(location, file=sys.stderr if as_json else sys.stdout)
