"""From a quantized model and the settings to the best tiled design, or the smallest and why it does not fit."""

from dataclasses import replace
from functools import cached_property

from convloom.errors import FitError, ProjectError
from convloom.planner.request import Request
from convloom.planner.target.boards import Board
from convloom.planner.target.resources import Resources
from convloom.planner.tiled.engine import Engine
from convloom.planner.tiled.hardware.headroom import with_headroom
from convloom.planner.tiled.plan import TiledPlan
from convloom.planner.tiled.search.sizing import EngineSearch
from convloom.planner.words.diagnosis import larger_board, raised_budget, shortfall

_WAITING_SHARE = 0.25  # of the cycles: from here on the memory is named as the limit
_NEARLY_SPENT = 0.7  # of a budget


class TiledPlanner:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._pins = {name: layer.tile for name, layer in request.settings.layers.items() if layer.tile}

    @cached_property
    def _search(self) -> EngineSearch:
        request = self._request
        return EngineSearch(request.model, request.board, request.clock_mhz, self._pins)

    def best(self) -> TiledPlan | None:
        """For the wish, or the fastest if none is fast enough. An engine's latency is its time for a frame."""
        request = self._request
        goal, max_cycles = request.wish
        engine = self._search.least_area(request.budget, max_cycles) if goal == "area" else None
        if engine is None:
            return self.fastest()
        engine = replace(engine, hardware=with_headroom(engine.hardware, request.budget, lut_share=0))
        return TiledPlan(**request.common(), engine=engine, bound_cycles=engine.cycles, limited_by="area")

    def fastest(self) -> TiledPlan | None:
        budget = self._request.budget
        engine = self._search.fastest(budget)
        if engine is None:
            return None
        return TiledPlan(
            **self._request.common(),
            engine=replace(engine, hardware=with_headroom(engine.hardware, budget)),
            smaller_engines=lambda: self._search.curve(budget, engine),
            bound_cycles=self._search.bound_cycles(budget),
            limited_by=self._limit(engine),
        )

    def _limit(self, engine: Engine) -> str:
        busy = sum(layer.busy_cycles for layer in engine.layers.values())
        if busy < (1 - _WAITING_SHARE) * engine.cycles:
            return "bandwidth"
        used, budget = engine.hardware.resources, self._request.budget
        share, key = max((used.dsp / max(budget.dsp, 1), "dsp"), (used.lut / budget.lut, "lut"))
        return key if share >= _NEARLY_SPENT else "shape"

    def smallest(self) -> TiledPlan:
        """For a budget that no engine meets. Every suggestion has been planned."""
        request = self._request
        board, budget = request.board, request.budget
        hardware = self._search.smallest(budget)
        engine = hardware and Engine.plan(hardware, self._pins)
        if not hardware or not engine:
            raise self._unbuildable()

        def fits_board(other: Board, allowance: Resources) -> bool:
            clock_mhz = request.settings.clock_mhz or other.clock_mhz
            return bool(EngineSearch(request.model, other, clock_mhz, self._pins).fastest(allowance))

        raised = raised_budget(
            budget, hardware.resources, board, lambda wider: bool(self._search.fastest(wider))
        )
        remedies = [raised] if raised else []
        if self._pins and EngineSearch(request.model, board, request.clock_mhz, {}).fastest(budget):
            remedies.append("remove the `tile` pins under `layers`")
        remedies = remedies or larger_board(request.settings, board, fits_board)
        array = hardware.array
        problem = FitError(
            shortfall(request.settings, board, hardware.resources),
            cause=f"that is a tiled engine of {array.pixels} x {array.channels} x {array.channels} multipliers, "
            "with its memory ports and room for two of the smallest tiles",
            remedy=",\nor ".join(remedies)
            or "use a smaller input size: no built-in board holds this model's tiles",
        )
        return TiledPlan(
            **request.common(), engine=engine, bound_cycles=engine.cycles, limited_by="all", problem=problem
        )

    def _unbuildable(self) -> ProjectError | FitError:
        name = self._request.settings.model.name
        if self._pins:
            return ProjectError(
                f"no tiled engine can keep the `tile` pins of {', '.join(map(repr, self._pins))}",
                cause="m and n count whole blocks of 4, 8, 16 or 32 channels, and whole groups, or all channels; "
                "with n pinned, the Eltwise buffer must hold the tile's sums",
                remedy="pin multiples of the array's channels, or fewer rows and cols",
            )
        return FitError(
            f"{name} has a layer that is too large for the tiled engine on the {self._request.board.name}",
            cause="one block's kernel must fit half the weight ring, its rows the map memory, and a block of "
            "codes the memory bus",
            remedy="use a smaller input size, or pool before the first dense layer",
        )
