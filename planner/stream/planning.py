"""From a quantized model and the settings to the best stream design, or the smallest and why it does not fit."""

import bisect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from convloom.config.settings import LanePins
from convloom.errors import FitError
from convloom.network.geometry import ceil_div
from convloom.network.quantized import QuantizedConv
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.plan import Plan
from convloom.planner.request import Request
from convloom.planner.stream.logic.binary import with_single_bits
from convloom.planner.stream.logic.layout import lay_out
from convloom.planner.stream.pipeline import Pipeline
from convloom.planner.stream.plan import StreamPlan
from convloom.planner.stream.search.diagnosis import diagnose
from convloom.planner.stream.search.fabric import is_narrow, with_lut_multipliers
from convloom.planner.stream.search.goals.area import least_area
from convloom.planner.stream.search.goals.latency import least_latency
from convloom.planner.stream.search.layers import bus_widths
from convloom.planner.stream.search.serial_fallback import serial_fallback
from convloom.planner.stream.search.solver import StreamSearch, weight_rom_bits
from convloom.planner.stream.stages.stage import Stage
from convloom.planner.stream.whole import as_one_node, between_ports, logic_stage, sequencers
from convloom.planner.target.boards import Board
from convloom.planner.target.memories import max_rom_bits, scalar_bits
from convloom.planner.target.multipliers import lut_multipliers_keep
from convloom.planner.target.resources import Resources
from convloom.planner.wish import ANY_RATE

# Of the budget's LUTs, where they only stand in for DSPs. The rest is for the estimate's error.
_SPENT_SHARE = 0.9


