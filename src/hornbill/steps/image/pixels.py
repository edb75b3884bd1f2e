"""Carrying out `ImageDescription`: one picture as one row of a model's input."""

import numpy as np
from PIL import Image

from hornbill.core.signature import Array
from hornbill.errors import InputError
from hornbill.process.machine import reuse_large_buffers
from hornbill.steps.image.decoding import Jpeg, decode
from hornbill.steps.image.description import RESIZES, ImageDescription, Scale
from hornbill.steps.image.resizing import Pixels, resize, rows_taken

reuse_large_buffers()


def pixels(picture: object, description: ImageDescription, max_pixels: int) -> Array:
    """Turn a file's bytes or a Pillow image, but never a path, into one row. Raises InputError."""
    if isinstance(picture, bytearray | memoryview):
        picture = bytes(picture)
    if not isinstance(picture, bytes | Image.Image):
        raise InputError(
            f"Expected a picture's bytes or a Pillow image; got a {type(picture).__name__}. Only "
            "`predict` reads files. An array goes to the model's own signature, already scaled."
        )
    values = _scaled(
        _resized(decode(picture, description.channels, max_pixels), description), description.scale
    )
    if description.dtype.kind != "f":
        limits = np.iinfo(description.dtype)
        values = np.rint(values).clip(limits.min, limits.max)
    if description.layout != "HWC":
        values = values[..., 0] if description.layout == "HW" else values.transpose(2, 0, 1)
    return np.ascontiguousarray(values, description.dtype)


def _resized(image: Image.Image, description: ImageDescription) -> Array:
    """A new array of (height, width, channels) in float32, its channels in their final order."""
    width, height = description.width or image.width, description.height or image.height
    if method := RESIZES[description.resize].pillow:
        image = image.resize((width, height), Image.Resampling[method])
    order = slice(None, None, -1 if description.scale.bgr else 1)
    if image.size == (width, height):
        return _array(image)[..., order].astype(np.float32, order="C")
    values = _with_least_copying(image, rows_taken(image.height, height, description.resize))
    channels = tuple(range(description.channels)[order])
    return resize(values, height, width, description.resize, channels)


def _with_least_copying(image: Image.Image, rows_needed: int) -> Pixels:
    if isinstance(image, Jpeg) and image.array is not None:
        return image.array
    return _Rows(image) if 3 * rows_needed < image.height else _array(image)


def _array(image: Image.Image) -> Array:
    return np.asarray(image).reshape(image.height, image.width, -1)


class _Rows:
    """Copies only the rows that are asked for. A whole photo would take as long as decoding it."""

    def __init__(self, image: Image.Image) -> None:
        self._image, self.shape = image, (image.height, image.width, len(image.getbands()))

    def take(self, rows: Array, /, axis: int) -> Array:
        boxes = ((0, row, self.shape[1], row + 1) for row in rows.ravel().tolist())
        data = b"".join([self._image.crop(box).tobytes() for box in boxes])
        return np.frombuffer(data, np.uint8).reshape(*rows.shape, *self.shape[1:])


def _scaled(values: Array, scale: Scale) -> Array:
    """Apply the pixel scale in place."""
    lines = values.reshape(len(values), -1)

    def along_a_line(numbers: tuple[float, ...]) -> Array:
        each = np.array(numbers, np.float32)
        return each if len(each) == 1 else np.tile(each, values.shape[1])

    if scale.divisor != 1:
        lines /= np.float32(scale.divisor)
    if scale.mean != (0,):
        lines -= along_a_line(scale.mean)
    if scale.std != (1,):
        lines /= along_a_line(scale.std)
    return values
