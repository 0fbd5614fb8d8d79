"""The result of shift planning, as tables, text and files."""

import tempfile
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from first72.errors import InputError
from first72.files.outputs import Outputs
from first72.files.write import write_table, write_text
from first72.geo import Floats
from first72.scenarios.scenario import Scenario
from first72.scenarios.template import format_scenario
from first72.studies.runs.diagnosis import Diagnosis
from first72.studies.runs.precision import estimate_precision
from first72.studies.shifts.request import ShiftRequest
from first72.studies.shifts.roster import build_roster_scenario

FILES = SHEET_FILE, ROSTER_FILE, SCENARIO_FILE = "shifts.csv", "roster.csv", "scenario.toml"
UNDATED_NOTE = (
    "The scenario has no start, so these times go by the sun and may be an hour or two off the clock. "
    'Give it one, as in start = "2030-10-30 06:00 Europe/Rome".'
)


class Outcome(NamedTuple):
    """The simulated performance of a roster. The fields are those of Shifts."""

    share: float
    share_low: float
    share_high: float
    right: float
    fresh: float
    wrong: float
    precision: float | None

    @classmethod
    def from_runs(cls, runs: pd.DataFrame, shares: Floats) -> Outcome:
        """Return the outcome of `runs`, given equally likely fresh `shares`."""
        right, fresh, wrong = runs[["right", "fresh", "wrong"]].mean().tolist()
        median, low, high = np.quantile(shares, [0.5, 0.1, 0.9]).tolist()
        return cls(median, low, high, right, fresh, wrong, estimate_precision(runs).pooled if right + wrong else None)

    @property
    def text(self) -> str:
        precision = "" if self.precision is None else f" ({self.precision:.1%} precision)"
        return (
            f"A typical run gives {self.share:.0%} of the placeable photos a fresh pin, and releases "
            f"{self.right:,.0f} right and {self.wrong:,.0f} wrong pins in all{precision}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Shifts:
    """A shift plan. If `limit` is set, the target share is unreachable and `sheet` is close to the best possible."""

    _request: ShiftRequest
    sheet: pd.DataFrame
    """A row for each shift: its people, its start and end in each zone and in hours, and the photos posted in it."""
    roster: pd.DataFrame
    """A row for each person and shift."""
    finding: str
    _notes: list[str]
    diagnosis: Diagnosis | None  # of a poor result or an unreachable share
    share: float  # of the placeable photos, in a typical run;
    share_low: float  # 8 runs in 10 are between these
    share_high: float
    right: float
    fresh: float
    wrong: float
    precision: float | None
    # With a target share:
    target_share: float | None = None
    confidence: float | None = None
    limit: str | None = None  # "photos", "budget" or "crowd"
    flat_people: int | None = None  # on every shift that has photos, for the same share; None if that is out of reach
    flat_person_hours: float | None = None
    # With a team:
    even_fresh: float | None = None  # the fresh pins of even shifts with the same people and hours
    five_more_fresh: float | None = None  # the fresh pins that five more people would add

    @property
    def scenario(self) -> Scenario:
        return self._request.scenario

    @property
    def policy(self) -> str:
        return self._request.policy.label

    @property
    def seed(self) -> int:
        return self._request.seed

    @property
    def has_sheet(self) -> bool:
        """Whether the sheet is worth using: it has no limit, or at least a typical run reaches the target share."""
        return self.limit is None or self.share >= (self.target_share or 0)

    @property
    def person_hours(self) -> float | None:
        return None if self.limit else float((self.roster["end_hour"] - self.roster["start_hour"]).sum())

    @property
    def start_columns(self) -> list[str]:
        """The names of the sheet's start-time columns: at the disaster, then in each zone."""
        return [column for column in self.sheet if column.partition(" ")[0] == "start"]

    @property
    def caveats(self) -> list[str]:
        is_undated = self.scenario.start is None and self.has_sheet
        return [caveat for caveat in (*self._notes, UNDATED_NOTE * is_undated) if caveat]

    @property
    def summary(self) -> dict[str, Any]:
        """What `shifts --json` prints."""
        fields = {
            name: value for name, value in vars(self).items() if name[0] != "_" and name not in ("sheet", "roster")
        }
        return fields | {
            "scenario": self.scenario.name,
            "policy": self.policy,
            "seed": self.seed,
            "person_hours": self.person_hours,
            "diagnosis": self.diagnosis and self.diagnosis._asdict(),
            "caveats": self.caveats,
            "shifts": self.sheet.to_dict("records"),
        }

    def save(self, directory: str | Path, overwrite: bool = False) -> Path:
        """Write the sheet, the roster and a scenario that simulates it.

        Args:
            directory: The output directory.
            overwrite: Replace existing files that were edited or written by something else.

        Returns:
            The path of the scenario file.

        Raises:
            InputError: If the target share is unreachable, or a file cannot be replaced.
        """
        if not self.has_sheet:
            raise InputError(f"There are no shifts to save. {self.finding}")
        directory = Path(directory).expanduser()
        with Outputs("shifts", [directory / name for name in FILES], self.scenario.get_input_paths(), overwrite):
            self.write_files(directory)
        return directory / SCENARIO_FILE

    def write_files(self, directory: Path) -> None:
        """Write the `FILES` to `directory`. The caller must hold an `Outputs` context that lists them."""
        with tempfile.TemporaryDirectory(prefix="first72-") as temporary_directory:
            roster_path = Path(temporary_directory, ROSTER_FILE).resolve()
            roster_scenario = build_roster_scenario(self.scenario, self.roster, roster_path)
            spec = self._request.policy.spec
            roster_scenario = roster_scenario.with_overrides({"policy": spec} if isinstance(spec, str) else None)
        write_table(self.sheet, directory / SHEET_FILE)
        write_table(self.roster, directory / ROSTER_FILE)
        # Only the roster's path is relative, so that the directory can be moved.
        write_text(
            directory / SCENARIO_FILE, format_scenario(roster_scenario).replace(roster_path.as_posix(), ROSTER_FILE)
        )

    def __repr__(self) -> str:
        return self.finding

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.finding)}</p>{self.sheet.to_html(index=False)}"
