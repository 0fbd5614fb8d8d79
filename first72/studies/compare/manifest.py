"""The manifest of a study directory: its format version, identity, scenario and seeds."""

import json
import platform
import re
import shutil
from pathlib import Path
from typing import Any
from uuid import uuid4

from first72.errors import InputError
from first72.files.write import write_text
from first72.scenarios.overrides import resolve_references
from first72.scenarios.scenario import BUILT_IN_DIRECTORY, Scenario, ScenarioFile, build_scenario, to_json_value
from first72.studies.compare.design import Design
from first72.studies.runs.fingerprints import hash_software, hash_value, read_dependency_versions
from first72.studies.runs.seeds import derive_seeds
from first72.studies.runs.store import read_json

FORMAT_VERSION = 2  # format 1 has no receipts, confirmation seeds or user metrics
MANIFEST_PATH = "runs/manifest.json"
_RUN_FILE_PATTERN = re.compile(r"setup\d+-(rep|confirm)\d+\.(parquet|npz|receipt\.json|failed\.json)")
Manifest = dict[str, Any]


def build_manifest(design: Design) -> Manifest:
    """Return the manifest of the study that `design` defines."""
    scenarios = {id(scenario): scenario for scenario, _ in design.setups}
    # A directory is resumed only by a study with the same identity, which excludes the number of reps.
    identity = {
        "version of first72, Python or a dependency": hash_software(),
        "list of policies or sweep": hash_value([tuple(cell) for cell in design.cells]),
        "seed": hash_value([design.seed]),
        "scenario, input files or scenario's code": hash_value(list(map(hash_value, scenarios.values()))),
        "policies' code or parameters": hash_value([hash_value(policy) for _, policy in design.setups]),
        "metric of your own": hash_value(design.metrics),
    }
    return {
        "first72": "compare",
        "format": FORMAT_VERSION,
        "identity": identity,
        "versions": {"python": platform.python_version(), **read_dependency_versions()},
        "scenario": _serialize_scenario(design.scenario),
        "example_scenario": _serialize_scenario(design.setups[0].scenario),
        "input_hashes": [scenario.get_input_hashes() for scenario in scenarios.values()],
        "cells": [cell._asdict() for cell in design.cells],
        "seed": design.seed,
        "seeds": derive_seeds(design.seed, design.reps),
        "confirming_seeds": derive_seeds(design.seed, design.reps, "confirming"),
        "metrics": list(design.metrics),
    }


def read_manifest(directory: Path) -> Manifest:
    """Return the manifest in `directory`. Raise InputError if it is missing, corrupt or of a newer format."""
    manifest = read_json(directory / MANIFEST_PATH)
    if manifest.get("first72") != "compare":
        raise InputError(f"{directory} holds no study: {MANIFEST_PATH} is missing or corrupt.")
    if manifest["format"] > FORMAT_VERSION:
        raise InputError(
            f"{directory} has format {manifest['format']}; this first72 reads {FORMAT_VERSION}. Upgrade it."
        )
    return manifest


def claim_directory(directory: Path, manifest: Manifest, overwrite: bool) -> Manifest:
    """Create or resume the study of `manifest` in `directory`, and return the manifest with the most reps.

    If `directory` holds anything else, raise InputError or, with `overwrite`, delete the other study's runs.
    """
    if all(entry.name.startswith(".") for entry in directory.glob("*")):
        _create_manifest(directory / MANIFEST_PATH, manifest)
    stored = read_json(directory / MANIFEST_PATH)
    differences = [
        name for name, digest in manifest["identity"].items() if stored.get("identity", {}).get(name) != digest
    ]
    if differences and not overwrite:
        contents = (
            f"a different study, with another {differences[0]}"
            if "identity" in stored
            else "files that are not a study"
        )
        raise InputError(f"{directory} holds {contents}. Choose another directory, or pass --overwrite.")
    for path in (directory / MANIFEST_PATH).parent.glob("*") if differences else ():
        if _RUN_FILE_PATTERN.fullmatch(path.name):
            path.unlink()
    if not differences and len(stored["seeds"]) >= len(manifest["seeds"]):
        return stored
    write_text(directory / MANIFEST_PATH, json.dumps(manifest, indent=1))
    return manifest


def _create_manifest(path: Path, manifest: Manifest) -> None:
    """Write `manifest` to `path` by an atomic directory rename, so that only one concurrent command succeeds."""
    temporary_directory = path.parent.with_name(f".first72-{uuid4().hex}.tmp")
    try:
        write_text(temporary_directory / path.name, json.dumps(manifest, indent=1))
        temporary_directory.rename(path.parent)
    except OSError:
        if not path.exists():
            raise
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _serialize_scenario(scenario: Scenario) -> dict[str, Any]:
    """Return the manifest entry from which `scenario` can be rebuilt."""
    return {
        "name": scenario.name,
        "resolved": scenario.get_nested_values(),
        "input_hashes": scenario.get_input_hashes(),
        "path": scenario.origin.path.name if scenario.origin.is_built_in else str(scenario.origin.path),
        "text": scenario.origin.text,
        "given": {key: to_json_value(value) for key, value in scenario.explicit_values.items()},
    }


def rebuild_scenario(manifest: Manifest, entry_name: str) -> Scenario:
    """Return the scenario stored as `manifest[entry_name]`. Raise InputError if an input file has changed."""
    entry = manifest[entry_name]
    format_overrides = {"towns.geonames": False} if manifest["format"] == 1 else {}
    origin = ScenarioFile(BUILT_IN_DIRECTORY / entry["path"], entry["text"])  # a user's path is absolute
    scenario = build_scenario(origin, resolve_references(entry["given"] | format_overrides, origin.path.parent), set())
    if changed_keys := [
        key for key, digest in entry["input_hashes"].items() if scenario.get_input_hashes().get(key) != digest
    ]:
        raise InputError(f"The file of {changed_keys[0]} has changed since the study was run.")
    return scenario
