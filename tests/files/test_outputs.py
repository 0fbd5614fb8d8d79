"""No command destroys a file that it did not write."""

import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from first72.errors import InputError
from first72.files.outputs import Outputs
from first72.files.write import WRITERS, write_text


def write_outputs(directory, command="run", overwrite=False, **texts):
    with Outputs(command, [directory / "a", directory / "b"], overwrite=overwrite):
        for name, text in texts.items():
            write_text(directory / name, text)


def read_contents(directory):
    return {path.name: path.read_text() for path in directory.iterdir() if path.name != ".first72-written"}


def test_unmodified_outputs_are_replaced_or_removed_after_a_directory_move(tmp_path):
    write_outputs(tmp_path / "here", a="1", b="1")
    directory = (tmp_path / "here").rename(tmp_path / "there")
    write_outputs(directory, a="2")
    assert read_contents(directory) == {"a": "2"}


@pytest.mark.parametrize(("command", "edited"), [("run", "an edit"), ("run", "of b"), ("plan", "of a")])
def test_an_edited_or_renamed_file_or_another_commands_is_kept(tmp_path, command, edited):
    write_outputs(tmp_path, a="of a", b="of b")
    (tmp_path / "a").write_text(edited)
    with pytest.raises(InputError, match=r"a exists.*--overwrite"):
        write_outputs(tmp_path, command, a="2", b="2")
    assert read_contents(tmp_path) == {"a": edited, "b": "of b"}
    write_outputs(tmp_path, command, overwrite=True, a="2", b="2")
    write_outputs(tmp_path, command, a="3", b="3")


def test_file_created_after_validation_is_kept_and_overwrite_does_not_delete_it(tmp_path):
    outputs = Outputs("run", [tmp_path / "a"])
    (tmp_path / "a").write_text("theirs")
    with pytest.raises(InputError, match="exists"), outputs:
        write_text(tmp_path / "a", "ours")
    write_outputs(tmp_path, overwrite=True, b="2")
    assert read_contents(tmp_path) == {"a": "theirs", "b": "2"}


def test_outputs_commit_atomically(tmp_path, monkeypatch):
    write_outputs(tmp_path, a="1", b="1")
    with pytest.raises(TypeError):
        write_outputs(tmp_path, a="2", b=None)
    replace = Path.replace

    def replace_unless_locked(path, target):
        if path.name == "b":
            raise PermissionError(13, "Open in another program")
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="b: Open in another program"):
        patch.setattr(Path, "replace", replace_unless_locked)
        write_outputs(tmp_path, a="2", b="2")
    assert read_contents(tmp_path) == {"a": "1", "b": "1"}
    write_outputs(tmp_path, a="3", b="3")


@pytest.mark.parametrize("name", ["answers.csv", "run.json", "report.html"])
@pytest.mark.parametrize("has_manifest", [True, False])
def test_an_edited_file_is_never_overwritten_or_removed(tmp_path, name, has_manifest):
    texts = {
        "answers.csv": "photo\n",
        "report.html": '<meta name="generator" content="first72 run"></html>',
        "run.json": json.dumps({"first72": "run"}),
    }
    with Outputs("run", [tmp_path / file_name for file_name in texts]):
        for file_name, text in texts.items():
            write_text(tmp_path / file_name, text)
    if not has_manifest:
        (tmp_path / ".first72-written").unlink()
    path = tmp_path / name
    original = path.stat()
    path.write_text(edited := texts[name].replace(" ", "  ").replace("photo", "image"))
    os.utime(path, ns=(original.st_atime_ns, original.st_mtime_ns))
    with pytest.raises(InputError, match=f"{name} exists.*--overwrite"):
        Outputs("run", [path, tmp_path / "run.json"])
    with Outputs("run", [], outdated=[path]):
        pass
    assert path.read_text() == edited


FULL_DISK_SCRIPT = """
import sys, numpy, pandas, first72
from first72.files.write import WRITERS, write_table
for suffix in WRITERS:
    try:
        write_table(pandas.DataFrame(numpy.random.rand(300, 3), columns=["photo", "lat", "lon"]), "pins" + suffix)
    except first72.InputError as error:
        print(error)
"""


def test_a_full_disk_is_one_message_in_every_format(tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    command = [sys.executable, "-Bc", FULL_DISK_SCRIPT]
    result = subprocess.run(command, cwd=tmp_path, preexec_fn=limit_file_size, capture_output=True, text=True)
    assert result.stdout.splitlines() == [f"Cannot write pins{suffix}: File too large." for suffix in WRITERS]
    assert (result.stderr, read_contents(tmp_path)) == ("", {})


@pytest.mark.parametrize("lat", ["41", "\x1b[2J"])
def test_control_characters_are_escaped(cli, write_file, lat):
    name = "\x1b]0;title\x07\x9b\u202e"
    path = write_file(f"photo,{name},true_lat,true_lon,lat,lon\np,{name},41,19,{lat},19\n", f"{name}.csv")
    result = cli("evaluate", path, "--column", f"country={name}")
    assert "\\x1b]0;title" in result.stdout + result.stderr
    assert (result.stdout + result.stderr).replace("\n", "").isprintable()
