"""The first half of the pipeline: a project to a plan."""

from convloom.config.project import Project
from convloom.data import Dataset, open_samples
from convloom.data.samples import MAX_LOADED_BYTES
from convloom.errors import ProjectError
from convloom.evaluate.input_checks import without_outliers
from convloom.network.importer import import_model
from convloom.network.model import Model
from convloom.network.pixels import frame_shape
from convloom.planner.plan import Plan
from convloom.planner.planning import make_plan

_MAX_CALIBRATION_SAMPLES = 1024
_MIN_LOADED_FRAMES = 16  # of a camera, however large


def plan(project: Project) -> Plan:
    """Quantize the model and choose its design. Writes only to the cache. See `Plan.fits`."""
    model, calibration = read_inputs(project)
    return plan_for(model, calibration, project)


def read_inputs(project: Project) -> tuple[Model, Dataset | None]:
    """The model, and the calibration samples that are used."""
    settings = project.settings
    model = import_model(
        settings.model, settings.input, settings.outputs, settings.detect, project.model_content
    )
    if project.calibration is None:
        if model.is_prequantized:
            return model, None
        raise ProjectError(
            f"{project.name} has no calibration data",
            cause="a float model is quantized from the values that it meets on real inputs",
            remedy="set `calibration`, or add --calibration, with a few hundred samples",
        )
    source = open_samples(project.calibration, model.graph.input, settings.input, model.head, "train")
    camera_bytes = frame_shape(model.graph.input.shape, settings.input).size if settings.input.camera else 0
    max_bytes = max(MAX_LOADED_BYTES, _MIN_LOADED_FRAMES * camera_bytes)
    calibration = source.subset(_MAX_CALIBRATION_SAMPLES, max_bytes).load()
    # No picture can pass the range of a byte.
    return model, calibration if settings.input.pixels else without_outliers(model.graph, calibration)


def plan_for(model: Model, calibration: Dataset | None, project: Project) -> Plan:
    samples, labels = (calibration.samples, calibration.labels) if calibration else (None, None)
    return make_plan(model, samples, project.settings, labels)
