"""How large a model may be. Each limit is checked before the memory is taken."""

import math
from collections.abc import Iterable

MAX_FILE_BYTES = 1 << 30  # with external data; protobuf itself stops at twice this
MAX_NODES = 100_000
MAX_INPUTS = 64
MAX_TENSOR_VALUES = 1 << 27  # a 1080p map of 64 channels
MAX_FOLDED_VALUES = 1 << 28  # of all the constants that are computed at import
MAX_BLOCK_PIXELS = 1 << 12  # of a pixel shuffle or a transposed convolution's stride


def oversize(dims: Iterable[int]) -> str | None:
    """What is wrong with a tensor of these sizes, if it is too large."""
    values = math.prod(dims)
    return (
        f"{values:,} values, and the limit is {MAX_TENSOR_VALUES:,}" if values > MAX_TENSOR_VALUES else None
    )
