"""Seeded random graphs through the build and the audit, also with stalls and doubled pipeline depths.

python -m benchmarks.random_designs [COUNT [FIRST_SEED]] [--engines | --rings]

With --engines they run on random tiled engines whose memories are barely large enough. With --rings, every
convolution that can takes one tap at a time from a ring.
"""

import argparse
import functools
import sys
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from convloom import ConvloomError
from tests.designs import check_design, check_rings, random_project
from tests.engines import check_engine


def check_stream(seed: int, folder: Path) -> list[str]:
    return list(check_design(random_project(seed, folder), folder / "built"))


def problems_of(check: Callable[[int, Path], list[str]], seed: int) -> list[str]:
    # Some graphs draw two-bit weights on purpose.
    warnings.filterwarnings("ignore", "accuracy")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            return check(seed, Path(scratch))
        except ConvloomError as error:
            return [str(error)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=200)
    parser.add_argument("first_seed", type=int, nargs="?", default=0)
    for flag, kind in (("--engines", check_engine), ("--rings", check_rings)):
        parser.add_argument(flag, dest="check", action="store_const", const=kind, default=check_stream)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.count)
    check = functools.partial(problems_of, options.check)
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
