"""From a float model to an integer one."""

from convloom.planner.quantization.quantizer import quantize

__all__ = ["quantize"]
