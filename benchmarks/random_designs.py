"""Seeded random graphs through the build and the audit, also with stalls and doubled pipeline depths.

python -m benchmarks.random_designs [COUNT [FIRST_SEED]]
"""

import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from convloom import ConvloomError
from tests.designs import check_design, random_project


def problems_of(seed: int) -> list[str]:
    # Some graphs draw two-bit weights on purpose.
    warnings.filterwarnings("ignore", "accuracy has collapsed")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            return list(check_design(random_project(seed, Path(scratch)), Path(scratch, "built")))
        except ConvloomError as error:
            return [str(error)]


def main(count: int = 200, first_seed: int = 0) -> int:
    seeds = range(first_seed, first_seed + count)
    failed = 0
    with ProcessPoolExecutor() as pool:
        for seed, problems in zip(seeds, pool.map(problems_of, seeds), strict=True):
            failed += bool(problems)
            for problem in problems:
                print(f"seed {seed}: {problem}", flush=True)
    print(f"{count - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
