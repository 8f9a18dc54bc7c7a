"""ONNX import: a file in, a float graph and its host tail out."""

from convloom.network.importer.assembly import import_model
from convloom.network.importer.summary import ModelSummary, describe_model

__all__ = ["ModelSummary", "describe_model", "import_model"]
