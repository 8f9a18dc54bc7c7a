"""A netlist as C++: hls/netlist.hpp, with a line for each signal."""

from collections.abc import Iterator

from convloom.planner.stream.logic.netlist import (
    Adder,
    Greater,
    InputLane,
    Netlist,
    Reached,
    Rounded,
    Signal,
    Term,
)


def statements(netlist: Netlist) -> Iterator[str]:
    names = {signal: f"s{number}" for number, signal in enumerate(netlist.signals)}

    def widened(term: Term, bits: int) -> str:
        value = f"Int<{bits}>({names[term.signal]})"
        return f"shift_left<{bits}, {term.shift}>({value})" if term.shift else value

    def expression(signal: Signal) -> str:
        match signal:
            case InputLane():
                return f"from_lowest<{signal.wires}>(in.lane[{signal.lane}])"
            case Adder(left=left, right=right, operand_bits=bits):
                return f"{widened(left, bits)} {'+' if right.sign > 0 else '-'} {widened(right, bits)}"
            case Rounded(source=source):
                bits = max(source.bits, signal.shift + 1, signal.bits)
                constants = signal.shift, signal.tie_bits, signal.low, signal.high, bits
                return f"round_code<{', '.join(map(str, constants))}>({names[source]})"
            case Reached():
                return f"{names[signal.source]} >= {signal.threshold} ? 1 : 0"
            case Greater(left=left, right=right):
                return f"greater<{max(left.bits, right.bits)}>({names[left]}, {names[right]})"
        return str(signal.low)

    for signal, name in names.items():
        yield f"const Int<{signal.bits}> {name} = {expression(signal)};"
    for lane, signal in enumerate(netlist.outputs):
        yield f"out.lane[{lane}] = {names[signal]};"