class StreamPlanner:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._axis = request.settings.interface == "axis"
        self._pins = {name: layer.lanes for name, layer in request.settings.layers.items()}

    @property
    def weights_fit(self) -> bool:
        """Whether the budget could hold them if it held nothing else."""
        return weight_rom_bits(self._request.model) <= max_rom_bits(
            self._request.board.family, self._request.budget
        )

    def _searches(
        self, board: Board, budget: Resources, pins: Mapping[str, LanePins], *, at_any_cost: bool = False
    ) -> Iterator[StreamSearch]:
        model = self._request.model
        if self._request.settings.unroll == "optimal":
            pinned = {name for name, lanes in pins.items() if lanes != LanePins()}
            yield self._search(with_single_bits(model, pinned), board, budget, pins, at_any_cost=at_any_cost)
            return
        layers = [node for node in model.graph.nodes if isinstance(node, QuantizedConv)]
        for lanes in serial_fallback(layers, pins, budget.dsp):
            yield self._search(model, board, budget, lanes, at_any_cost=at_any_cost)

    def _search(
        self,
        model: QuantizedModel,
        board: Board,
        budget: Resources,
        pins: Mapping[str, LanePins],
        *,
        at_any_cost: bool = False,
    ) -> StreamSearch:
        """Unless `at_any_cost`, speed forgoes layers as logic, which are slow to plan, compile and simulate, and
        multipliers in LUTs that the clock has no time for."""
        settings = self._request.settings
        as_logic = at_any_cost or settings.optimize != "speed"
        keeps_clock = lut_multipliers_keep(board.family, settings.clock_mhz or board.clock_mhz)
        in_luts = as_logic or (keeps_clock and settings.unroll == "optimal")
        return StreamSearch(
            model, board, pins, axis=self._axis, in_luts=in_luts, as_logic=as_logic, has_dsps=budget.dsp > 0
        )

    def best(self, rival: Plan | None = None) -> StreamPlan | None:
        """For the wish, or the fastest if none is fast enough. It may give up on any that cannot beat the `rival`."""
        request = self._request
        wholes = list(filter(None, self._in_one_stage()))
        if request.wish.goal == "latency" and wholes and wholes[0].cycles_per_frame == 1:
            return wholes[0]
        for at_any_cost in (False, True):  # `min_fps` is refused only if no wish reaches it
            searches = self._searches(request.board, request.budget, self._pins, at_any_cost=at_any_cost)
            folded = self._best_of(searches, rival, sparing=request.wish.goal == "speed" and not at_any_cost)
            cycles = min(plan.cycles_per_frame for plan in (folded, rival) if plan) if folded else 0
            if request.wish.goal != "speed" or cycles <= request.wish.max_cycles:
                break
        plans = filter(None, (*wholes, folded))
        return min(plans, key=lambda plan: (request.wish.rank(plan), plan.area), default=None)

    def _in_one_stage(self) -> Iterator[StreamPlan | None]:
        """As logic and on a sequencer, where the wish or the budget calls for those and nothing asks for lanes."""
        request, model = self._request, self._request.model

        def best_with(stages: Sequence[Stage]) -> StreamPlan | None:
            return self._best_of(
                [self._search(as_one_node(model, stages), request.board, request.budget, {})], None
            )

        if request.settings.unroll != "optimal" or any(pins != LanePins() for pins in self._pins.values()):
            return
        if (request.wish.goal != "speed" or not request.budget.dsp) and (netlist := lay_out(model)):
            pipeline = between_ports(model, netlist, request.board) if self._axis else None
            if pipeline is None:
                yield best_with([logic_stage(model, netlist)])
            elif pipeline.resources.within(request.budget):
                yield self._plan(pipeline, 1, "clock")
        if request.wish.goal == "area" and (stages := sequencers(model)):
            yield best_with(stages)

    def _best_of(
        self, searches: Iterable[StreamSearch], rival: Plan | None, *, sparing: bool = False
    ) -> StreamPlan | None:
        """From the first search that finds any. If `sparing`, multipliers do not take the budget's last LUTs."""
        request = self._request
        goal, max_cycles = request.wish
        floor_cycles = 1 if self._axis else self._transfer_cycles()
        for search in searches:
            if goal == "area" and floor_cycles <= max_cycles:
                if pipeline := least_area(search, request.board, request.budget, max_cycles):
                    return self._plan(pipeline, pipeline.cycles, "area")
                if rival and rival.cycles_per_frame <= max_cycles:
                    continue
            rates = floor_cycles, rival.cycles_per_frame if rival else ANY_RATE
            plan = self._fastest(search, request.budget, *rates)
            spent = request.budget._replace(lut=int(_SPENT_SHARE * request.budget.lut))
            if sparing and plan and plan.limited_by == "dsp" and _multiplies_beyond(plan.pipeline, spent):
                plan = self._fastest(search, spent, *rates) or plan
            if plan and goal == "latency" and plan.cycles_per_frame <= max_cycles:
                pipeline = least_latency(search, request.budget, plan.pipeline, max_cycles)
                return self._plan(pipeline, min(plan.bound_cycles, pipeline.cycles), "latency")
            if plan:
                return plan
        return None

    def _fastest(
        self, search: StreamSearch, budget: Resources, floor_cycles: int, max_cycles: int
    ) -> StreamPlan | None:
        request = self._request
        if any(map(is_narrow, request.model.graph.nodes)):
            max_cycles = ANY_RATE  # a slower design may catch up with multipliers in LUTs
        outcome = search.fastest(budget, floor_cycles, max_cycles)
        if outcome is None:
            return None
        if request.settings.unroll != "optimal":
            return self._plan(*outcome, "rule")
        pipeline, bound_cycles = with_lut_multipliers(search, outcome, budget, floor_cycles)
        if pipeline.cycles <= floor_cycles:
            limited_by = "bandwidth" if floor_cycles > 1 else "clock"
        elif bound_cycles < pipeline.cycles:
            limited_by = "fifos"
        else:
            limited_by = search.limit(pipeline.cycles, budget)
        return self._plan(pipeline, bound_cycles, limited_by)

    def smallest(self, *, engine_fits: bool) -> StreamPlan:
        request = self._request
        pipeline, problem = diagnose(self._searches, request.settings, request.board, self._pins, engine_fits)
        return self._plan(pipeline, pipeline.cycles, "all", problem)

    def _plan(
        self, pipeline: Pipeline, bound_cycles: int, limited_by: str, problem: FitError | None = None
    ) -> StreamPlan:
        return StreamPlan(
            **self._request.common(),
            pipeline=pipeline,
            bound_cycles=bound_cycles,
            limited_by=limited_by,
            problem=problem,
        )

    def _transfer_cycles(self) -> int:
        """The fewest in which the external memory moves a frame and its results, in whole words of the ports."""
        request, model = self._request, self._request.model
        ports = replace(model.graph.input, shape=model.frame_shape), *model.graph.outputs
        # The bits that choose each port's width, and those that it moves.
        loads = [(port.shape.size * scalar_bits(model.encodings[port.tensor].bits),) * 2 for port in ports]
        if model.input.pixels == "nv12":
            luma = 8 * model.frame_shape.pixels
            loads[:1] = (luma, luma), (luma, luma // 2)

        def keeps_up(cycles: int) -> bool:
            words = ((bus_widths(size, request.board.bus_bits, cycles)[0], moved) for size, moved in loads)
            bits = sum(ceil_div(moved, width) * width for width, moved in words)
            return bits / 8 <= cycles * request.board.memory_bytes_per_cycle(request.clock_mhz)

        return bisect.bisect_left(range(ANY_RATE), True, lo=1, key=keeps_up)


def _multiplies_beyond(pipeline: Pipeline, budget: Resources) -> bool:
    """Whether it has multipliers in LUTs, and more LUTs than these."""
    stages = (process.stage for process in pipeline.processes if process.stage not in pipeline.ports)
    return pipeline.resources.lut > budget.lut and any(stage.fabric_multipliers for stage in stages)
