import os
import shutil
import subprocess
import sys

from first72 import compiled

PROGRAM = """
from first72.compiled import kernel
import numba.core.caching
if {is_cache_disabled}:
    numba.core.caching.CacheImpl._locator_classes = []
def double(x):
    return 2 * x
double.__module__ = "first72.compiled"
print(kernel(double)(21))
"""


def run_program(directory, is_cache_disabled):
    """Run PROGRAM in `directory` and return its stderr."""
    script = directory / "program.py"
    if not script.exists():
        script.write_text(PROGRAM.format(is_cache_disabled=is_cache_disabled))
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "cache")}
    process = subprocess.run([sys.executable, script], capture_output=True, text=True, env=environment)
    assert process.stdout == "42\n", process.stderr
    return process.stderr


def test_only_the_first_run_compiles_and_it_says_so(tmp_path):
    assert "compiling" in run_program(tmp_path, False)
    assert run_program(tmp_path, False) == ""


def test_a_kernel_runs_without_a_cache_directory(tmp_path):
    assert "NUMBA_CACHE_DIR" in run_program(tmp_path, True)


def test_a_constant_edited_in_another_file_reaches_a_cached_kernel(tmp_path):
    package = tmp_path / "first72"
    package.mkdir()
    shutil.copy(compiled.__file__, package)
    kernel_source = (
        "from first72.compiled import kernel\nfrom first72.between import LEAST\nleast = kernel(lambda: LEAST)\n"
    )
    for name, source in {
        "__init__": "",
        "uses": kernel_source,
        "between": "from first72.constants import LEAST\n",
    }.items():
        (package / f"{name}.py").write_text(source)
    for value in ("1", "22"):
        (package / "constants.py").write_text(f"LEAST = {value}\n")
        program = [sys.executable, "-c", "from first72.uses import least; print(least())"]
        assert subprocess.run(program, cwd=tmp_path, capture_output=True, text=True).stdout == value + "\n"
