"""The table of operators. A new one needs a function from an OpCall to a ValueView, and an entry here."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from convloom.network.importer.builder import Builder
from convloom.network.importer.calls import OpCall
from convloom.network.importer.ops import (
    blocks,
    curves,
    moves,
    pointwise,
    pools,
    products,
    resizing,
    transposed,
)
from convloom.network.importer.ops.transformers import attention, normalisations, reductions
from convloom.network.importer.ops.windows import WINDOW_ATTRIBUTES
from convloom.network.importer.views import ValueView
from convloom.network.runtime import WEIGHTED


class Operator(NamedTuple):
    lower: Callable[[OpCall, Builder], ValueView]
    attributes: tuple[str, ...] = ()  # those that `lower` honours, or that cannot change its result
    every_result: bool = False  # `lower` is called once for each result, and not just for the first
    # After the last layer the host does this for less, and each tensor keeps an encoding of its own.
    only_before_layers: bool = False


_POOL = (*WINDOW_ATTRIBUTES, "ceil_mode")
_REDUCE = ("axes", "keepdims", "noop_with_empty_axes")
_NORM = ("epsilon", "stash_type")
_ATTENTION = (
    *("is_causal", "kv_num_heads", "q_num_heads", "qk_matmul_output_mode"),
    *("scale", "softcap", "softmax_precision"),
)
_RESIZE = (
    *("antialias", "axes", "coordinate_transformation_mode", "cubic_coeff_a", "exclude_outside"),
    *("extrapolation_value", "keep_aspect_ratio_policy", "mode", "nearest_mode"),
)
_CURVES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Erf", "Exp"), ()),
    **dict.fromkeys(("HardSwish", "Log", "Mish", "Pow", "Reciprocal", "Sigmoid", "Sin", "Sinh"), ()),
    **dict.fromkeys(("Ceil", "Floor", "Round", "Sign", "Softplus", "Softsign", "Sqrt", "Tan", "Tanh"), ()),
    **dict.fromkeys(("Celu", "Elu", "Swish", "ThresholdedRelu"), ("alpha",)),
    "Gelu": ("approximate",),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
    "Shrink": ("bias", "lambd"),
}

OPERATORS = {
    **{kind: Operator(curves.curve, names, only_before_layers=True) for kind, names in _CURVES.items()},
    "Abs": Operator(pointwise.absolute),
    "Add": Operator(pointwise.add),
    "Attention": Operator(attention.attention, _ATTENTION),
    "AveragePool": Operator(pools.average_pool, (*_POOL, "count_include_pad")),
    "BatchNormalization": Operator(pointwise.batch_norm, ("epsilon", "momentum", "spatial", "training_mode")),
    "Cast": Operator(moves.cast, ("round_mode", "saturate", "to")),
    "Clip": Operator(pointwise.clip, ("max", "min")),
    "Concat": Operator(moves.concat, ("axis",), only_before_layers=True),
    "Conv": Operator(products.conv, (*WINDOW_ATTRIBUTES, "group")),
    "ConvTranspose": Operator(
        transposed.conv_transpose, (*WINDOW_ATTRIBUTES, "group", "output_padding", "output_shape")
    ),
    "DepthToSpace": Operator(blocks.depth_to_space, ("blocksize", "mode")),
    "Div": Operator(pointwise.divide),
    "Dropout": Operator(moves.dropout, ("ratio", "seed")),
    "Flatten": Operator(moves.reshape, ("axis",)),
    "Gather": Operator(moves.gather, ("axis",), only_before_layers=True),
    "Gemm": Operator(products.gemm, ("alpha", "beta", "transA", "transB")),
    "GlobalAveragePool": Operator(partial(reductions.global_pool, kind="mean")),
    "GlobalMaxPool": Operator(partial(reductions.global_pool, kind="max")),
    "GroupNormalization": Operator(
        normalisations.group_norm, (*_NORM, "num_groups"), only_before_layers=True
    ),
    "Identity": Operator(moves.identity),
    "InstanceNormalization": Operator(normalisations.group_norm, _NORM, only_before_layers=True),
    "LayerNormalization": Operator(
        partial(normalisations.layer_norm, centres=True), (*_NORM, "axis"), only_before_layers=True
    ),
    "LeakyRelu": Operator(pointwise.leaky_relu, ("alpha",)),
    "MatMul": Operator(products.matmul),
    "Max": Operator(pointwise.maximum),
    "MaxPool": Operator(pools.max_pool, (*_POOL, "storage_order")),
    "Mean": Operator(pointwise.mean),
    "Min": Operator(pointwise.minimum),
    "Mul": Operator(pointwise.multiply),
    "Neg": Operator(pointwise.negate),
    "PRelu": Operator(pointwise.prelu),
    "Pad": Operator(moves.pad, ("mode", "pads", "value")),
    "RMSNormalization": Operator(
        partial(normalisations.layer_norm, centres=False), (*_NORM, "axis"), only_before_layers=True
    ),
    "ReduceL2": Operator(partial(reductions.reduce_squares, root=True), _REDUCE, only_before_layers=True),
    "ReduceMax": Operator(partial(reductions.reduce, kind="max"), _REDUCE),
    "ReduceMean": Operator(partial(reductions.reduce, kind="mean"), _REDUCE),
    "ReduceSum": Operator(partial(reductions.reduce, kind="sum"), _REDUCE),
    "ReduceSumSquare": Operator(
        partial(reductions.reduce_squares, root=False), _REDUCE, only_before_layers=True
    ),
    "Relu": Operator(pointwise.relu),
    "Reshape": Operator(moves.reshape, ("allowzero",)),
    "Resize": Operator(resizing.resize, _RESIZE, only_before_layers=True),
    "Slice": Operator(moves.strided_slice, ("axes", "ends", "starts")),
    "Softmax": Operator(normalisations.softmax, ("axis",), only_before_layers=True),
    "SpaceToDepth": Operator(blocks.space_to_depth, ("blocksize", "mode")),
    "Split": Operator(
        moves.split, ("axis", "num_outputs", "split"), every_result=True, only_before_layers=True
    ),
    "Squeeze": Operator(moves.reshape, ("axes",)),
    "Sub": Operator(pointwise.subtract),
    "Sum": Operator(pointwise.add),
    "Transpose": Operator(moves.transpose, ("perm",)),
    "Unsqueeze": Operator(moves.reshape, ("axes",)),
    "Upsample": Operator(resizing.resize, ("mode", "scales"), only_before_layers=True),
}

# The work that a user expects of the hardware: only a head's small products move to the host.
HEAVY = WEIGHTED | {"Attention", "DeformConv", "Einsum", "GRU", "LSTM", "RNN"}
# Not worth listing among the host's operators.
BOOKKEEPING = frozenset({"Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"})
# What the host cannot take either, and why.
NOWHERE = (
    dict.fromkeys(("If", "Loop", "Scan", "SequenceMap"), "control flow is not supported")
    | dict.fromkeys(("Compress", "NonZero", "Unique"), "its result has no fixed size")
    | {"NonMaxSuppression": "its result has no fixed size; `detect` replaces it after a YOLO head"}
    | dict.fromkeys(("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike"), "its result is random")
    | dict.fromkeys(("RandomUniform", "RandomUniformLike"), "its result is random")
)
