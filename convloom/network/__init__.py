"""The network as frozen nodes, each with its NumPy reference, and the way in from ONNX."""
