"""Random graphs, lanes, boards and bit widths from end to end. benchmarks/random_designs.py runs many more."""

import pytest

from tests.designs import check_design, random_project

pytestmark = pytest.mark.filterwarnings("ignore:accuracy has collapsed")


@pytest.mark.parametrize("seed", range(12))
def test_a_random_design_is_exact_and_keeps_its_plan(tmp_path, seed):
    assert check_design(random_project(seed, tmp_path), tmp_path / "built") == []
