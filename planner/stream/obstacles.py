"""The layers that no stream design can have, and so only the tiled engine runs."""

from typing import NamedTuple

from convloom.errors import ModelError
from convloom.network.nodes import Node, Pixels
from convloom.network.quantized_model import QuantizedModel

# For each such node: why, and how a model can do without it.
ENGINE_ONLY: dict[type[Node], tuple[str, str]] = {
    Pixels: (
        "it takes rows or columns out of order, as in a reflecting padding or a regrouping of patches",
        "export the model without that step; a stream design can pad with a constant",
    ),
}


class Obstacle(NamedTuple):
    message: str
    cause: str
    remedy: str

    def error(self, way_to_engine: str) -> ModelError:
        """`way_to_engine` is the change to the project that gives the other architecture."""
        return ModelError(self.message, cause=self.cause, remedy=f"{way_to_engine},\nor {self.remedy}")


def first_obstacle(model: QuantizedModel) -> Obstacle | None:
    for node in model.graph.nodes:
        if type(node) in ENGINE_ONLY:
            return Obstacle(f"a stream design cannot have layer {node.name!r}", *ENGINE_ONLY[type(node)])
    return None
