import threading
from importlib.metadata import version

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from first72.studies.runs.fingerprints import compute_fingerprint, hash_value, read_dependency_versions
from first72.studies.runs.policies import expand_policies, label_policies

NOTEBOOK = """
import dataclasses, functools
import numpy as np
import first72

LIMIT = 3
REPS = 20

@functools.cache
def enough(count):
    return count >= LIMIT

@dataclasses.dataclass
class Mine(first72.Policy):
    patience: int = 4
    towns = {"a", "b"}

    def should_release(self, photo, board):
        return enough(len([answer for answer in photo.answers if answer != 8])) or super().should_release(photo, board)

policy = Mine(5)
policy.table = np.array([1.5, 2])
policy.rule = lambda photo: photo.priority > 7
"""


def hash_notebook_policy(text):
    cells = {"__name__": "__main__"}
    exec(text, cells)
    return hash_value(cells["policy"])


def test_running_a_cell_again_or_editing_other_cells_changes_nothing():
    assert hash_notebook_policy(NOTEBOOK) == hash_notebook_policy("\n\n" + NOTEBOOK.replace("REPS = 20", "REPS = 40"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Mine(5)", "Mine(6)"),
        ('"b"', '"c"'),
        ("!= 8", "!= 9"),
        ("1.5", "2.5"),
        ("> 7", "> 8"),
    ],
)
def test_an_edit_to_a_policys_methods_or_attributes_changes_its_digest(old, new):
    assert hash_notebook_policy(NOTEBOOK) != hash_notebook_policy(NOTEBOOK.replace(old, new))


def test_built_in_policies_and_scenarios_are_cacheable(small_scenario):
    policies = [entry.create_policy() for entry in label_policies([*expand_policies("all", small_scenario), "machine"])]
    assert compute_fingerprint([small_scenario, policies]).is_cacheable
    assert len(set(map(hash_value, policies))) == len(policies)


@pytest.mark.parametrize("value", [threading.Lock(), np.random.default_rng(1), lambda: 1, len, np.load])
def test_a_cyclic_list_with_a_foreign_object_is_not_cacheable(value):
    values = [value]
    values.append(values)
    assert not compute_fingerprint(values).is_cacheable


def test_direct_and_transitive_dependencies_are_in_the_key_and_test_tools_are_not():
    versions = read_dependency_versions()
    assert versions.items() >= {name: version(name) for name in ("scipy", "numba", "simpy", "llvmlite")}.items()
    assert "pytest" not in versions


DATA = st.recursive(st.none() | st.integers() | st.text(max_size=3), lambda inner: st.lists(inner, max_size=3))


@given(DATA, DATA)
def test_digests_are_equal_if_and_only_if_the_data_is_equal(first, second):
    assert (hash_value(first) == hash_value(second)) == (first == second)
