"""Boards are data: one YAML file each, built in or the user's own."""

import math
import re
from enum import Enum
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, computed_field, model_validator

from convloom.config.documents import YAML_SUFFIXES, read_mapping
from convloom.config.settings import Budget, Count, Positive, Section
from convloom.config.validation import shown, validate
from convloom.errors import ProjectError, did_you_mean
from convloom.planner.target.boards.top_level import ECP5_PART, TopLevel
from convloom.planner.target.families import Family, VendorName, built_in_families, find_family
from convloom.planner.target.resources import Resources

_MEMORY_EFFICIENCY = 0.7  # of the peak; AMD designs its controllers for about 75% (UG585)


class Zynq(Enum):
    """The kinds of chip with a processor, by how their parts' names begin."""

    SERIES_7 = r"x[acq]7z"
    ULTRASCALE = r"x[acq](zu|k2)"


class Board(Section):
    format: Literal[1, 2] = 2  # 1 has `dsp_type` in place of `family`
    name: str
    part: VendorName
    board_part: VendorName | None = None
    platform: VendorName | None = None  # the Vitis platform of a card that is run through XRT
    family: Family  # a file gives its name or its path
    dsp: Count
    bram18: Annotated[int, Field(ge=0)]
    uram: Annotated[int, Field(ge=0)] = 0
    lut: Count
    clock_mhz: Positive
    bus_bits: Literal[32, 64, 128, 256, 512]
    memory_gb_per_s: Positive | None = None  # without it the core has no memory port, and only streams
    pll_mhz: Positive | None = None  # a Zynq's I/O PLL, which the fabric's clock is divided from
    crystal_mhz: Positive | None = None  # a Zynq's reference clock, in place of the preset's
    buffer_mb: Count | None = None  # for a design's buffers: contiguous memory, or a card's one bank
    unconfirmed: tuple[str, ...] = ()  # keys whose values no source confirmed
    top_level: TopLevel | None = None  # with it, `convloom synth` makes a bitstream

    @model_validator(mode="after")
    def _top_level_suits(self) -> Self:
        if self.top_level and (self.has_vitis or not ECP5_PART.fullmatch(self.part)):
            raise ValueError(
                "should have a `top_level` only with the family ecp5, and a `part` in full, such as LFE5U-85F-6BG381C"
            )
        if self.top_level and self.memory_gb_per_s:
            raise ValueError("should have no `memory_gb_per_s`, since a `top_level` has no memory controller")
        return self

    @property
    def has_vitis(self) -> bool:
        """Any other board gets its core as Verilog, and no scripts for AMD's tools."""
        return self.family.vendor == "AMD"

    @property
    def zynq(self) -> Zynq | None:
        return next((kind for kind in Zynq if re.match(kind.value, self.part, re.IGNORECASE)), None)

    @property
    def flow(self) -> str:
        """Of Vitis HLS: a kernel for a card's platform, or an IP core for Vivado."""
        return "vitis" if self.platform else "vivado"

    @property
    def resources(self) -> Resources:
        return Resources(self.dsp, self.bram18, self.uram, self.lut)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def dsp_type(self) -> str:
        return self.family.dsp.primitive

    def memory_bytes_per_cycle(self, clock_mhz: float) -> float:
        """Without a memory, what a stream port in and one out can move."""
        if self.memory_gb_per_s is None:
            return 2 * self.bus_bits / 8
        return _MEMORY_EFFICIENCY * self.memory_gb_per_s * 1000 / clock_mhz

    @property
    def area_prices(self) -> tuple[float, ...]:
        """What one of each resource adds to `area`."""
        kinds = sum(count > 0 for count in self.resources)
        return tuple(1 / (kinds * max(count, 1)) for count in self.resources)

    def area(self, resources: Resources) -> float:
        """The mean of their shares of the chip's DSPs, block RAMs, URAMs if it has any, and LUTs."""
        return sum(count * price for count, price in zip(resources, self.area_prices, strict=True))

    def allowance(self, budget: Budget) -> Resources:
        """A budget in counts."""
        counts = []
        for key, available in self.resources._asdict().items():
            wanted: int | str = getattr(budget, key)
            count = wanted if isinstance(wanted, int) else math.floor(available * Fraction(wanted[:-1]) / 100)
            if count > available:
                raise ProjectError(
                    f"budget.{key} is {count:,}, and the {self.name} has {available:,}",
                    remedy=f"set budget.{key} to at most {available}, or choose a larger board",
                )
            counts.append(count)
        return Resources(*counts)


def _read_board(path: Path) -> Board:
    document = read_mapping(path)
    dsp_type = document.pop("dsp_type", None)
    if dsp_type is not None and "family" not in document:
        document["family"] = _family_with_dsp(dsp_type, path)
    elif isinstance(name := document.get("family"), str | int):
        document["family"] = find_family(str(name), path)
    board = validate(document, Board, str(path))
    if dsp_type not in (None, board.dsp_type):
        raise ProjectError(
            f"{path}: `dsp_type` is {shown(dsp_type)}, and its family has the {board.dsp_type}",
            remedy="remove `dsp_type`: `family` takes its place",
        )
    return board


def _family_with_dsp(dsp_type: object, path: Path) -> Family:
    families = built_in_families()
    for family in families.values():
        if family.dsp.primitive == dsp_type:
            return family
    raise ProjectError(
        f"{path}: `dsp_type` is {shown(dsp_type)}, which no built-in family has",
        remedy=f"in its place set `family` to {', '.join(families)} or the path of a family file",
    )


def _built_in_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def built_in_boards() -> dict[str, Board]:
    """By name, smallest first."""
    boards = {name: _read_board(path) for name, path in _built_in_files().items()}
    return dict(sorted(boards.items(), key=lambda item: (item[1].lut, item[0])))


def find_board(name: str) -> Board:
    """A built-in board, or the one in a YAML file."""
    if name.lower().endswith(YAML_SUFFIXES):
        return _read_board(Path(name))
    files = _built_in_files()
    if name.lower() not in files:
        raise ProjectError(
            f"board: there is no built-in board {name!r}",
            cause=f"the built-in boards are {', '.join(files)}",
            remedy=did_you_mean(name, files)
            + "For another board, give the path of a .yaml file with these keys:\n"
            + ", ".join(key for key, field in Board.model_fields.items() if field.is_required()),
        )
    return _read_board(files[name.lower()])
