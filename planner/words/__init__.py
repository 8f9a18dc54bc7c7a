"""A plan in words: what limits it, why it does not fit, and its tables."""
