"""What transformers and their kin are made of: products of activations, reductions, normalisations, attention."""
