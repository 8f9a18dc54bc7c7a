"""Train the example network on Fashion-MNIST; write model.onnx, calibration.npz and test.npz.

Needs torch, onnx and onnxruntime. The test images are used once, to measure the finished model.
"""

import argparse
import gzip
import math
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

SIDE = 28
CLASSES = 10
MEAN, STD = 0.286, 0.353  # of the training pixels over 255; project.yaml repeats them
BATCH = 128
CALIBRATION_IMAGES = 256
TEST_IMAGES = 500

Bytes = NDArray[np.uint8]


def read_split(folder: Path, split: str) -> tuple[Bytes, Bytes]:
    """The NHWC images and the labels in a pair of IDX files."""
    images = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    return (
        np.frombuffer(images, np.uint8, offset=16).reshape(-1, SIDE, SIDE, 1),
        np.frombuffer(labels, np.uint8, offset=8),
    )


def normalise(images: Bytes) -> NDArray[np.float32]:
    return np.asarray((images.transpose(0, 3, 1, 2) / 255 - MEAN) / STD, np.float32)


def convolution(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Network(nn.Module):
    """A residual block at 14x14, then a depthwise inverted residual block at 7x7."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = convolution(1, 16, 3)
        self.pool = nn.MaxPool2d(2)
        self.widen = convolution(16, 24, 3)
        self.residual1 = convolution(24, 24, 3)
        self.residual2 = convolution(24, 24, 3)
        self.reduce = convolution(24, 48, 3, stride=2)
        self.expand = convolution(48, 144, 1)
        self.depthwise = convolution(144, 144, 3, groups=144)
        self.project = convolution(144, 48, 1)
        self.average = nn.AdaptiveAvgPool2d(1)
        self.classify = nn.Linear(48, CLASSES)

    def forward(self, image: Tensor) -> Tensor:
        x = self.widen(self.pool(self.stem(image).relu())).relu()
        x = (x + self.residual2(self.residual1(x).relu())).relu()
        x = self.reduce(x).relu()
        x = (x + self.project(self.depthwise(self.expand(x).relu()).relu())).relu()
        logits: Tensor = self.classify(self.average(x).flatten(1))
        return logits


def train(network: Network, images: Bytes, labels: Bytes, epochs: int) -> None:
    inputs, targets = torch.from_numpy(normalise(images)), torch.tensor(labels, dtype=torch.int64)
    optimiser = torch.optim.SGD(network.parameters(), momentum=0.9, nesterov=True, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, max_lr=0.15, total_steps=epochs * math.ceil(len(inputs) / BATCH), pct_start=0.2
    )
    network.to(memory_format=torch.channels_last).train()
    for epoch in range(epochs):
        correct = 0
        for rows in torch.randperm(len(inputs)).split(BATCH):
            mirrored = torch.rand(len(rows), 1, 1, 1) < 0.5
            batch = torch.where(mirrored, inputs[rows].flip(3), inputs[rows])
            with torch.autocast("cpu", torch.bfloat16):
                logits = network(batch.contiguous(memory_format=torch.channels_last))
            optimiser.zero_grad()
            nn.functional.cross_entropy(logits.float(), targets[rows], label_smoothing=0.05).backward()
            optimiser.step()
            schedule.step()
            correct += int((logits.argmax(1) == targets[rows]).sum())
        print(f"epoch {epoch + 1} of {epochs}: {correct / len(inputs):.2%} of training images", flush=True)


def export(network: Network, path: Path) -> None:
    network.to(memory_format=torch.contiguous_format).eval()
    # The TorchScript exporter names nodes after the modules, and stores no source paths.
    torch.onnx.export(
        network,
        (torch.zeros(1, 1, SIDE, SIDE),),
        path,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


def classify(model: Path, images: Bytes) -> NDArray[np.int64]:
    """The classes that the exported file gives, in float32."""
    session = onnxruntime.InferenceSession(model)
    batches = np.array_split(normalise(images), math.ceil(len(images) / BATCH))
    return np.concatenate([session.run(None, {"image": batch})[0].argmax(1) for batch in batches])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        help="folder of the four IDX files (default: where Debian's dataset-fashion-mnist puts them)",
    )
    parser.add_argument("--output", type=Path, default=Path(__file__).parent, help="folder to write to")
    parser.add_argument("--epochs", type=int, default=16)
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)  # the order of sums, and so the weights, would depend on the thread count
    images, labels = read_split(options.data, "train")
    options.output.mkdir(parents=True, exist_ok=True)
    network = Network()
    train(network, images, labels, options.epochs)
    export(network, options.output / "model.onnx")
    np.savez_compressed(options.output / "calibration.npz", images=images[:CALIBRATION_IMAGES])

    images, labels = read_split(options.data, "t10k")
    np.savez_compressed(options.output / "test.npz", images=images[:TEST_IMAGES], labels=labels[:TEST_IMAGES])
    right = classify(options.output / "model.onnx", images) == labels
    print(f"top-1: {right.mean():.2%} of {len(right)} test images")
    print(f"top-1: {right[:TEST_IMAGES].mean():.2%} of the {TEST_IMAGES} in test.npz")


if __name__ == "__main__":
    main()
