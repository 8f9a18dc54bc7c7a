"""Write ResNet-18 as ONNX, from timm's published weights, and a folder of calibration pictures."""

import argparse
import shutil
from pathlib import Path

import numpy as np
import onnx
import skimage.data
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from PIL import Image, ImageEnhance, ImageOps
from safetensors.numpy import load_file

HERE = Path(__file__).resolve().parent
REPOSITORY = "timm/resnet18.a1_in1k"
REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
SIDE = 224
PHOTOS = ("astronaut", "camera", "chelsea", "coffee", "rocket")  # in scikit-image's wheel
CROPS_PER_PHOTO = 6


class ResNet18:
    """The layers of He et al. (2015), under the names that timm gives their weights."""

    def __init__(self, weights: dict[str, NDArray[np.float32]]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []

    def op(self, kind: str, name: str, *inputs: str, **attributes: int | list[int]) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def conv(self, x: str, name: str, norm: str, stride: int = 1) -> str:
        pad = self.weights[f"{name}.weight"].shape[-1] // 2
        x = self.op("Conv", name, x, f"{name}.weight", strides=[stride] * 2, pads=[pad] * 4)
        statistics = (f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var"))
        return self.op("BatchNormalization", norm, x, *statistics)

    def block(self, x: str, name: str, stride: int) -> str:
        y = self.op("Relu", f"{name}.act1", self.conv(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = self.conv(y, f"{name}.conv2", f"{name}.bn2")
        if stride > 1:
            x = self.conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.op("Relu", f"{name}.act2", self.op("Add", f"{name}.add", y, x))

    def model(self) -> onnx.ModelProto:
        x = self.op("Relu", "act1", self.conv("image", "conv1", "bn1", stride=2))
        x = self.op("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage in range(1, 5):
            x = self.block(x, f"layer{stage}.0", stride=1 if stage == 1 else 2)
            x = self.block(x, f"layer{stage}.1", stride=1)
        x = self.op("Flatten", "flatten", self.op("GlobalAveragePool", "global_pool", x))
        self.nodes.append(helper.make_node("Gemm", [x, "fc.weight", "fc.bias"], ["logits"], "fc", transB=1))
        read = [name for node in self.nodes for name in node.input if name in self.weights]
        graph = helper.make_graph(
            self.nodes,
            "resnet18",
            [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, SIDE, SIDE])],
            [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [1, 1000])],
            [numpy_helper.from_array(self.weights[name], name) for name in read],
        )
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])


def write_calibration(folder: Path) -> None:
    """Seeded square crops of each photograph. Every other one is mirrored, and their contrast varies."""
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    for name in PHOTOS:
        photo = Image.fromarray(getattr(skimage.data, name)()).convert("RGB")
        for number in range(CROPS_PER_PHOTO):
            side = round(min(photo.size) * random.uniform(0.5, 1))
            left, top = (int(random.integers(size - side + 1)) for size in photo.size)
            crop = photo.resize((SIDE, SIDE), Image.Resampling.BILINEAR, (left, top, left + side, top + side))
            crop = ImageEnhance.Contrast(crop).enhance(random.uniform(0.8, 1.4))
            (ImageOps.mirror(crop) if number % 2 else crop).save(folder / f"{name}_{number}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=HERE, help="default: beside this script")
    folder = parser.parse_args().folder
    weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors", revision=REVISION))
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(ResNet18(weights).model(), folder / "resnet18.onnx")
    write_calibration(folder / "calibration")
    if not (folder / "project.yaml").exists():
        shutil.copy(HERE / "project.yaml", folder)


if __name__ == "__main__":
    main()
