"""NumPy arithmetic on batches, which the nodes' references share."""
