"""What an engine is made of, process by process. Each function follows the header in hls_templates/engine/."""

from convloom.network.geometry import ceil_div
from convloom.network.quantized import MULTIPLIER_BITS, REQUANTIZER_INPUT_BITS
from convloom.planner.plan import ADAPTERS, CONTROL, FIFOS
from convloom.planner.ports import FRAME_COUNT_BITS
from convloom.planner.target.logic import (
    MIN_SHIFT_STAGES,
    clamp,
    cost,
    counters,
    delay_line,
    logarithm,
    multiplexer,
    ramp,
    shifter,
)
from convloom.planner.target.memories import CONTROL_SLAVE, Memory, Place, adapter, memory_tally
from convloom.planner.target.multipliers import (
    MAX_CHAIN,
    SCALED_BITS,
    chain_delays,
    dot_products,
    fabric_products,
    pre_adders,
    scaling,
)
from convloom.planner.target.resources import Resources
from convloom.planner.target.terms import (
    ACCUMULATOR_BIT,
    ADDER_BIT,
    COMPARATOR_BIT,
    DSP,
    GATE_BIT,
    LOOP,
    REGISTER_BIT,
    RUNTIME_COUNTER_BIT,
    TREE_BIT,
    Tally,
    tally_of,
)
from convloom.planner.tiled.hardware.array import Array
from convloom.planner.tiled.hardware.datapath import SCHEDULE_BUS_BITS, Datapath
from convloom.planner.tiled.isa import INSTRUCTION_FIELDS, PLANE_BITS, Combine, Mode

COMPUTE = "compute"
_COUNTER_BITS = 12  # a usual width; the true one follows from the schedule
_ADDRESS_BITS = 32  # of a word in external memory
_DSP_STAGES = 4
_REDUCTION_STAGES = 4
_ADDRESS_STAGES = 3  # from a step's counters to its words


def dsp_count(datapath: Datapath, array: Array) -> int:
    in_array = (array.multipliers - array.fabric_multipliers) // (2 if datapath.packing[1] else 1)
    scaler: int = scaling(datapath.family, REQUANTIZER_INPUT_BITS).counts["dsp"]
    camera = datapath.program.frame.camera
    in_array += camera.resizing.dsps if camera else 0
    return in_array + array.requantizers * scaler + (2 * array.shortcut_adders if datapath.shortcuts else 0)


def _array_stages(datapath: Datapath, array: Array) -> int:
    return _DSP_STAGES + (datapath.packing[1] or min(array.channels, MAX_CHAIN))


