"""From an integer graph to the engine's operations, for one size of block."""

from collections import Counter
from collections.abc import Callable, Container
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from convloom.network.geometry import Shape, Sweep, Window, ceil_div
from convloom.network.graph import Graph
from convloom.network.nodes import (
    Channels,
    Concat,
    DepthToSpace,
    MaxPool,
    Node,
    Pixels,
    Resample,
    Reshape,
    Transpose,
)
from convloom.network.quantized import (
    Integers,
    Lookup,
    QuantizedAveragePool,
    QuantizedConv,
    QuantizedEltwise,
    QuantizedMatrixProduct,
    QuantizedMaximum,
    QuantizedProduct,
    QuantizedReduction,
)
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.tiled.ir import attention
from convloom.planner.tiled.ir.epilogues import Eltwise, branch_epilogues, copy_epilogue, with_lookup
from convloom.planner.tiled.ir.frame import Frame
from convloom.planner.tiled.ir.layouts import on_shape, rearranged
from convloom.planner.tiled.ir.moves import ProgramBuilder, shuffle_slots
from convloom.planner.tiled.ir.planes import settle_planes
from convloom.planner.tiled.ir.pools import across_lanes, after_smaller, separated, without_sign
from convloom.planner.tiled.ir.program import (
    Filter,
    Map,
    Operation,
    Program,
    ResultChannels,
    Shortcut,
    Shuffle,
)
from convloom.planner.tiled.ir.views import SlotView, slots_by_reader
from convloom.planner.tiled.ir.zones import find_zones, padding_bias
from convloom.planner.tiled.isa import Mode


def lower(
    model: QuantizedModel,
    channels: int,
    bus_bits: int,
    pinned: Container[str],
    fills: tuple[int, ...] | None = None,
    *,
    stacks_rows: bool = False,
    lacking: Container[str] = (),
) -> Program:
    """A `pinned` layer keeps an operation of its own. `fills` are the frame's, in hardware that is already built.

    `stacks_rows` asks for a frame with the first layer's whole kernel in each pixel, where that can be had.
    Layers take a slower way where the faster needs a part that the hardware is `lacking`.
    """
    return _Lowering(model, channels, bus_bits, pinned, fills, stacks_rows, lacking).program()


def _looks_up_first(graph: Graph) -> bool:
    """An engine's table lies before its shortcut's adder or behind it, as suits more of the layers."""
    kinds = {node.name: type(node) for node in graph.nodes}
    pairs = Counter((kinds.get(tensor), type(node)) for node in graph.nodes for tensor in node.inputs)
    return pairs[Lookup, QuantizedEltwise] > pairs[QuantizedEltwise, Lookup]


