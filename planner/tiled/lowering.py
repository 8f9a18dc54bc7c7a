"""From an integer graph to the engine's operations, for one size of block."""

from dataclasses import replace

import numpy as np

from convloom.errors import ModelError
from convloom.network.geometry import Shape, Sweep, Window, ceil_div
from convloom.network.nodes import Channels, Concat, MaxPool, Node, Resample, Reshape
from convloom.network.quantized import (
    Integers,
    QuantizedAveragePool,
    QuantizedConv,
    QuantizedEltwise,
    QuantizedMaximum,
    QuantizedProduct,
    Rounding,
    code_range,
)
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.tiled.frame import MOST_RAW_CHANNELS, Frame
from convloom.planner.tiled.program import Combine, Filter, Finish, Map, Mode, Operation, Program, Result
from convloom.planner.tiled.views import View, slots_by_reader
from convloom.planner.tiled.zones import find_zones, padding_bias

MOST_RUNS = 12  # maps that one pass can read; a wider Concat is copied into one
# A copy multiplies by this power of two and shifts it out again, which keeps the shifter's range short.
_COPY_SHIFT = 15

Eltwise = QuantizedEltwise | QuantizedMaximum | QuantizedProduct


def lower(model: QuantizedModel, channels: int, bus_bits: int) -> Program:
    return _Lowering(model, channels, bus_bits).program()


def _scalar_finish(bias: int, multiplier: int, rounding: Rounding) -> Finish:
    return Finish(bias=np.full((1, 1, 1), bias), multiplier=np.full((1, 1, 1), multiplier), rounding=rounding)


def _copy_finish(bits: int) -> Finish:
    low, high = code_range(bits)
    return _scalar_finish(0, 1 << _COPY_SHIFT, Rounding(offset=0, shift=_COPY_SHIFT, low=low, high=high))


def _branch_finishes(node: Eltwise) -> tuple[Combine, list[Finish]]:
    if isinstance(node, QuantizedEltwise):
        return Combine.SUM, [_scalar_finish(0, factor, node.rounding) for factor in node.multipliers]
    if isinstance(node, QuantizedMaximum):
        branches = zip(node.zeros, node.multipliers, strict=True)
        return Combine.MAXIMUM, [_scalar_finish(-zero, factor, node.rounding) for zero, factor in branches]
    steps = zip(node.zeros, node.roundings, strict=True)
    return Combine.PRODUCT, [_scalar_finish(-zero, node.multiplier, rounding) for zero, rounding in steps]


def _unflattened(node: QuantizedConv, shape: Shape) -> QuantizedConv:
    """A dense layer after a Flatten, as a convolution whose kernel is the whole map."""
    return replace(
        node,
        input_shape=shape,
        window=Window(Sweep(outputs=1, kernel=shape.height), Sweep(outputs=1, kernel=shape.width)),
        weights=node.weights.reshape(len(node.weights), *shape),
        fill=np.zeros(shape.channels, np.int64),
    )


