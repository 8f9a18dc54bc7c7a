"""From a float graph to a plan: fusion, quantization, costs and the search for lanes."""