class _Lowering:
    """A Reshape costs nothing until a reader needs its shape, so a view's shape need not be its tensor's."""

    def __init__(
        self,
        model: QuantizedModel,
        channels: int,
        bus_bits: int,
        pinned: Container[str],
        fills: tuple[int, ...] | None,
        stacks_rows: bool,
        lacking: Container[str],
    ) -> None:
        self._graph = graph = model.graph
        self._bits = {tensor: encoding.bits for tensor, encoding in model.encodings.items()}
        self._channels, self._pinned, self._lacking = channels, pinned, lacking
        self._slots = slots_by_reader(graph)
        self._outputs = {port.tensor for port in graph.outputs}
        shape, bits = graph.input.shape, self._bits[graph.input.tensor]
        plain = Frame(
            shape=shape,
            bits=bits,
            nv12=model.input.pixels == "nv12",
            channels=channels,
            max_bus_bits=bus_bits,
            rows=Sweep(outputs=shape.height),
            columns=Sweep(outputs=shape.width),
            resizer=model.resizer,
        )
        self._frame, self._first_layer = rearranged(graph, plain, fills, stacks_rows)
        self._frame_map = Map(
            "frame", self._frame.rows.outputs, self._frame.columns.outputs, self._frame.vectors
        )
        widths = (node.weight_bits for node in graph.nodes if isinstance(node, QuantizedConv))
        self._builder = ProgramBuilder(channels, self._frame_map, bits, max(widths, default=8))
        slots = np.arange(self._frame.values)
        self._tables: dict[bytes, NDArray[np.int32]] = {}
        self._pools: list[MaxPool] = []
        self._repeated_pixels: dict[str, SlotView] = {}  # for each tensor that is only that one
        # For each map, the last layer that the operation which makes it has taken on.
        self._last_layers: dict[Map, str] = {}
        self._looks_up_first = _looks_up_first(graph)
        self._views = {graph.input.tensor: SlotView.of(self._frame_map, slots)}

    def program(self) -> Program:
        for node in self._graph.nodes:
            self._views[node.name] = view = LOWERINGS[type(node)](self, node)
            self._builder.bits |= {map.storage: self._bits[node.name] for map in view.maps}
        results = tuple(self._result(port.tensor) for port in self._graph.outputs)
        operations = self._needed(results)
        bits = settle_planes(operations, self._builder.bits, self._frame_map)
        return Program(
            channels=self._channels,
            frame=self._frame,
            frame_map=self._frame_map,
            operations=tuple(
                without_sign(op, bits) if op.mode == Mode.MAX_OF_TAPS else op for op in operations
            ),
            results=results,
            map_bits=bits,
        )

    def _needed(self, results: tuple[ResultChannels, ...]) -> tuple[Operation, ...]:
        """A slice can leave a whole map of a Concat unread."""
        wanted = {map for result in results for map, _ in result.places}
        for operation in reversed(self._builder.operations):
            if operation.output in wanted:
                wanted |= {run.map.storage for source in operation.sources for run in source.runs}
        return tuple(operation for operation in self._builder.operations if operation.output in wanted)

    def _view(self, node: Node, tensor: str, shape: Shape) -> SlotView:
        return self._builder.reshaped(node.name, self._views[tensor], self._bits[tensor], shape)

    def _only_reader(self, tensor: str) -> Node | None:
        readers = self._graph.readers[tensor]
        return readers[0] if len(readers) == 1 and tensor not in self._outputs else None

    def _inputs(self, node: Node) -> list[SlotView]:
        return [self._view(node, tensor, self._graph.shapes[tensor]) for tensor in node.inputs]

    def reshape(self, node: Reshape) -> SlotView:
        return self._views[node.inputs[0]]

    def conv(self, node: QuantizedConv) -> SlotView:
        view = self._views[node.inputs[0]]
        if self._first_layer and node.name == self._first_layer.name:
            return self._convolve(self._first_layer, view)
        node = on_shape(node, view.shape)
        return self._convolve(node, self._view(node, node.inputs[0], node.input_shape))

    def concat(self, node: Concat) -> SlotView:
        return self._builder.concat(node.name, self._inputs(node), self._bits[node.name])

    def depth_to_space(self, node: DepthToSpace) -> SlotView:
        view, shuffle = self._inputs(node)[0], Shuffle(node.rows, node.columns, node.repeats)
        if node.repeats and node.input_shape.pixels == 1 and self._frame_map not in view.maps:
            self._repeated_pixels[node.name] = view
        return self._builder.shuffle(node.name, view, self._bits[node.name], shuffle)

    def join(self, node: Eltwise) -> SlotView:
        views, bits = self._inputs(node), [self._bits[tensor] for tensor in node.inputs]
        # A repeat that nothing else reads is then left out, as not needed.
        last = self._repeated_pixels.get(node.inputs[-1], views[-1])
        if "fixed_shortcuts" in self._lacking or (
            "gates" in self._lacking and isinstance(node, QuantizedProduct)
        ):
            last = views[-1]
        if view := attention.broadcast(
            self._builder, node, [*views[:-1], last], bits[0], follows_lookup=self._looks_up_first
        ):
            return view
        views = [
            self._builder.gather(tensor, view, width) if view.repeats else view
            for tensor, view, width in zip(node.inputs, views, bits, strict=True)
        ]
        return self._with_shortcut(node, views) or self._eltwise(node, views)

    def reduction(self, node: QuantizedReduction) -> SlotView:
        return attention.reduction(self._builder, node, self._inputs(node)[0])

    def matrix_product(self, node: QuantizedMatrixProduct) -> SlotView:
        left, right = self._inputs(node)
        return attention.matrix_product(self._builder, node, left, right, self._bits[node.inputs[1]])

    def transpose(self, node: Transpose) -> SlotView:
        return attention.transpose(
            self._builder, node.name, self._inputs(node)[0], self._bits[node.name], node.groups
        )

    def pixels(self, node: Pixels) -> SlotView:
        picks = np.array(node.rows), np.array(node.columns)
        return self._builder.pick(node.name, self._inputs(node)[0], self._bits[node.name], picks)

    def _read_bits(self, node: Node) -> int:
        return max(self._bits[tensor] for tensor in node.inputs)

    def _producer(self, node: Node, tensor: str, view: SlotView) -> Operation | None:
        """The operation that makes this tensor for this node alone, so that the node can be part of it."""
        if (
            (node.name in self._pinned and not (isinstance(node, Lookup) and node.ramp))
            or self._only_reader(tensor) is not node
            or node.inputs.count(tensor) > 1
        ):
            return None
        makers = (op for op in reversed(self._builder.operations) if (op.output,) == view.maps)
        maker = next(makers, None)
        if not maker or self._last_layers.get(maker.output, maker.name) != tensor:
            return None
        if isinstance(node, Lookup):
            return None if maker.lookup is not None or (maker.shortcut and self._looks_up_first) else maker
        return None if maker.shortcut or (maker.lookup is not None and not self._looks_up_first) else maker

    def lookup(self, node: Lookup) -> SlotView:
        view, operations = self._views[node.inputs[0]], self._builder.operations
        producer = self._producer(node, node.inputs[0], view)
        # Ties lie between codes, so a rounding that looks for them cannot also drop bits for the table.
        if not producer or (
            node.drop_bits and (producer.shortcut or producer.epilogues[-1]).rounding.tie_bits
        ):
            view, producer = self._builder.copy(node.name, view, node.input_bits), operations[-1]
        table = self._tables.setdefault(node.table.tobytes(), node.table)
        operations[operations.index(producer)] = with_lookup(producer, replace(node, table=table))
        self._last_layers[producer.output] = node.name
        return view

    def _with_shortcut(self, node: Eltwise, views: list[SlotView]) -> SlotView | None:
        """The longer of the convolutions that end the branches hides the sum."""
        if not isinstance(node, QuantizedEltwise) or len(views) != 2:
            return None
        choices = []
        for own, other in (0, 1), (1, 0):
            producer = self._producer(node, node.inputs[own], views[own])
            source, slots = views[other].source(self._channels)
            if not (producer and producer.filter and len(source.runs) == 1):
                continue
            if (
                np.array_equal(producer.filter.output_slots, slots)
                and source.blocks == producer.output.blocks
            ):
                choices.append(
                    (producer.bundle_inputs * producer.window.taps, own, other, producer, source, slots)
                )
        if not choices:
            return None
        _, own, other, producer, source, slots = max(choices)
        factors, bits = node.multipliers, self._bits[node.inputs[own]]
        shortcut = Shortcut(
            node.name, factors[own], factors[other], node.rounding, bits, self._looks_up_first
        )
        self._last_layers[producer.output] = node.name
        self._builder.operations.remove(producer)  # it now follows the other branch
        fused = replace(producer, sources=(*producer.sources, source), shortcut=shortcut)
        return self._builder.add(fused, self._bits[node.inputs[other]], slots)

    def channels(self, node: Channels) -> SlotView:
        view, sources = self._inputs(node)[0], np.array(node.sources)
        # The last channel of a block may be repeated by its reader, as a reduction's result is.
        is_broadcast = isinstance(self._only_reader(node.name), Eltwise) and all(
            slot % self._channels == self._channels - 1 for _, slot in view.places
        )
        if sources.min() >= 0 and (is_broadcast or len(set(node.sources)) == len(sources)):
            return SlotView(tuple(view.places[source] for source in node.sources))
        return self._builder.gather(
            node.name, view, self._bits[node.name], sources=sources, fill=int(node.fill)
        )

    def _output_slots(self, node: QuantizedConv) -> Integers:
        """As a pixel shuffle wants them, unless that takes more blocks."""
        reader, count = self._only_reader(node.name), node.shape.channels
        if isinstance(reader, DepthToSpace) and not reader.repeats:
            slots = shuffle_slots(count, reader.rows * reader.columns, self._channels)
            if slots.max() // self._channels < ceil_div(count, self._channels):
                return slots
        return self._slots[node.name]

    def _bundles(self, node: QuantizedConv) -> int:
        """The most parts, of whole groups, into which both sides of a convolution fall on whole blocks."""
        sides = node.input_shape.channels, node.shape.channels
        return max(
            count
            for count in range(1, node.groups + 1)
            if count == 1
            or (node.groups % count == 0 and all(side // count % self._channels == 0 for side in sides))
        )

    def _convolve(self, node: QuantizedConv, view: SlotView) -> SlotView:
        height, width, count = node.shape
        depthwise = 1 < node.groups == count == node.input_shape.channels
        bundles = self._bundles(node)
        source, input_slots = view.source(self._channels)
        if depthwise:
            slots, bundles = input_slots, source.blocks
        elif bundles > 1:
            slots = np.arange(count)
            view = self._builder.arranged(node.name, view, node.input_bits, np.arange(len(input_slots)))
            source, input_slots = view.source(self._channels)
        else:
            slots = self._output_slots(node)
        output = Map(
            node.name, height, width, source.blocks if depthwise else ceil_div(count, self._channels)
        )
        filter = Filter(
            weights=node.weights, input_slots=input_slots, output_slots=slots, bits=node.weight_bits
        )
        fills = np.broadcast_to(node.fill, node.input_shape.channels)
        zones = find_zones(
            node.requantizer, count, padding_bias(filter, node.window, node.input_shape, fills)
        )
        operation = Operation(
            name=node.name,
            output=output,
            sources=(source,),
            epilogues=(zones.epilogue,),
            window=node.window,
            mode=Mode.DEPTHWISE if depthwise else Mode.DENSE,
            sum_bits=node.sum_bits,
            fill=int(fills[0]),
            filter=filter,
            bundle_outputs=output.blocks // bundles,
            bundle_inputs=source.blocks // bundles,
            zone_rows=zones.rows,
            zone_columns=zones.columns,
            lookup=node.requantizer.recoding.table if node.requantizer.recoding else None,
        )
        return self._builder.add(operation, node.input_bits, slots)

    def max_pool(self, node: MaxPool) -> SlotView:
        if node.name in self._pinned:
            return self.pool(node)
        shorter = filter(None, (after_smaller(node, earlier) for earlier in self._pools))
        pool = min((node, *shorter), key=lambda each: each.window.taps)
        self._pools.append(node)
        view = self._inputs(pool)[0]
        for window in separated(pool):
            view = self._pool(replace(pool, window=window), view)
        return view

    def pool(self, node: QuantizedAveragePool | MaxPool | Resample) -> SlotView:
        return self._pool(node, self._inputs(node)[0])

    def _pool(self, node: QuantizedAveragePool | MaxPool | Resample, view: SlotView) -> SlotView:
        bits = self._read_bits(node)
        source, slots = view.source(self._channels)
        operation = Operation(
            name=node.name,
            output=Map(node.name, *node.shape[:2], source.blocks),
            sources=(source,),
            epilogues=(copy_epilogue(bits),),
            window=node.window,
            mode=Mode.MAX_OF_TAPS if isinstance(node, MaxPool) else Mode.SUM_OF_TAPS,
            sum_bits=bits,
            fill=int(node.fill),
        )
        if isinstance(node, QuantizedAveragePool):
            rows, columns, epilogue = find_zones(node.requantizer, 1)
            operation = replace(
                operation, epilogues=(epilogue,), sum_bits=node.sum_bits, zone_rows=rows, zone_columns=columns
            )
            if "global_pools" not in self._lacking:
                operation = across_lanes(operation)
        return self._builder.add(operation, bits, slots)

    def _eltwise(self, node: Eltwise, views: list[SlotView]) -> SlotView:
        _, slots = views[0].source(self._channels)
        blocks = int(slots.max()) // self._channels + 1
        sources = []
        for view, tensor in zip(views, node.inputs, strict=True):
            source, own = view.source(self._channels)
            if (own != slots).any():
                gathered = self._builder.gather(node.name, view, self._bits[tensor], slots=slots)
                source, _ = gathered.source(self._channels)
            sources.append(source)
        combine, epilogues = branch_epilogues(node)
        operation = Operation(
            name=node.name,
            output=Map(node.name, *node.shape[:2], blocks),
            sources=tuple(sources),
            epilogues=tuple(epilogues),
            window=Window.pointwise(node.shape),
            mode=Mode.SUM_OF_TAPS,
            sum_bits=self._read_bits(node),
            combine=combine,
        )
        return self._builder.add(operation, self._read_bits(node), slots)

    def _result(self, tensor: str) -> ResultChannels:
        view, bits = self._views[tensor], self._bits[tensor]
        read = {
            run.map.storage
            for operation in self._builder.operations
            for source in operation.sources
            for run in source.runs
        }
        # A later result's copy may read a map too, unless no other result shares one with this.
        others = {
            map.storage
            for port in self._graph.outputs
            if port.tensor != tensor
            for map in self._views[port.tensor].maps
        }
        taken = {self._frame_map, *read, *others}
        if any(map in taken or map.stored_as for map in view.maps):
            name = tensor if tensor != self._graph.input.tensor else self._graph.nodes[0].name
            view = self._builder.copy(name, view, bits)
        return ResultChannels(view.places, bits)


# Each adds the node's operations, if it needs any, and says where its result lies.
LOWERINGS: dict[type[Node], Callable[..., SlotView]] = {
    Channels: _Lowering.channels,
    Concat: _Lowering.concat,
    DepthToSpace: _Lowering.depth_to_space,
    Lookup: _Lowering.lookup,
    MaxPool: _Lowering.max_pool,
    Pixels: _Lowering.pixels,
    QuantizedConv: _Lowering.conv,
    QuantizedMatrixProduct: _Lowering.matrix_product,
    QuantizedReduction: _Lowering.reduction,
    Transpose: _Lowering.transpose,
    Reshape: _Lowering.reshape,
    **dict.fromkeys((QuantizedEltwise, QuantizedMaximum, QuantizedProduct), _Lowering.join),
    **dict.fromkeys((QuantizedAveragePool, Resample), _Lowering.pool),
}
