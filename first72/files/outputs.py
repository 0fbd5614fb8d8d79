"""Commits a command's output files atomically, and never overwrites a file that the command did not write.

Each directory has a hidden manifest of the files written there, with their digests. A file that is unlisted or modified
belongs to the user. The manifest is append-only, so it survives concurrent and killed commands.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from uuid import uuid4

from first72.errors import InputError

MANIFEST_NAME = ".first72-written"
_active_outputs: ContextVar[Outputs | None] = ContextVar("active_outputs", default=None)


class Outputs:
    """A transaction over the output `paths` of `command`. Construct it early to validate them; write inside `with`.

    A path among `inputs` is rejected, and so is a user's file unless `overwrite` is set. A path that is left unwritten,
    or is listed in `outdated`, is removed if it holds the command's unmodified earlier output.
    """

    def __init__(
        self,
        command: str,
        paths: Iterable[str | Path],
        inputs: Iterable[str | Path | None] = (),
        overwrite: bool = False,
        outdated: Iterable[str | Path] = (),
    ) -> None:
        self.command, self.overwrite = command, overwrite
        self.paths = {_resolve_path(path): path for path in paths}
        self.inputs = [source for source in inputs if source is not None]
        self.managed_paths = [*self.paths, *map(_resolve_path, outdated)]
        self.staged_files: dict[Path, Path] = {}
        self._validate_paths()

    def _validate_paths(self) -> None:
        """Raise InputError if an output path is an input, is not writable, or holds a user's file."""
        for target, path in self.paths.items():
            check_not_input(path, self.inputs)
            _check_writable(target, path)
            has_content = target.exists() and target.stat().st_size
            if has_content and not self.overwrite and not self._is_unmodified_output(target):
                raise InputError(
                    f"{path} exists, and is not an unmodified output of `first72 {self.command}`. "
                    "Choose another path, or pass --overwrite to replace it."
                )

    def _make_manifest_entry(self, target: Path, content_path: Path) -> bytes:
        """Return the manifest line that records the content of `content_path` as this command's `target`."""
        with content_path.open("rb") as file:
            return f"{hashlib.file_digest(file, 'sha256').hexdigest()} {self.command} {target.name!a}".encode()

    def _is_unmodified_output(self, target: Path) -> bool:
        """Return whether the manifest lists the present content of `target` as written by this command."""
        return self._make_manifest_entry(target, target) in _read_manifest_entries(target)

    def __enter__(self) -> None:
        self._validate_paths()  # the files may have changed since construction
        self._token = _active_outputs.set(self)

    def __exit__(self, exception_type: type | None, *_: object) -> None:
        _active_outputs.reset(self._token)
        with ExitStack() as cleanup:
            staged_files, self.staged_files = self.staged_files, {}
            for temporary_path in staged_files.values():
                cleanup.callback(temporary_path.unlink, missing_ok=True)
            if exception_type is None:
                self._commit_files(staged_files, cleanup)

    def _commit_files(self, staged_files: dict[Path, Path], cleanup: ExitStack) -> None:
        """Move `staged_files` to their targets and remove stale outputs, or roll back. `cleanup` deletes backups."""
        retained_paths = {*staged_files, *map(_resolve_path, self.inputs)}
        stale_paths = [
            path
            for path in self.managed_paths
            if path not in retained_paths and path.is_file() and self._is_unmodified_output(path)
        ]
        with ExitStack() as rollback:
            for target in (*staged_files, *stale_paths):
                with _translate_os_errors(self.paths.get(target, target)):
                    if target in staged_files:
                        _append_manifest_entry(target, self._make_manifest_entry(target, staged_files[target]))
                    if target.exists():
                        cleanup.callback((backup := _make_temporary_path(target)).unlink, missing_ok=True)
                        rollback.callback(target.replace(backup).replace, target)
                    if target in staged_files:
                        rollback.callback(staged_files[target].replace(target).unlink)
            rollback.pop_all()


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` on success: immediately, or when the active Outputs commits."""
    target, outputs = _resolve_path(path), _active_outputs.get()
    _check_writable(target, path)
    temporary_path = _make_temporary_path(target)
    with _translate_os_errors(path), ExitStack() as cleanup:
        target.parent.mkdir(parents=True, exist_ok=True)
        cleanup.callback(temporary_path.unlink, missing_ok=True)
        yield temporary_path
        if target.exists():
            shutil.copymode(target, temporary_path)
        if outputs is None or target not in outputs.paths:
            temporary_path.replace(target)
        elif outputs.staged_files.setdefault(target, temporary_path) == temporary_path:
            cleanup.pop_all()
        else:
            temporary_path.replace(outputs.staged_files[target])


def check_not_input(output: str | Path, inputs: Iterable[str | Path | None]) -> None:
    """Raise InputError if `output` is one of `inputs`, under any name or link."""
    for source in filter(None, inputs):
        with suppress(OSError):
            if _resolve_path(output).samefile(_resolve_path(source)):
                raise InputError(f"Writing {output} would overwrite the input {source}. Choose another name.")


def _resolve_path(path: str | Path) -> Path:
    return Path(os.path.realpath(Path(path).expanduser()))


def _make_temporary_path(target: Path) -> Path:
    """Return a unique hidden path in the directory of `target`."""
    return target.with_name(f".first72-{uuid4().hex}.tmp")


@contextmanager
def _translate_os_errors(path: str | Path) -> Iterator[None]:
    """Convert an OSError in the block to an InputError that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def _check_writable(target: Path, path: str | Path) -> None:
    """Raise InputError, naming the user's `path`, unless the resolved `target` can be written as a file."""
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a directory or a device, not a regular file. Choose another name.")
    directory = next(parent for parent in target.parents if parent.exists())
    if not directory.is_dir():
        raise InputError(f"Cannot write {path}: {directory} is a file, not a directory.")
    for candidate in (target, directory):
        if candidate.exists() and not os.access(candidate, os.W_OK):
            raise InputError(f"Cannot write {path}: {candidate} is read-only.")


def _append_manifest_entry(target: Path, entry: bytes) -> None:
    """Add the line `entry` to the manifest beside `target`, unless it is there already."""
    if entry not in _read_manifest_entries(target):
        with target.with_name(MANIFEST_NAME).open("ab") as manifest:
            manifest.write(b"\n" + entry)


def _read_manifest_entries(target: Path) -> list[bytes]:
    """Return the lines of the manifest beside `target`."""
    manifest = target.with_name(MANIFEST_NAME)
    return manifest.read_bytes().splitlines() if manifest.is_file() else []
