"""The options of every layer but the convolution, and of the ports."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator

from convloom.network.geometry import Shape, Sweep, Window, ceil_div
from convloom.network.nodes import Channels, Concat, DepthToSpace, MaxPool, Node, Resample, Reshape, Transpose
from convloom.network.quantized import (
    Lookup,
    QuantizedAveragePool,
    QuantizedEltwise,
    QuantizedMatrixProduct,
    QuantizedMaximum,
    QuantizedProduct,
    QuantizedReduction,
)
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.lanes import divisors
from convloom.planner.ports import MIN_BUS_BITS
from convloom.planner.resizing import MAX_CHUNK_PIXELS, Resizing
from convloom.planner.stream.search.epilogues import Sums, epilogue_chains
from convloom.planner.stream.search.group_options import matrix_products, reductions, transpositions
from convloom.planner.stream.search.move_options import channel_picks, concats, joined, upsamplings
from convloom.planner.stream.search.options import (
    Bid,
    Chain,
    Demand,
    Layer,
    LinkFormat,
    Option,
    beat_widths,
    between_links,
    from_link,
    keeps_rate,
    min_and_link_width,
    pixel_layout,
    to_link,
)
from convloom.planner.stream.search.window_generators import SlidingGenerator, WindowSpec, sliding_generators
from convloom.planner.stream.stages.branches import AddBranches, BranchStage, MaxBranches, MultiplyBranches
from convloom.planner.stream.stages.bus import LoadStage, MergeNv12, Receive, Send, StoreStage
from convloom.planner.stream.stages.camera import resizing_stages
from convloom.planner.stream.stages.lookup import LookUp, LookUpRamp
from convloom.planner.stream.stages.pools import PoolTiles, PoolWindows, is_tiled
from convloom.planner.stream.stages.width_converter import BeatLayout, width_converter
from convloom.planner.stream.whole import WholeNetwork
from convloom.planner.target.memories import scalar_bits


class ListedLayer(Layer):
    """A layer with so few options that all are listed."""

    @functools.cached_property
    def _listed(self) -> dict[Hashable, list[Option]]:
        return {}

    def options(self, demand: Demand, bid: Bid) -> list[Option]:
        if (key := self.seen(demand)) not in self._listed:
            self._listed[key] = [option for option in self._list(demand) if option.cycles <= demand.cycles]
        return self._listed[key]

    @abstractmethod
    def _list(self, demand: Demand) -> Iterable[Option]: ...


def bus_widths(frame_bits: int, max_bits: int, cycles: int) -> list[int]:
    """A narrow port saves BRAM. It is offered while it would be at most half busy, since bursts have gaps."""
    widths = [bits for bits in divisors(max_bits) if bits >= MIN_BUS_BITS]
    return [bits for bits in widths if bits == max_bits or 2 * ceil_div(frame_bits, bits) <= cycles]


class InputLayer(ListedLayer):
    def __init__(self, model: QuantizedModel, bus_bits: int, *, axis: bool) -> None:
        super().__init__(model.graph.input.tensor, (), model.graph.input.tensor)
        self._kind = Receive if axis else LoadStage
        self._bus_bits, self._nv12, self._shape = bus_bits, model.input.pixels == "nv12", model.frame_shape
        widths = [pixels for pixels in divisors(self._shape.width) if pixels % 2 == 0 or not self._nv12]
        # For each width of a beat, in pixels, what follows the ports.
        self._resizers: dict[int, Chain] = dict.fromkeys(widths, ())
        if resizer := model.resizer:
            self._resizers = {
                pixels: resizing_stages(Resizing(resizer=resizer, chunk_pixels=pixels))
                for pixels in widths
                if pixels <= MAX_CHUNK_PIXELS
            }

    def _list(self, demand: Demand) -> Iterator[Option]:
        link, shape = demand.links[self.name], self._shape
        values = shape.pixels if self._nv12 else shape.size
        for bus_bits in bus_widths(values * scalar_bits(link.bits), self._bus_bits, demand.cycles):
            if not self._nv12 and shape == link.shape:
                yield Option((self._load("source", values, link.bits, bus_bits, link.lanes),))
                continue
            for pixels, resizer in self._resizers.items():
                lanes = shape.channels * pixels
                converter = to_link(
                    BeatLayout.dense(resizer[-1].outputs[0].lanes if resizer else lanes), link
                )
                if (
                    shape.pixels > pixels * demand.cycles
                    or converter is None
                    or not keeps_rate(resizer, demand.cycles)
                ):
                    continue
                if self._nv12:
                    planes = ("luma", values), ("chroma", values // 2)
                    feeds = tuple(self._load(port, size, 8, bus_bits, pixels) for port, size in planes)
                    yield Option(((MergeNv12(shape=shape, pixels=pixels),), resizer, converter), feeds)
                else:
                    yield Option((self._load("source", values, 8, bus_bits, lanes), resizer, converter))
                break

    def _load(self, port: str, values: int, bits: int, bus_bits: int, lanes: int) -> Chain:
        load = self._kind(port=port, values=values, bits=bits, bus_bits=bus_bits)
        converter = width_converter(
            BeatLayout(load.beat.lanes, values), BeatLayout.dense(lanes), values, bits
        )
        assert converter is not None  # a dense beat divides the frame
        return (load, *converter)


class OutputLayer(ListedLayer):
    def __init__(self, tensor: str, port: str, bus_bits: int, *, axis: bool) -> None:
        super().__init__(tensor, (tensor,), None)
        self._kind = Send if axis else StoreStage
        self._port, self._bus_bits = port, bus_bits

    def _list(self, demand: Demand) -> Iterator[Option]:
        link = demand.links[self.inputs[0]]
        for bus_bits in bus_widths(link.shape.size * scalar_bits(link.bits), self._bus_bits, demand.cycles):
            store = self._kind(port=self._port, values=link.shape.size, bits=link.bits, bus_bits=bus_bits)
            converter = from_link(link, BeatLayout(store.beat.lanes, link.shape.size))
            assert converter is not None  # a dense beat divides the frame
            yield Option((converter, (store,)))


class NodeLayer(ListedLayer):
    def __init__(self, node: Node) -> None:
        super().__init__(node.name, node.inputs, node.name)
        self.node = node

    def _list(self, demand: Demand) -> Iterable[Option]:
        sources, target = [demand.links[tensor] for tensor in self.inputs], demand.links[self.name]
        return OPTIONS[type(self.node)](self.node, *sources, target=target, demand=demand)


def _lookups(node: Lookup, source: LinkFormat, *, target: LinkFormat, demand: Demand) -> Iterator[Option]:
    kind = functools.partial(LookUpRamp, ramp=node.ramp) if node.ramp else LookUp
    return joined((kind(node=node, bits=target.bits, lanes=source.lanes),), source.lanes, target)


def _resamplings(
    node: Resample, source: LinkFormat, *, target: LinkFormat, demand: Demand
) -> Iterator[Option]:
    """A 1x1 window generator pads and strides."""
    for generator in _generators(source, node.window, int(node.fill), demand.cycles):
        yield from joined(generator.stages, generator.beat.values, target)


def _reshapes(node: Reshape, source: LinkFormat, *, target: LinkFormat, demand: Demand) -> Iterator[Option]:
    if (converter := to_link(BeatLayout.dense(source.lanes), target)) is not None:
        yield Option((converter,))


def _branches(
    kind: Callable[..., BranchStage], node: Node, *sources: LinkFormat, target: LinkFormat, demand: Demand
) -> list[Option]:
    shape = target.shape

    def build(in_luts: bool, lanes: int) -> Option | None:
        layout = pixel_layout(lanes, shape)
        feeds = [from_link(link, layout) for link in sources]
        converter = to_link(layout, target)
        if converter is None or None in feeds:
            return None
        beats = shape.size // layout.segment * ceil_div(layout.segment, lanes)
        input_bits = tuple(link.bits for link in sources)
        stage = kind(
            node=node, input_bits=input_bits, bits=target.bits, lanes=lanes, beats=beats, in_luts=in_luts
        )
        option = Option(((stage,), converter), tuple(feed or () for feed in feeds))
        return option if option.cycles <= demand.cycles else None

    widths = sorted({*beat_widths(shape), target.lanes})
    return [
        option
        for in_luts in sorted({False, demand.in_luts})
        for option in min_and_link_width(widths, target.lanes, functools.partial(build, in_luts))
    ]


def _whole_networks(
    node: WholeNetwork, source: LinkFormat, *, target: LinkFormat, demand: Demand
) -> Iterator[Option]:
    for stage in node.stages:
        if option := between_links((stage,), [source], target, demand.cycles):
            yield option


def _generators(source: LinkFormat, window: Window, fill: int, cycles: int) -> list[SlidingGenerator]:
    """Window beats for a stage that keeps their order: one pixel, or as few whole pixels as keep the rate."""
    for pixels in divisors(window.columns.outputs):
        spec = WindowSpec(window, pixels, 1 if pixels == 1 else source.shape.channels, (fill,))
        if generators := sliding_generators(source, spec, cycles):
            return generators
    return []


def _pools(
    node: MaxPool | QuantizedAveragePool, source: LinkFormat, *, target: LinkFormat, demand: Demand
) -> Iterator[Option]:
    maximum = isinstance(node, MaxPool)
    out_bits = source.bits if isinstance(node, MaxPool) else node.sum_bits
    cores: list[tuple[Chain, int, int]] = []  # stages, and the pixels and channels of their beats
    for stages, beat in _generators(source, node.window, int(node.fill), demand.cycles):
        pool = PoolWindows(
            shape=source.shape, maximum=maximum, bits=source.bits, out_bits=out_bits, beat=beat
        )
        cores.append(((*stages, pool), beat.pixels, beat.lanes))

    def tiles(lanes: int) -> tuple[Chain, int, int] | None:
        shape, window = source.shape, node.window
        if window.taps == shape.pixels:  # a global pool needs only one running result
            shape = Shape(1, shape.pixels, shape.channels)
            window = Window(Sweep(outputs=1), Sweep(outputs=1, kernel=shape.width))
        pool = PoolTiles(
            shape=shape, maximum=maximum, bits=source.bits, out_bits=out_bits, window=window, lanes=lanes
        )
        converter = from_link(source, pixel_layout(lanes, shape))
        if converter is None or not keeps_rate((*converter, pool), demand.cycles):
            return None
        return (*converter, pool), 1, lanes

    if is_tiled(node.window, source.shape):
        cores += min_and_link_width(beat_widths(source.shape), source.lanes, tiles)
    for stages, pixels, lanes in cores:
        if isinstance(node, MaxPool):
            yield from joined(stages, pixels * lanes, target)
        else:
            sums = Sums(node.requantizer, out_bits, pixels, lanes)
            for epilogue in epilogue_chains(sums, target, demand):
                yield Option((stages, epilogue))


# For each node, from the links of its inputs and its result: the ways to build it that meet the demand.
# A convolution has too many to list, and conv_layer.py searches them.
OPTIONS: dict[type[Node], Callable[..., Iterable[Option]]] = {
    Channels: channel_picks,
    Concat: concats,
    DepthToSpace: upsamplings,
    Lookup: _lookups,
    MaxPool: _pools,
    QuantizedAveragePool: _pools,
    QuantizedEltwise: functools.partial(_branches, AddBranches),
    QuantizedMatrixProduct: matrix_products,
    QuantizedMaximum: functools.partial(_branches, MaxBranches),
    QuantizedProduct: functools.partial(_branches, MultiplyBranches),
    QuantizedReduction: reductions,
    Resample: _resamplings,
    Reshape: _reshapes,
    Transpose: transpositions,
    WholeNetwork: _whole_networks,
}
