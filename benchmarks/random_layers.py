"""Seeded random graphs over every kind of layer, through the build and the audit in both architectures.

python -m benchmarks.random_layers [COUNT [FIRST_SEED]]
"""

import itertools
import sys
import tempfile
from pathlib import Path

from convloom import ConvloomError
from tests.designs import check_design
from tests.random_layers import layered_project


def problems_of(seed: int, architecture: str) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            return list(
                check_design(layered_project(seed, Path(scratch), architecture), Path(scratch, "built"))
            )
        except ConvloomError as error:
            return [str(error)]


def main(count: int = 56, first_seed: int = 0) -> int:
    failed = 0
    for seed, architecture in itertools.product(range(first_seed, first_seed + count), ("stream", "tiled")):
        problems = problems_of(seed, architecture)
        failed += bool(problems)
        for problem in problems:
            print(f"seed {seed}, {architecture}: {problem}", flush=True)
    print(f"{2 * count - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
