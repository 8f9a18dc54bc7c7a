"""Seeded random networks over every kind of layer, small enough to simulate and audit.

    project = layered_project(seed, folder, "stream")

Seed n has the layer `list(LAYERS)[n % len(LAYERS)]`, so any len(LAYERS) seeds in a row meet them all.
"""

import math

import numpy as np

import convloom
from convloom.network.runtime import run_onnx
from tests.support.onnx_models import Net
from tests.support.random_networks import (
    pick,
    random_concat,
    random_conv,
    random_fork,
    random_pool,
    random_shuffle_unit,
)

_MAX_VALUES = 6000  # in a map


def _small(net, x):
    while math.prod(net.shape(x)[2:]) > 100:
        x = net.max_pool(x, [min(2, size) for size in net.shape(x)[2:]])
    return x


def _same(net, x):
    return net.conv(x, net.shape(x)[1], pick(net.random, 1, 3))


def transposed(net, x):
    random, x = net.random, _small(net, x)
    groups = pick(random, 1, 1, net.shape(x)[1])
    kernel, stride, pad = pick(random, (2, 2, 0), (3, 2, 1), (4, 2, 1), (3, (1, 2), 0), (2, 3, 0), (3, 1, 1))
    extra = [int(random.integers(step)) for step in np.broadcast_to(stride, 2)]
    channels = groups if groups > 1 else pick(random, 2, 5)
    x = net.conv_transpose(x, channels, kernel, stride=stride, groups=groups, pads=pad, output_padding=extra)
    return pick(random, net.relu, net.prelu, net.batch_norm)(x)


def _resized(net, x, **form):
    x = _small(net, x)
    factors = pick(net.random, (2, 2), (2, 2), (3, 2), (1, 3), (1.5, 0.5))
    sizes = [max(1, int(size * factor)) for size, factor in zip(net.shape(x)[2:], factors, strict=True)]
    return net.resize(x, *sizes, **form)


def nearest(net, x):
    return _resized(net, x, coordinates="asymmetric", nearest_mode="floor")


def bilinear(net, x):
    coordinates = pick(net.random, "half_pixel", "asymmetric", "align_corners")
    return _resized(net, x, mode="linear", coordinates=coordinates)


def depth_to_space(net, x):
    size = pick(net.random, 2, 2, 3)
    x = net.conv(_small(net, x), size * size * pick(net.random, 1, 2), 1)
    return net.op("DepthToSpace", x, blocksize=size, mode=pick(net.random, "DCR", "CRD"))


def space_to_depth(net, x):
    height, width = net.shape(x)[2:]
    return net.op("SpaceToDepth", net.pad(x, rows=(0, height % 2), columns=(0, width % 2)), blocksize=2)


def slope(net, x):
    x = pick(net.random, _same, lambda net, x: net.batch_norm(x))(net, x)
    return (
        net.prelu(x)
        if net.random.random() < 0.5
        else net.op("LeakyRelu", x, alpha=pick(net.random, 0.1, 0.01))
    )


def table(net, x):
    x = _same(net, x) if net.random.random() < 0.7 else x
    match pick(net.random, "Sigmoid", "Tanh", "HardSwish", "Elu", "SiLU", "spelled"):
        case "SiLU":
            return net.multiply(x, net.op("Sigmoid", x))
        case "spelled":
            return net.op("Div", net.multiply(x, net.clip(net.add(x, 3.0), 0, 6)), 6.0)
        case kind:
            return net.op(kind, x)


def squeeze_and_excite(net, x):
    squeezed = net.relu(net.conv(net.global_average_pool(x), 4, 1))
    gate = net.op(pick(net.random, "Sigmoid", "HardSigmoid"), net.conv(squeezed, net.shape(x)[1], 1))
    return net.multiply(*pick(net.random, (x, gate), (gate, x)))


def broadcast(net, x):
    if net.random.random() < 0.5:
        return net.multiply(x, net.op("Sigmoid", net.conv(x, 1)))
    return net.add(x, _same(net, net.op("ReduceMean", x, [pick(net.random, 2, 3)])))


def branches(net, x):
    kind = pick(net.random, "Sub", "Sub", "Mul", "Max", "Min")
    other = net.clip(_same(net, x), -1, 1) if kind == "Mul" else _same(net, x)
    return net.op(kind, *pick(net.random, (x, other), (other, x)))


