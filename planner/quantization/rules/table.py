"""The table of rules. A new kind of node needs a function from it and its RuleContext to an integer node."""

from collections.abc import Callable
from typing import Any

from convloom.network import nodes
from convloom.planner.quantization.rules import attention, branches, conv, lookups, pools
from convloom.planner.quantization.rules.context import RuleContext

RULES: dict[type[nodes.Node], Callable[[Any, RuleContext], nodes.Node]] = {
    nodes.AveragePool: pools.average_pool,
    nodes.ChannelReduction: attention.reduction,
    nodes.Channels: pools.padding,
    nodes.Conv: conv.conv,
    nodes.Eltwise: branches.eltwise,
    nodes.MatrixProduct: attention.matrix_product,
    nodes.MaxPool: pools.max_pool,
    nodes.Pointwise: lookups.lookup,
    nodes.Resample: pools.padding,
    nodes.Scale: conv.scale,
}


def integer_node(node: nodes.Node, context: RuleContext) -> nodes.Node:
    """A node that only moves codes, and pads with nothing, needs no rule."""
    if type(node) not in RULES and isinstance(node, nodes.Move):
        return node
    return RULES[type(node)](node, context)
