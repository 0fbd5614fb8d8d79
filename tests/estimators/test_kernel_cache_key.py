"""The files on which a kernel's cache key depends."""

from pathlib import Path

import pytest

from first72 import compiled, geo


@pytest.mark.parametrize("statement", ["from first72.geo import to_xyz", "from first72 import geo"])
@pytest.mark.parametrize("prefix", ["", "lazy "])
def test_eager_and_lazy_imports_are_dependencies(tmp_path, prefix, statement):
    source = tmp_path / "module.py"
    source.write_text(f"import math\n{prefix}{statement}\n")
    assert compiled._find_imported_files(source) == [Path(geo.__file__)]