def matrix_product(net, x):
    x = net.pad(_small(net, x), rows=(0, 1), columns=(1, 0))
    height, width = net.shape(x)[2:]
    first, second = (net.reshape(net.conv(x, 3, 1), 1, 3, height * width) for _ in range(2))
    if height * width > 36 or net.random.random() < 0.5:
        gram = net.op("MatMul", first, net.transpose(second, 0, 2, 1))
        mixed = net.op("MatMul", net.op("Div", gram, float(height * width)), first)
    else:
        likeness = net.op("MatMul", net.transpose(first, 0, 2, 1), second)
        mixed = net.op("MatMul", second, net.op("Div", likeness, float(height * width)))
    return net.op("Tanh", net.reshape(mixed, 1, 3, height, width))


def _tokens(net, x):
    _, channels, height, width = net.shape(x)
    return net.transpose(net.reshape(x, 1, channels, height * width), 0, 2, 1)


def _as_map(net, tokens, like):
    return net.reshape(net.transpose(tokens, 0, 2, 1), 1, -1, *net.shape(like)[2:])


def _affine(net, *shape):
    return net.random.uniform(0.5, 1.5, shape), net.random.uniform(-0.5, 0.5, shape)


def layer_norm(net, tokens):
    """Over the last axis: the operator, spelled out, or without the mean."""
    gain, offset = _affine(net, net.shape(tokens)[-1])
    form = pick(net.random, "operator", "operator", "spelled", "rms")
    if form == "operator":
        return net.op("LayerNormalization", tokens, gain, offset)
    if form == "spelled":
        tokens = net.op("Sub", tokens, net.op("ReduceMean", tokens, [-1]))
    squares = net.op("Pow", tokens, 2.0) if net.random.random() < 0.5 else net.multiply(tokens, tokens)
    spread = net.op("Sqrt", net.add(net.op("ReduceMean", squares, [-1]), 1e-5))
    return net.add(net.multiply(net.op("Div", tokens, spread), gain), offset)


def normalisation(net, x):
    """Of several channels: with two or three, the result leaps wherever they are nearly equal."""
    x = net.conv(x, channels := pick(net.random, 6, 12, 18))
    kind = (
        pick(net.random, "layer", "layer", "group", "instance")
        if math.prod(net.shape(x)[2:]) > 8
        else "layer"
    )
    if kind == "layer":
        return net.add(x, net.transpose(layer_norm(net, net.transpose(x, 0, 2, 3, 1)), 0, 3, 1, 2))
    if kind == "instance":
        return net.op("InstanceNormalization", x, *_affine(net, channels))
    grouped = net.op(
        "InstanceNormalization", net.reshape(x, 1, 3, -1), np.ones(3), np.zeros(3)
    )  # as PyTorch's
    gain, offset = _affine(net, channels, 1, 1)
    return net.add(net.multiply(net.reshape(grouped, *net.shape(x)), gain), offset)


def softmax(net, x):
    x = net.conv(x, pick(net.random, 3, 9), 1)
    return net.multiply(net.softmax(x, axis=pick(net.random, 1, 1, 3)), 4.0)


def channel_statistics(net, x):
    """As in CBAM's spatial gate."""
    both = net.concat(net.op("ReduceMean", x, [1]), net.op("ReduceMax", x, [1]))
    return net.multiply(x, net.op("Sigmoid", net.conv(both, 1)))


def self_attention(net, tokens, heads, width):
    count = net.shape(tokens)[1]
    split = net.transpose(
        net.reshape(net.matmul(tokens, 3 * heads * width), 1, count, 3, heads, width), 2, 0, 3, 1, 4
    )
    queries, keys, values = (net.op("Gather", split, np.array(part)) for part in range(3))
    scores = net.op("MatMul", net.multiply(queries, 0.5 * width**-0.5), net.transpose(keys, 0, 1, 3, 2))
    mixed = net.op("MatMul", net.softmax(scores, axis=-1), values)
    return net.matmul(net.reshape(net.transpose(mixed, 0, 2, 1, 3), 1, count, -1), net.shape(tokens)[2])


