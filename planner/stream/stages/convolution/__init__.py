"""A convolution's stages, how its loops are folded, and the ring that can feed it."""
