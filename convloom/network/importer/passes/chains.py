"""Chains and forks of value-by-value nodes that start from one tensor, each as one node.

So an activation costs the same however an exporter spells it: `x * Clip(x + 3, 0, 6) / 6` is one table, and
`Relu(x) + a * (x - Abs(x))` is a slope.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from convloom.network.geometry import Tensor
from convloom.network.nodes import ChannelReduction, Eltwise, Node, Pointwise, Scale

_Chain = Sequence[Node]  # in order; the first reads only the start, and the last makes the result


def collapse_chains(nodes: Sequence[Node], outputs: Collection[str]) -> list[Node]:
    """The nodes, with the last of each chain standing for all of it. The others may be left unread."""
    return _collapsed(
        _collapsed(nodes, outputs, _bends_only_at_zero, _as_slope), outputs, _is_uniform, _as_table
    )


def _collapsed(
    nodes: Sequence[Node],
    outputs: Collection[str],
    joins: Callable[[Node], bool],
    merge: Callable[[_Chain], Node | None],
) -> list[Node]:
    starts: dict[str, str] = {}
    for node in nodes:
        if joins(node) and len(sources := {starts.get(tensor, tensor) for tensor in node.inputs}) == 1:
            starts[node.name] = sources.pop()
    places = {node.name: place for place, node in enumerate(nodes)}
    needed, result = set(outputs), []
    unmerged: set[str] = set()  # trying each part of a long chain again would take quadratic time
    for node in reversed(nodes):
        if node.name not in needed:
            continue
        if node.name in starts and node.name not in unmerged:
            members, pending = set(), [node.name]
            while pending:
                if (name := pending.pop()) in starts and name not in members:
                    members.add(name)
                    pending += nodes[places[name]].inputs
            chain = [nodes[place] for place in sorted(places[name] for name in members)]
            start = nodes[places[starts[node.name]]] if starts[node.name] in places else None
            # A reduction takes no offset, such as a variance's epsilon.
            if merged := merge(chain if isinstance(start, ChannelReduction) else _without_lead(chain)):
                node = merged
            else:
                unmerged |= members
        needed.update(node.inputs)
        result.append(node)
    return result[::-1]


def _without_lead(chain: _Chain) -> _Chain:
    """Scales and clips before the first curve or fork are left to the layer that they follow."""
    readers = Counter(tensor for node in chain for tensor in node.inputs)
    for place, node in enumerate(chain):
        if isinstance(node, Pointwise) or readers[node.inputs[0]] > 1:
            return chain[place:]
    return chain[-1:]


def _forks(chain: _Chain) -> bool:
    return any(len(set(node.inputs)) > 1 for node in chain)


def _run(chain: _Chain, values: Tensor) -> Tensor:
    live = {chain[0].inputs[0]: values}
    for node in chain:
        live[node.name] = node.reference(*(live[tensor] for tensor in node.inputs))
    return live[chain[-1].name]


def _bends_only_at_zero(node: Node) -> bool:
    """Whether scaling its inputs by a positive number scales its result alike."""
    match node:
        case Eltwise():
            proportional = node.operation != "product"
        case Scale():
            proportional = not node.offset.any()
        case _:
            return False
    return proportional and all(bound == 0 or math.isinf(bound) for bound in node.clip)


def _as_slope(chain: _Chain) -> Node | None:
    if not _forks(chain):
        return None
    last = chain[-1]
    rising, falling = (_run(chain, np.full(last.shape.channels, side)) * side for side in (1.0, -1.0))
    if not (rising > 0).all():
        return None
    return Scale(
        name=last.name,
        inputs=chain[0].inputs[:1],
        input_shape=last.input_shape,
        gain=rising,
        offset=np.zeros_like(rising),
        slopes=None if np.array_equal(rising, falling) else falling / rising,
    )


def _is_uniform(node: Node) -> bool:
    """Whether it treats every channel alike."""
    if isinstance(node, Scale):
        return all(each is None or not np.ptp(each) for each in (node.gain, node.offset, node.slopes))
    return isinstance(node, Eltwise | Pointwise)


def _as_table(chain: _Chain) -> Node | None:
    if not _forks(chain) and not any(isinstance(node, Pointwise) for node in chain):
        return None
    steps = [_for_any_width(node) if isinstance(node, Scale) else node for node in chain]
    return Pointwise(
        name=chain[-1].name,
        inputs=chain[0].inputs[:1],
        input_shape=chain[-1].input_shape,
        function=lambda values: _run(steps, values),
    )


def _for_any_width(node: Scale) -> Scale:
    slopes = None if node.slopes is None else node.slopes[:1]
    return replace(node, gain=node.gain[:1], offset=node.offset[:1], slopes=slopes)
