"""Seeded random graphs through the build and the audit, also with stalls and doubled pipeline depths.

python -m benchmarks.random_designs [COUNT [FIRST_SEED]] [--engines]

With --engines they run on random tiled engines whose memories are barely large enough.
"""

import argparse
import functools
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from convloom import ConvloomError
from tests.designs import check_design, random_project
from tests.engines import check_engine


def problems_of(seed: int, engines: bool) -> list[str]:
    # Some graphs draw two-bit weights on purpose.
    warnings.filterwarnings("ignore", "accuracy")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            if engines:
                return list(check_engine(seed, Path(scratch)))
            return list(check_design(random_project(seed, Path(scratch)), Path(scratch, "built")))
        except ConvloomError as error:
            return [str(error)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=200)
    parser.add_argument("first_seed", type=int, nargs="?", default=0)
    parser.add_argument("--engines", action="store_true")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.count)
    check = functools.partial(problems_of, engines=options.engines)
    failed = 0
    with ProcessPoolExecutor() as pool:
        for seed, problems in zip(seeds, pool.map(check, seeds), strict=True):
            failed += bool(problems)
            for problem in problems:
                print(f"seed {seed}: {problem}", flush=True)
    print(f"{len(seeds) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
