"""The tiled architecture: one shared array, and a schedule of passes for it."""
