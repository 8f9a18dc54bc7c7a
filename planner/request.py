"""What both architectures' planners start from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from convloom.config.settings import Settings
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.target.boards import Board
from convloom.planner.target.resources import Resources
from convloom.planner.wish import Wish


@dataclass(frozen=True, kw_only=True, eq=False)
class Request:
    model: QuantizedModel
    layer_macs: Mapping[str, int]
    settings: Settings
    board: Board

    @property
    def budget(self) -> Resources:
        return self.board.allowance(self.settings.budget)

    @property
    def clock_mhz(self) -> float:
        return self.settings.clock_mhz or self.board.clock_mhz

    @property
    def wish(self) -> Wish:
        return Wish.of(self.settings, self.clock_mhz)

    def common(self) -> dict[str, Any]:
        """The fields that every plan takes from here."""
        return {key: getattr(self, key) for key in ("model", "layer_macs", "board", "budget", "clock_mhz")}
