"""From a detector's outputs to the boxes in each picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from convloom.data import Samples
from convloom.data.detection.coco import coco_box
from convloom.data.samples import Scene
from convloom.network.detection.boxes import MAX_BOXES, Boxes, in_source_pixels, without_overlaps
from convloom.network.detection.head import Head
from convloom.network.fitting import Placement
from convloom.network.quantized_model import Outputs, QuantizedModel


def find_boxes(
    head: Head, outputs: Outputs, score: float, iou: float, max_boxes: int = MAX_BOXES
) -> list[Boxes]:
    """For each sample, in the pixels of the model's input."""
    return [
        without_overlaps(head.candidates(output, score), iou, max_boxes) for output in outputs[head.output]
    ]


def scenes_of(data: Samples, model: QuantizedModel) -> list[Scene]:
    """Raw frames have the size that the hardware receives, and no labels."""
    provenance = data.provenance
    indices = map(provenance.index, range(len(data)))
    size = provenance.size or model.frame_shape[:2]
    return [provenance.scene(index) if provenance.scene else Scene(size, index) for index in indices]


def in_scene(boxes: Boxes, scene: Scene, model: QuantizedModel) -> Boxes:
    if model.resizer:
        boxes = in_source_pixels(boxes, model.resizer.placement.undoing)
    return in_source_pixels(boxes, Placement.of(scene.size, model.frame_shape[:2], model.input).undoing)


def coco_results(
    boxes: Boxes, identity: int | str, category_ids: Sequence[int | None]
) -> list[dict[str, Any]]:
    """Without the classes that the data has no category for."""
    return [
        {
            "image_id": identity,
            "category_id": category,
            "bbox": coco_box(corners),
            "score": round(float(score), 5),
        }
        for corners, score, kind in zip(*boxes, strict=True)
        if (category := category_ids[kind] if category_ids else int(kind)) is not None
    ]


@dataclass(frozen=True, eq=False)
class Detections:
    boxes: list[Boxes]  # for each sample
    scenes: list[Scene]
    data: Samples

    def to_json(self) -> list[dict[str, Any]]:
        """COCO's result format."""
        pictures, ids = zip(self.boxes, self.scenes, strict=True), self.data.provenance.category_ids
        return [result for boxes, scene in pictures for result in coco_results(boxes, scene.identity, ids)]


def detections_in(outputs: Outputs, head: Head, data: Samples, model: QuantizedModel) -> Detections:
    """From the outputs for all of `data`."""
    scenes = scenes_of(data, model)
    found = zip(find_boxes(head, outputs, head.score, head.iou), scenes, strict=True)
    return Detections([in_scene(boxes, scene, model) for boxes, scene in found], scenes, data)
