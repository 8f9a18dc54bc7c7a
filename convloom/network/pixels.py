"""Colour spaces and normalisation: from pictures to the hardware's bytes, and on to the model's input."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from convloom.config.settings import Input
from convloom.network.fitting import Placement, Resizer
from convloom.network.geometry import Shape, Tensor
from convloom.network.nodes import Reals

# The shares of red and blue in luma, from ITU-R BT.601 and BT.709.
_LUMA_SHARES = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}


class Affine(NamedTuple):
    """matrix @ pixel + offset."""

    matrix: Reals
    offset: Reals

    @classmethod
    def scaling(cls, gain: Reals, offset: Reals) -> "Affine":
        return cls(np.diag(gain), offset)

    @classmethod
    def identity(cls, channels: int) -> "Affine":
        return cls(np.eye(channels), np.zeros(channels))

    def then(self, later: "Affine") -> "Affine":
        return Affine(later.matrix @ self.matrix, later.matrix @ self.offset + later.offset)

    def inverse(self) -> "Affine":
        """The least-squares inverse, which is the true one where that exists."""
        matrix = np.asarray(np.linalg.pinv(self.matrix), np.float64)
        return Affine(matrix, -matrix @ self.offset)

    def __call__(self, pixels: Tensor) -> Reals:
        return np.asarray(pixels @ self.matrix.T + self.offset)


def _luma(matrix: str) -> Reals:
    red, blue = _LUMA_SHARES[matrix]
    return np.array([red, 1 - red - blue, blue])


def _from_rgb(space: str, settings: Input) -> Affine:
    if space == "gray":
        return Affine(_luma("bt601")[None], np.zeros(1))
    if space != "yuv444":
        return Affine(np.eye(3)[:: -1 if space == "bgr" else 1], np.zeros(3))
    luma = _luma(settings.yuv_matrix)
    blue, red = ((np.eye(3)[channel] - luma) / (2 * (1 - luma[channel])) for channel in (2, 0))
    black, luma_span, chroma_span = (16, 219, 224) if settings.yuv_range == "limited" else (0, 255, 255)
    rows = np.array([luma * luma_span, blue * chroma_span, red * chroma_span]) / 255
    return Affine(rows, np.array([black, 128.0, 128.0]))


def _received(settings: Input) -> str:
    assert settings.pixels
    return "yuv444" if settings.pixels == "nv12" else settings.pixels


def channels_received(settings: Input) -> int:
    return 1 if settings.pixels == "gray" else 3


def channels_expected(settings: Input) -> int:
    return 1 if (settings.trained_on or settings.pixels) == "gray" else 3


def colour_conversion(settings: Input) -> Affine:
    """From the colours that the hardware receives to those that the model was trained on."""
    source = _received(settings)
    target = settings.trained_on or source
    if source == target:
        return Affine.identity(channels_received(settings))
    to_rgb = (
        Affine(np.ones((3, 1)), np.zeros(3)) if source == "gray" else _from_rgb(source, settings).inverse()
    )
    return to_rgb.then(_from_rgb(target, settings))


def normalisation(settings: Input) -> Affine:
    mean, std = (
        np.broadcast_to(values, channels_expected(settings)) for values in (settings.mean, settings.std)
    )
    return Affine.scaling(1 / (settings.divide_by * std), -mean / std)


def camera_pixels(pictures: NDArray[np.uint8], settings: Input) -> NDArray[np.uint8]:
    """RGB or gray pictures, or raw NV12 frames, as `settings.pixels`. NV12's chroma is repeated over 2x2."""
    if pictures.ndim == 3:
        luma, chroma = np.split(pictures, [pictures.shape[1] * 2 // 3], axis=1)
        pairs = chroma.reshape(*chroma.shape[:2], -1, 2).repeat(2, axis=1).repeat(2, axis=2)
        return np.concatenate([luma[..., None], pairs], axis=3)
    if settings.pixels in ("rgb", "gray"):
        return pictures
    pixels = _from_rgb(_received(settings), settings)(pictures)
    if settings.pixels == "nv12":
        count, height, width, _ = pixels.shape
        blocks = pixels.reshape(count, height // 2, 2, width // 2, 2, 3)
        blocks[..., 1:] = blocks[..., 1:].mean(axis=(2, 4), keepdims=True)
    return np.asarray(np.clip(np.rint(pixels), 0, 255), np.uint8)


def as_rgb(samples: NDArray[np.uint8], settings: Input) -> NDArray[np.uint8]:
    """A data set's samples, to be looked at."""
    if samples.ndim == 3:
        colours = _from_rgb("yuv444", settings).inverse()(camera_pixels(samples, settings))
        return np.asarray(np.clip(np.rint(colours), 0, 255), np.uint8)
    return samples.repeat(3 // samples.shape[3], axis=3)


def frame_shape(shape: Shape, settings: Input) -> Shape:
    """Of what the hardware receives, for a model whose input has this shape."""
    if not settings.pixels:
        return shape
    height, width = (settings.camera.height, settings.camera.width) if settings.camera else shape[:2]
    return Shape(height, width, channels_received(settings))


def camera_resizer(shape: Shape, settings: Input) -> Resizer | None:
    """From the camera's frames to a model's input of this shape, in the camera's own colours."""
    frame = frame_shape(shape, settings)
    if frame[:2] == shape[:2]:
        return None
    border = camera_pixels(np.full((1, 2, 2, frame.channels), settings.border, np.uint8), settings)
    return Resizer(Placement.of(frame[:2], shape[:2], settings), tuple(border[0, 0, 0].tolist()))


def model_input(pixels: NDArray[np.uint8], settings: Input) -> NDArray[np.float32]:
    """What software would feed the float model. Unlike the fused layer, it clips converted colours."""
    conversion = colour_conversion(settings)
    if np.isin(conversion.matrix, (0, 1)).all() and not conversion.offset.any():  # it only picks channels
        levels = np.arange(256.0)[:, None].repeat(len(conversion.matrix), axis=1)
        picks = zip(
            normalisation(settings)(levels).astype(np.float32).T,
            conversion.matrix.argmax(axis=1),
            strict=True,
        )
        return np.stack([table[pixels[..., channel]] for table, channel in picks], axis=-1)
    colours = np.clip(conversion(pixels), 0, 255)
    return normalisation(settings)(colours).astype(np.float32)