def transformer(net, x):
    """One block, with a class token and a position embedding."""
    x = _small(net, x)
    x = net.conv(
        net.max_pool(x, 2) if min(net.shape(x)[2:]) > 4 else x, channels := pick(net.random, 8, 10), 1
    )
    tokens = net.concat(net.constant(net.random.normal(size=(1, 1, channels))), _tokens(net, x), axis=1)
    tokens = net.add(tokens, net.random.normal(size=net.shape(tokens)))
    heads, width = pick(net.random, (1, 5), (2, 4), (3, 6))
    tokens = net.add(tokens, self_attention(net, layer_norm(net, tokens), heads, width))
    return _as_map(net, net.slice(tokens, 1, 1), x)


def token_mixing(net, x):
    """A dense layer over the pixels, as in MLP-Mixer."""
    x = _small(net, x)
    flat = net.reshape(x, 1, net.shape(x)[1], -1)
    return net.add(x, net.reshape(net.matmul(flat, net.shape(flat)[2]), *net.shape(x)))


def pixel_constant(net, x):
    x = _small(net, x)
    return net.op(pick(net.random, "Add", "Mul"), x, net.random.uniform(-1, 1.5, net.shape(x)))


def pixel_padding(net, x):
    pads = [0, 0, *(int(net.random.integers(min(size, 3))) for size in net.shape(x)[2:])] * 2
    pads[3] += net.shape(x)[3] > pads[3] + 1
    return net.op("Pad", x, pads, mode=pick(net.random, "reflect", "reflect", "edge", "wrap"))


def second_input(net, x):
    name, (_, channels, height, width) = f"input{len(net.inputs)}", net.shape(x)
    match pick(net.random, "added", "joined", "vector"):
        case "added":
            return net.add(x, net.another_input(name, net.shape(x)))
        case "joined":
            return net.concat(x, net.conv(net.another_input(name, (1, 2, height, width)), 3))
    return net.add(x, net.reshape(net.dense(net.another_input(name, (1, 5)), channels), 1, channels, 1, 1))


LAYERS = {
    layer.__name__: layer
    for layer in (
        *(transposed, nearest, bilinear, depth_to_space, space_to_depth, slope, table, squeeze_and_excite),
        *(broadcast, branches, matrix_product, second_input, random_concat, random_shuffle_unit),
        *(
            normalisation,
            softmax,
            channel_statistics,
            transformer,
            token_mixing,
            pixel_constant,
            pixel_padding,
        ),
    )
}
STREAM_LAYERS = tuple(name for name in LAYERS if name != "pixel_padding")


def random_feeds(net, count=8):
    """Samples by input name."""
    random = np.random.default_rng(0)
    return {
        entry.name: random.standard_normal((count, *net.shape(entry.name)[1:]), np.float32)
        for entry in net.inputs
    }


def layered_network(seed, kinds=tuple(LAYERS), *, max_layers=3):
    """A Net of some of the named LAYERS, and the names of its one or two outputs."""
    random = np.random.default_rng([seed, 7])
    while True:
        net = Net((1, pick(random, 1, 3, 4), *random.integers(4, 10, 2).tolist()), random.integers(1 << 32))
        chosen = [kinds[seed % len(kinds)], *random.choice(kinds, random.integers(max_layers))]
        made = [net.conv(net.input, pick(random, 3, 4, 6))]
        for kind in random.permutation(chosen):
            made.append(LAYERS[kind](net, made[-1]))
            if random.random() < 0.4:
                made.append(pick(random, random_conv, random_pool, random_fork)(net, made[-1]))
        outputs = [net.conv(made[-1], 3, pick(random, 1, 3))]
        outputs += [net.conv(made[0], 2, 1)] if random.random() < 0.3 else []
        feeds = {name: samples[:, None] for name, samples in random_feeds(net, 4).items()}
        result = run_onnx(net.model(outputs).SerializeToString(), feeds)[outputs[0]]
        if result.std(axis=0).mean() > 0.1 and all(math.prod(net.shape(x)) < _MAX_VALUES for x in made):
            return net, outputs


def layered_project(seed, folder, architecture, kinds=None, **more):
    kinds = kinds or (STREAM_LAYERS if architecture == "stream" else tuple(LAYERS))
    return project_of(*layered_network(seed, kinds, **more), folder, architecture)


def project_of(net, outputs, folder, architecture, board="zcu102", dsp=300):
    feeds = random_feeds(net)
    overrides = {"board": board, "architecture": architecture, "budget.dsp": dsp}
    calibration = feeds if len(feeds) > 1 else feeds[net.input]
    return convloom.load(net.save(folder / "model.onnx", outputs), overrides | {"calibration": calibration})