class _Lowering:
    def __init__(self, model: QuantizedModel, channels: int, bus_bits: int) -> None:
        self._graph = graph = model.graph
        self._bits = {tensor: encoding.bits for tensor, encoding in model.encodings.items()}
        self._channels = channels
        self._slots = slots_by_reader(graph)
        self._operations: list[Operation] = []
        self._map_bits = self._bits[graph.input.tensor]
        self._frame = Frame(
            shape=graph.input.shape,
            bits=self._bits[graph.input.tensor],
            nv12=model.input.pixels == "nv12",
            channels=channels,
            widest_bus_bits=bus_bits,
            columns=Sweep(outputs=graph.input.shape.width),
        )
        self._first_layer = self._rearrange()
        self._frame_map = Map(
            "frame", graph.input.shape.height, self._frame.columns.outputs, self._frame.vectors
        )
        slots = np.arange(self._frame.columns.kernel * graph.input.shape.channels)
        self._views = {graph.input.tensor: View.of(self._frame_map, slots)}

    def program(self) -> Program:
        for node in self._graph.nodes:
            self._views[node.name] = self._lower(node)
        results = tuple(self._result(port.tensor) for port in self._graph.outputs)
        return Program(
            channels=self._channels,
            frame=self._frame,
            frame_map=self._frame_map,
            operations=self._needed(results),
            results=results,
            map_bits=self._map_bits,
        )

    def _needed(self, results: tuple[Result, ...]) -> tuple[Operation, ...]:
        """A slice can leave a whole map of a Concat unread."""
        wanted = {map for result in results for map, _ in result.places}
        for operation in reversed(self._operations):
            if operation.output in wanted:
                wanted |= {run.map for source in operation.sources for run in source.runs}
        return tuple(operation for operation in self._operations if operation.output in wanted)

    def _rearrange(self) -> QuantizedConv | None:
        """If one convolution alone reads the frame: that layer, with each kernel row as one wide pixel."""
        shape, tensor = self._graph.input.shape, self._graph.input.tensor
        outputs = {port.tensor for port in self._graph.outputs}
        while len(readers := self._graph.readers[tensor]) == 1 and tensor not in outputs:
            if not isinstance(readers[0], Reshape):
                break
            tensor = readers[0].name
        else:
            return None
        node = readers[0]
        if not isinstance(node, QuantizedConv) or node.groups > 1 or shape.channels > MOST_RAW_CHANNELS:
            return None
        node = self._on_shape(node, shape)
        fills = np.broadcast_to(node.fill, shape.channels)
        frame = replace(self._frame, columns=node.window.columns, fills=tuple(fills.tolist()))
        if not frame.fits_words or frame.columns.pad < 0:
            return None
        self._frame = frame
        count, rows, columns, _ = node.weights.shape
        return replace(
            node,
            input_shape=Shape(shape.height, frame.columns.outputs, columns * shape.channels),
            window=Window(node.window.rows, Sweep(outputs=frame.columns.outputs)),
            weights=node.weights.reshape(count, rows, 1, -1),
            fill=np.tile(fills, columns),
        )

    @staticmethod
    def _on_shape(node: QuantizedConv, shape: Shape) -> QuantizedConv:
        """The layer as it reads a map of this shape, which a Reshape may have renamed."""
        if node.input_shape == shape:
            return node
        if node.input_shape.pixels == 1 == node.shape.pixels == node.window.taps == node.groups:
            return _unflattened(node, shape)
        raise _reshaped(node)

    def _lower(self, node: Node) -> View:
        views = [self._views[tensor] for tensor in node.inputs]
        if isinstance(node, Reshape):
            return views[0]
        if isinstance(node, QuantizedConv):
            if self._first_layer and node.name == self._first_layer.name:
                return self._convolve(self._first_layer, views[0])
            return self._convolve(self._on_shape(node, views[0].shape), views[0])
        if any(view.shape != self._graph.shapes[name] for view, name in zip(views, node.inputs, strict=True)):
            raise _reshaped(node)
        if isinstance(node, Concat):
            return self._concat(node, views)
        if isinstance(node, Channels):
            return self._pick(node, views[0])
        if isinstance(node, Eltwise):
            return self._eltwise(node, views)
        if isinstance(node, QuantizedAveragePool | MaxPool | Resample):
            return self._pool(node, views[0])
        raise ModelError(
            f"the tiled engine has no pass for layer {node.name!r}", remedy="set architecture to stream"
        )

    def _add(self, operation: Operation, read_bits: int, slots: Integers) -> View:
        self._operations.append(operation)
        self._map_bits = max(self._map_bits, read_bits)
        return View.of(operation.output, slots)

    def _read_bits(self, node: Node) -> int:
        return max(self._bits[tensor] for tensor in node.inputs)

    def _concat(self, node: Concat, views: list[View]) -> View:
        bits = self._bits[node.name]
        joined = View(())
        for view in views:
            if self._frame_map in view.maps:  # it comes by another way than maps do
                view = self._copy(node.name, view, bits)
            if len({*joined.maps, *view.maps}) > MOST_RUNS:
                joined, view = (
                    self._gather(node.name, part, bits) if len(part.maps) > 1 else part
                    for part in (joined, view)
                )
            joined = View(joined.places + view.places)
        return self._gather(node.name, joined, bits) if joined.repeats else joined

    def _pick(self, node: Channels, view: View) -> View:
        sources = np.array(node.sources)
        if sources.min() >= 0 and len(set(node.sources)) == len(sources):
            return View(tuple(view.places[source] for source in node.sources))
        return self._gather(node.name, view, self._bits[node.name], sources=sources, fill=int(node.fill))

    def _gather(
        self,
        name: str,
        view: View,
        bits: int,
        *,
        sources: Integers | None = None,
        slots: Integers | None = None,
        fill: int = 0,
    ) -> View:
        """Moves channels between lanes, which no address can: a convolution by ones and zeros."""
        height, width, count = view.shape
        sources = np.arange(count) if sources is None else sources
        slots = np.arange(len(sources)) if slots is None else slots
        source, input_slots = view.source(self._channels)
        output = Map(name, height, width, int(slots.max()) // self._channels + 1)
        ones = (sources[:, None] == np.arange(count)).astype(np.int8)[:, None, None, :]
        copy = _copy_finish(bits)
        bias = np.where(sources < 0, fill, 0)[None, None]
        operation = Operation(
            name=name,
            output=output,
            sources=(source,),
            finishes=(replace(copy, bias=bias, multiplier=np.broadcast_to(copy.multiplier, bias.shape)),),
            window=Window.pointwise(view.shape),
            mode=Mode.DENSE,
            sum_bits=bits,
            filter=Filter(weights=ones, input_slots=input_slots, output_slots=slots),
            bundle_outputs=output.blocks,
            bundle_inputs=source.blocks,
        )
        return self._add(operation, bits, slots)

    def _copy(self, name: str, view: View, bits: int) -> View:
        source, slots = view.source(self._channels)
        operation = Operation(
            name=name,
            output=Map(name, *view.shape[:2], source.blocks),
            sources=(source,),
            finishes=(_copy_finish(bits),),
            window=Window.pointwise(view.shape),
            mode=Mode.ADD_TAPS,
            sum_bits=bits,
        )
        return self._add(operation, bits, slots)

    def _bundles(self, node: QuantizedConv) -> int:
        """The most parts, of whole groups, into which both sides of a convolution fall on whole blocks."""
        sides = node.input_shape.channels, node.shape.channels
        return max(
            count
            for count in range(1, node.groups + 1)
            if count == 1
            or (node.groups % count == 0 and all(side // count % self._channels == 0 for side in sides))
        )

    def _convolve(self, node: QuantizedConv, view: View) -> View:
        height, width, count = node.shape
        depthwise = 1 < node.groups == count == node.input_shape.channels
        bundles = self._bundles(node)
        source, input_slots = view.source(self._channels)
        if depthwise:
            slots, bundles = input_slots, source.blocks
        elif bundles > 1:
            slots = np.arange(count)
            if len(source.runs) > 1 or (input_slots != np.arange(len(input_slots))).any():
                source, input_slots = self._gather(node.name, view, node.input_bits).source(self._channels)
        else:
            slots = self._slots[node.name]
        output = Map(
            node.name, height, width, source.blocks if depthwise else ceil_div(count, self._channels)
        )
        filter = Filter(weights=node.weights, input_slots=input_slots, output_slots=slots)
        fills = np.broadcast_to(node.fill, node.input_shape.channels)
        zones = find_zones(
            node.requantizer, count, padding_bias(filter, node.window, node.input_shape, fills)
        )
        operation = Operation(
            name=node.name,
            output=output,
            sources=(source,),
            finishes=(zones.finish,),
            window=node.window,
            mode=Mode.DEPTHWISE if depthwise else Mode.DENSE,
            sum_bits=node.sum_bits,
            fill=int(fills[0]),
            filter=filter,
            bundle_outputs=output.blocks // bundles,
            bundle_inputs=source.blocks // bundles,
            zone_rows=zones.rows,
            zone_columns=zones.columns,
        )
        return self._add(operation, node.input_bits, slots)

    def _pool(self, node: QuantizedAveragePool | MaxPool | Resample, view: View) -> View:
        bits = self._read_bits(node)
        source, slots = view.source(self._channels)
        operation = Operation(
            name=node.name,
            output=Map(node.name, *node.shape[:2], source.blocks),
            sources=(source,),
            finishes=(_copy_finish(bits),),
            window=node.window,
            mode=Mode.GREATEST_TAP if isinstance(node, MaxPool) else Mode.ADD_TAPS,
            sum_bits=bits,
            fill=int(node.fill),
        )
        if isinstance(node, QuantizedAveragePool):
            rows, columns, finish = find_zones(node.requantizer, 1)
            operation = replace(
                operation, finishes=(finish,), sum_bits=node.sum_bits, zone_rows=rows, zone_columns=columns
            )
        return self._add(operation, bits, slots)

    def _eltwise(self, node: Eltwise, views: list[View]) -> View:
        _, slots = views[0].source(self._channels)
        blocks = int(slots.max()) // self._channels + 1
        sources = []
        for view, tensor in zip(views, node.inputs, strict=True):
            source, own = view.source(self._channels)
            if (own != slots).any():
                gathered = self._gather(node.name, view, self._bits[tensor], slots=slots)
                source, _ = gathered.source(self._channels)
            sources.append(source)
        combine, finishes = _branch_finishes(node)
        operation = Operation(
            name=node.name,
            output=Map(node.name, *node.shape[:2], blocks),
            sources=tuple(sources),
            finishes=tuple(finishes),
            window=Window.pointwise(node.shape),
            mode=Mode.ADD_TAPS,
            sum_bits=self._read_bits(node),
            combine=combine,
        )
        return self._add(operation, self._read_bits(node), slots)

    def _result(self, tensor: str) -> Result:
        view, bits = self._views[tensor], self._bits[tensor]
        read = {
            run.map for operation in self._operations for source in operation.sources for run in source.runs
        }
        # A later result's copy may read a map too, unless no other result shares one with this.
        others = {
            map
            for port in self._graph.outputs
            if port.tensor != tensor
            for map in self._views[port.tensor].maps
        }
        if {self._frame_map, *read, *others}.intersection(view.maps):
            name = tensor if tensor != self._graph.input.tensor else self._graph.nodes[0].name
            view = self._copy(name, view, bits)
        return Result(view.places, bits)


def _reshaped(node: Node) -> ModelError:
    return ModelError(
        f"layer {node.name!r} reads a reshaped tensor, which the tiled engine cannot address",
        cause="it follows a Reshape only into a dense layer or an output",
        remedy="set architecture to stream, or export the model without that Reshape",
    )
