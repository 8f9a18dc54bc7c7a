"""A whole network on a few multipliers: its layers as loop nests, and the stage that runs them."""
