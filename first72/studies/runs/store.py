"""On-disk storage of run results, with checksums."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zlib import crc32

from first72.files.outputs import write_atomically
from first72.files.write import write_text
from first72.studies.runs.task import RunFailure, RunOutput

RECEIPT_SUFFIX, FAILURE_SUFFIX = ".receipt.json", ".failed.json"


class Store:
    """A run is a set of files that share a name. Its receipt is written last, so a study can be killed at any time."""

    def __init__(self, study_directory: str | Path) -> None:
        self.directory = Path(study_directory).expanduser() / "runs"
        self.saved_names: set[str] = set()
        """The runs that this object saved. They stay complete if a concurrent command deletes their receipts."""

    def get_path(self, name: str, suffix: str) -> Path:
        """Return the path of the file of the run `name` that has `suffix`."""
        return self.directory / f"{name}{suffix}"

    def save_result(self, name: str, result: RunOutput | RunFailure) -> None:
        """Write the files and receipt of the run `name`, or its failure record if `result` is a RunFailure."""
        if isinstance(result, RunFailure):
            write_text(self.get_path(name, FAILURE_SUFFIX), json.dumps(asdict(result), indent=1))
            return
        for suffix, contents in result.files.items():
            with write_atomically(self.get_path(name, suffix)) as temporary_path:
                temporary_path.write_bytes(contents)
        checksums = {suffix: crc32(contents) for suffix, contents in result.files.items()}
        self.get_path(name, FAILURE_SUFFIX).unlink(missing_ok=True)
        write_text(
            self.get_path(name, RECEIPT_SUFFIX),
            json.dumps({"checksums": checksums, "software": result.software_digest}),
        )
        self.saved_names.add(name)

    def is_complete(self, name: str) -> bool:
        """Return whether the run `name` has a receipt, and files that match its checksums."""
        if name in self.saved_names:
            return True
        try:
            checksums = read_json(self.get_path(name, RECEIPT_SUFFIX))["checksums"]
            return all(crc32(self.get_path(name, suffix).read_bytes()) == checksums[suffix] for suffix in checksums)
        except OSError, KeyError:
            return False

    def read_software_digest(self, name: str) -> str | None:
        """Return the digest of the software that computed the run `name`, or None if it has no receipt."""
        return read_json(self.get_path(name, RECEIPT_SUFFIX)).get("software")

    def invalidate_run(self, name: str) -> None:
        """Delete the receipt of the run `name`, so that it is neither read nor reused."""
        self.get_path(name, RECEIPT_SUFFIX).unlink(missing_ok=True)

    def read_failure(self, name: str) -> RunFailure | None:
        """Return the recorded failure of the run `name`, or None."""
        try:
            return RunFailure(**read_json(self.get_path(name, FAILURE_SUFFIX)))
        except TypeError:  # the record is missing or corrupt
            return None


def read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object at `path`, or an empty dict if the file is missing or corrupt."""
    try:
        return dict(json.loads(path.read_bytes()))
    except OSError, ValueError, TypeError:
        return {}