def _array(datapath: Datapath, array: Array) -> Tally:
    family, channels, chain = datapath.family, array.channels, datapath.packing[1]
    bits, weight_bits, sum_bits = datapath.program.map_bits, datapath.weight_bits, datapath.sum_bits
    pixels, shared = array.pixels - array.fabric_pixels, 2 if chain else 1
    # A depthwise layer's operands differ from one pair of outputs to the next.
    links = array.pixels * channels * array.taps if Mode.DEPTHWISE in datapath.modes else 0
    link_bits = (channels * weight_bits + pixels * bits) * (pixels > 0)
    # Their weights wait for the map's words. Those of later links have a delay line anyway.
    early_links = channels // max(chain, 1) * min(max(chain, 1), MIN_SHIFT_STAGES)
    multipliers = (
        dot_products(family, pixels * channels // shared, shared, chain, channels, weight_bits + bits)
        + chain_delays(family, shared, chain, channels, link_bits)
        + chain_delays(family, shared, chain, 2 * array.taps, pixels * channels // 2 * bits * (links > 0))
        + delay_line(family, early_links * channels * weight_bits, _ADDRESS_STAGES)
        + pre_adders(family, channels**2 // 2 * (chain > 0), weight_bits)
        + fabric_products(array.fabric_multipliers, weight_bits, bits)
        + multiplexer(family, 2, links * bits)
        + multiplexer(family, 3 if datapath.nibbles else 1, channels**2 * weight_bits)
    )
    # A sum takes the array's share, or its pixel's own value, which waits beside the array.
    each_sum = (ACCUMULATOR_BIT + REGISTER_BIT) * sum_bits + multiplexer(family, 2, sum_bits)
    each_sum += delay_line(family, bits, _array_stages(datapath, array))
    if Mode.MAX_OF_TAPS in datapath.modes:
        each_sum += (COMPARATOR_BIT + GATE_BIT) * bits + multiplexer(family, 2, bits)
    if datapath.has_planes:
        each_sum += multiplexer(family, 2, sum_bits)
    if Mode.SUM_OF_PIXELS in datapath.modes and array.pixels > 1:
        total_bits = bits + (array.pixels - 1).bit_length()
        multipliers += (
            TREE_BIT * ((array.pixels - 1) * (bits + 2)) + multiplexer(family, 2, total_bits)
        ) * channels
    return multipliers + each_sum * (array.pixels * channels)


def _rounding(datapath: Datapath, scaled_bits: int, shifts: range) -> Tally:
    whole_bits, ties = scaled_bits - shifts.start, datapath.tie_bits
    bounds = multiplexer(datapath.family, 3, datapath.code_bits)
    return (
        shifter(datapath.family, whole_bits + ties, len(shifts) - 1)
        + clamp(whole_bits, datapath.code_bits, ties)
        + bounds
    )


def _shortcuts(datapath: Datapath, array: Array) -> Tally:
    family, bits, code_bits = datapath.family, datapath.shortcut_in_bits, datapath.code_bits
    adders = ADDER_BIT * (0 if family.dsp.accumulator_bits else 2 * datapath.shortcut_bits)
    adders += (GATE_BIT + ADDER_BIT) * (bits * datapath.extra_parts["gates"])
    operands = multiplexer(family, array.parts * array.turns + datapath.extra_parts["spreads"], bits)
    operands += multiplexer(family, array.turns, code_bits) + delay_line(family, bits, 2 * _DSP_STAGES)
    adder = (
        DSP * 2 + adders + operands + _rounding(datapath, datapath.shortcut_bits, datapath.shortcut_shifts)
    )
    # A requantizer's own code waits beside the adder.
    lane = delay_line(family, code_bits, 2 * _DSP_STAGES) + multiplexer(family, 2, code_bits)
    return (
        adder * array.shortcut_adders + (lane + REGISTER_BIT * (2 * array.parts * bits)) * array.requantizers
    )


def _requantizer(datapath: Datapath, array: Array, partials: bool) -> Tally:
    family, combines, sum_bits = datapath.family, datapath.combines, datapath.sum_bits
    buffered, biased = datapath.buffer_bits(partials), max(sum_bits, datapath.bias_bits) + 1

    ramp_shifts = datapath.ramp_shifts

    def choice(bits: int) -> Tally:
        return multiplexer(family, 2, bits)

    optional = (
        (partials, (ADDER_BIT + GATE_BIT) * sum_bits),
        (partials and combines, choice(buffered) + delay_line(family, sum_bits, _DSP_STAGES)),
        (Combine.PRODUCT in combines, choice(buffered + MULTIPLIER_BITS)),
        (Combine.SUM in combines, GATE_BIT * buffered + delay_line(family, buffered, _DSP_STAGES)),
        (Combine.MAXIMUM in combines, COMPARATOR_BIT * buffered + choice(SCALED_BITS)),
        (combines - {Combine.PRODUCT} or datapath.reducers, ADDER_BIT * SCALED_BITS),
        (datapath.extra_parts["squares"], choice(MULTIPLIER_BITS + 1)),
        (datapath.has_planes, ADDER_BIT * PLANE_BITS),
        (array.slopes, choice(MULTIPLIER_BITS + 1)),
        (datapath.lookup_depth, choice(datapath.code_bits)),
        (
            ramp_shifts,
            ramp(family, datapath.ramp_in_bits, datapath.ramp_out_bits, len(ramp_shifts) - 1)
            + choice(datapath.code_bits),
        ),
    )
    return (
        multiplexer(family, array.parts, sum_bits)
        + ADDER_BIT * biased
        + shifter(family, REQUANTIZER_INPUT_BITS, datapath.max_drop)
        + scaling(family, REQUANTIZER_INPUT_BITS)
        + _rounding(datapath, SCALED_BITS, datapath.shifts)
        + REGISTER_BIT * (sum_bits + biased + array.parts * datapath.code_bits)
        + tally_of(part for is_built, part in optional if is_built)
    )


def _reductions(datapath: Datapath, array: Array) -> Tally:
    """For each pixel: a tree over its requantizers and its total, while the other lanes' values wait."""
    family, bits, lanes = datapath.family, datapath.total_bits, array.channels // array.parts
    node = (ADDER_BIT + REGISTER_BIT) * bits
    if datapath.extra_parts["peaks"]:
        node += COMPARATOR_BIT * bits + multiplexer(family, 3, bits)
    last = multiplexer(family, 2, bits) + multiplexer(family, 3, SCALED_BITS)
    last += logarithm(family, bits) * datapath.extra_parts["logarithms"]
    return (node * lanes + last + delay_line(family, SCALED_BITS, _REDUCTION_STAGES)) * array.pixels


def _staging(datapath: Datapath, array: Array, ports: int) -> Tally:
    """The ring's second source, which comes later in the pipeline than the ports' beats do."""
    family, word_bits = datapath.family, 8 * array.channels**2
    beats = delay_line(family, word_bits // datapath.slice_beats(ports), _ADDRESS_STAGES)
    clamps = COMPARATOR_BIT * (8 * array.staged_pixels * array.channels)
    diagonal = GATE_BIT * (array.pixels * array.channels * datapath.extra_parts["transposes"])
    return multiplexer(family, 2, word_bits) + beats + clamps + diagonal


def _tables(datapath: Datapath, array: Array) -> Tally:
    """Biases and multipliers, their shadows, and the lookup tables."""
    family = datapath.family
    entry = datapath.bias_bits + MULTIPLIER_BITS + (MULTIPLIER_BITS + 1 if array.slopes else 0)
    if datapath.offset_bits:
        entry += datapath.offset_bits + (len(datapath.shifts) - 1).bit_length()
    entry += max(len(datapath.ramp_shifts) - 1, 0).bit_length()
    loaded = entry + (2 * datapath.bias_bits if array.skips else 0)
    channel = REGISTER_BIT * (loaded + entry)
    channel += multiplexer(family, 3 if array.skips else 1, datapath.bias_bits)
    lane = multiplexer(family, array.parts + 1, entry) + delay_line(
        family, entry, _array_stages(datapath, array)
    )
    tally = channel * array.channels + lane * (array.channels // array.parts)
    if datapath.lookup_depth:
        lookups = Memory(
            "ram", datapath.lookup_slots * datapath.lookup_depth, datapath.lookup_bits, array.requantizers
        )
        tally += memory_tally(family, lookups, datapath.lookup_place) + LOOP * 2
        tally += (
            multiplexer(family, INSTRUCTION_FIELDS, datapath.lookup_bits)
            + RUNTIME_COUNTER_BIT * _COUNTER_BITS
        )
    return tally


def _banks(datapath: Datapath, array: Array) -> Tally:
    family, word_bits = datapath.family, array.channels * datapath.program.map_bits
    bank_bits = (array.banks - 1).bit_length()
    # A lane's pixel is three sums, each with a carry from its bank, and its column meets the picture's edges.
    lane = (
        ADDER_BIT * (3 * _COUNTER_BITS + 6 * bank_bits + 2 * datapath.field_bits)
        + COMPARATOR_BIT * datapath.field_bits
    )
    lane += multiplexer(family, array.banks + 1, word_bits) + REGISTER_BIT * (
        word_bits + 3 * datapath.field_bits
    )
    if array.wraps:  # it chooses its row
        lane += multiplexer(family, 2, _COUNTER_BITS + bank_bits) + COMPARATOR_BIT * bank_bits
    bank = multiplexer(family, min(array.pixels, 4), word_bits) + ADDER_BIT * (2 * _COUNTER_BITS)
    if array.pixels > 4:  # the rotator's second layer
        bank += multiplexer(family, ceil_div(array.banks, 4), word_bits)
    bank += multiplexer(family, array.read_lanes + 1, _COUNTER_BITS) + COMPARATOR_BIT * (
        array.read_lanes * bank_bits
    )
    load_bits = datapath.program.frame.load_pixels * word_bits
    loads = multiplexer(family, 2, load_bits + _COUNTER_BITS) + delay_line(family, load_bits, _ADDRESS_STAGES)
    # Whatever a step decides must wait for its words, and where its codes go for the whole array.
    decisions = delay_line(
        family, (2 * array.banks + 3 * array.read_lanes + 8) * _COUNTER_BITS, _ADDRESS_STAGES
    )
    # Each pixel's word may be a high plane, and may end in idle lanes.
    choices = datapath.has_planes + datapath.extra_parts["idle_lanes"]
    loads += multiplexer(family, 2, choices * array.pixels * word_bits)
    return lane * array.read_lanes + bank * array.banks + loads + decisions


def _loop_nest(datapath: Datapath, array: Array, ports: int) -> Tally:
    """With the pass's fields, the rate limiters and the weight ring's ports."""
    narrow = 20 + (4 if datapath.shuffles else 0) + (2 if datapath.shortcuts else 0) + 3 * array.wraps
    sums = 10 + (4 if datapath.shortcuts else 0) + (2 if array.skips else 0) + (2 if datapath.shuffles else 0)
    fields = datapath.pass_instructions * INSTRUCTION_FIELDS
    slices = 8 * array.channels**2 if datapath.slice_beats(ports) > 1 else 0
    return (
        LOOP * 3
        + RUNTIME_COUNTER_BIT * (narrow * _COUNTER_BITS + 5 * datapath.field_bits)
        + ADDER_BIT * (sums * _COUNTER_BITS + 6 * datapath.field_bits)
        + multiplexer(datapath.family, datapath.runs, 2 * _COUNTER_BITS)
        + REGISTER_BIT * (fields * (_COUNTER_BITS + datapath.field_bits) + slices)
    )


def compute_tally(datapath: Datapath, array: Array, ports: int, partials: bool) -> Tally:
    """Without its three memories."""
    requantizers = _requantizer(datapath, array, partials) * array.requantizers
    arithmetic = _array(datapath, array) + requantizers + _tables(datapath, array)
    if datapath.shortcuts:
        arithmetic += _shortcuts(datapath, array)
    if datapath.reducers:
        arithmetic += _reductions(datapath, array)
    if datapath.extra_parts["staged_weights"]:
        arithmetic += _staging(datapath, array, ports)
    return arithmetic + _banks(datapath, array) + _loop_nest(datapath, array, ports)


def _movers(datapath: Datapath, array: Array, ports: int) -> dict[str, Tally]:
    """The processes between the memory and the compute process, under the names that `convloom rtl` gives them."""
    family, frame, field_bits = datapath.family, datapath.program.frame, datapath.field_bits
    word_bits, codes_bits = array.channels * datapath.program.map_bits, array.channels * datapath.out_bits

    def sequencer(loops: int, fields: int, addresses: int = 0, counts: int = 0) -> Tally:
        """Each loop but the outermost counts up to a field."""
        counted = (loops - 1) * field_bits + addresses * _ADDRESS_BITS + counts * _COUNTER_BITS
        return LOOP * loops + RUNTIME_COUNTER_BIT * counted + REGISTER_BIT * (fields * field_bits)

    def numbered(name: str, tallies: list[Tally]) -> dict[str, Tally]:
        return {f"{name}{number if number > 1 else ''}": each for number, each in enumerate(tallies, 1)}

    reader = sequencer(4, 5, addresses=2)
    gathering, planes = REGISTER_BIT * (frame.plane_lanes * frame.bits), len(frame.ports)
    readers = numbered("read_bursts", [*[reader + gathering] * planes, reader])
    if camera := frame.camera:
        row_reader = sequencer(3, 2, addresses=1) + gathering
        rows = [row_reader + camera.memory_tally(family, f"{name}_starts") for name in camera.planes]
        stored = tally_of(camera.memory_tally(family, key) for key in camera.resizing.memories)
        resizer = sequencer(2, 0) + camera.resizing.tally(family) + stored
        readers = numbered("read_rows", rows) | {"resize_strips": resizer, "read_bursts": reader}
    unpacking = multiplexer(family, 2 if datapath.result_beats > 1 or datapath.has_planes else 1, codes_bits)
    position_bits = array.pixels * codes_bits * (array.pixels > 1)
    queues = len(datapath.queues(ports))
    return {
        CONTROL: LOOP * 2 + RUNTIME_COUNTER_BIT * (FRAME_COUNT_BITS + _ADDRESS_BITS * (planes + 1)),
        "dispatch": sequencer(2, INSTRUCTION_FIELDS, addresses=3)
        + (COMPARATOR_BIT * field_bits + GATE_BIT) * queues,
        **readers,
        "rearrange": sequencer(2, 1) + frame.tally(family),
        "address_words": sequencer(2, 3, counts=4)
        + multiplexer(family, 2, word_bits)
        + counters(array.banks),
        **numbered("read_weights", [sequencer(2, 1, addresses=1)] * ports),
        "serialize": sequencer(2, 2, counts=1)
        + multiplexer(family, 2, position_bits)
        + REGISTER_BIT * position_bits,
        "write_bursts": sequencer(5, 5, addresses=2) + unpacking + ADDER_BIT * _ADDRESS_BITS,
    }


def tallies(datapath: Datapath, array: Array, ports: int, partials: bool) -> dict[str, Tally]:
    """By part. All but the compute process's three memories."""
    family, frame = datapath.family, datapath.program.frame
    readers = [frame.bus_bits] * len(frame.ports) + [datapath.weight_bus_bits(ports)] * ports
    adapters = [
        adapter(family, bits, writes=False) for bits in (*readers, datapath.map_bus_bits, SCHEDULE_BUS_BITS)
    ]
    adapters += [
        adapter(family, bits, writes=True) for bits in (datapath.map_bus_bits, datapath.result_bus_bits)
    ]
    fifos = (Memory("fifo", fifo.depth, fifo.bits) for fifo in datapath.fifos(array, ports))
    return {
        COMPUTE: compute_tally(datapath, array, ports, partials),
        **_movers(datapath, array, ports),
        FIFOS: tally_of(memory_tally(family, fifo, Place.LUTS) for fifo in fifos),
        ADAPTERS: CONTROL_SLAVE + tally_of(adapters),
    }


def logic_cost(datapath: Datapath, array: Array, ports: int, partials: bool) -> Resources:
    return cost(datapath.family, tally_of(tallies(datapath, array, ports, partials).values()))
