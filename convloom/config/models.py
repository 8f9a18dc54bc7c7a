"""A model that is given in memory, in place of a file."""

from typing import TYPE_CHECKING, Protocol, TypeAlias

from convloom.errors import ModelError, ProjectError

if TYPE_CHECKING:
    import onnx

MODEL_NAME = "in-memory.onnx"  # in messages, and as the name of its project


class _Exported(Protocol):
    """PyTorch's ONNXProgram."""

    @property
    def model_proto(self) -> "onnx.ModelProto": ...


InMemoryModel: TypeAlias = "onnx.ModelProto | _Exported"


def is_model(value: object) -> bool:
    """By its type, since an ONNXProgram serializes itself whenever it is asked for its model."""
    return type(value).__name__ == "ModelProto" or hasattr(type(value), "model_proto")


def serialized(model: object) -> bytes:
    """A copy, which later changes to the model leave alone."""
    import onnx  # it is slow to import, and a project file needs none of it
    from google.protobuf.message import EncodeError

    if not is_model(model):
        raise ProjectError(
            f"cannot load {'None' if model is None else f'an object of type {type(model).__name__}'}",
            cause="only with dynamo=True does torch.onnx.export return the model" if model is None else None,
            remedy="give a path, an onnx.ModelProto, or the result of torch.onnx.export(module, inputs, dynamo=True)",
        )
    try:
        proto = getattr(model, "model_proto", model)
        assert isinstance(proto, onnx.ModelProto)
        content = bytes(proto.SerializeToString(deterministic=True))
    except (ValueError, EncodeError) as error:
        raise ModelError(
            "the model in memory cannot be serialized",
            cause=str(error),
            remedy="save it as an .onnx file with external data, and load that",
        ) from error
    if outside := [each.name for each in proto.graph.initializer if each.data_location == each.EXTERNAL]:
        raise ModelError(
            f"the model in memory lacks the values of {outside[0]!r}",
            cause="they are in an external file, and a model in memory has no folder to find that in",
            remedy="load the .onnx file by its path, or call onnx.load without load_external_data=False",
        )
    return content
