"""Decoding a picture's bytes into the pixels that a viewer would show."""

import io
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from PIL import (
    BmpImagePlugin,
    ExifTags,
    GifImagePlugin,
    Image,
    ImageFile,
    JpegImagePlugin,
    PngImagePlugin,
    WebPImagePlugin,
)

from hornbill.core.signature import Array
from hornbill.errors import InputError
from hornbill.formats.pictures import format_of
from hornbill.steps.image.description import CONTRAST, ERASED, NEARLY_WHITE


class Jpeg(JpegImagePlugin.JpegImageFile):
    """A JPEG whose colours are decoded straight into an array, which saves copying them out."""

    array: Array | None = None
    """Once loaded, (height, width, 4) as Pillow holds RGB: a pixel's fourth byte means nothing."""

    def load_prepare(self) -> None:
        if self.mode == "RGB":
            # Decoding writes every pixel or raises, unless the application has told Pillow not to.
            new = np.zeros if ImageFile.LOAD_TRUNCATED_IMAGES else np.empty
            self.array = new((self.height, self.width, 4), np.uint8)
            # `Image.frombuffer` makes this call for other modes, and would copy for RGB.
            borrow = Image.core.map_buffer  # type: ignore[attr-defined]
            self.im = borrow(self.array, self.size, "raw", 0, ("RGB", 0, 1))
        super().load_prepare()


# Each reads a header only. `Image.open` would also warn by a limit that the whole process shares.
_READERS: dict[str, Callable[[io.BytesIO], Image.Image]] = {
    "JPEG": Jpeg,
    "PNG": PngImagePlugin.PngImageFile,
    "WEBP": WebPImagePlugin.WebPImageFile,
    "BMP": BmpImagePlugin.BmpImageFile,
    "GIF": GifImagePlugin.GifImageFile,
}
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
# What undoes each EXIF orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode(picture: bytes | Image.Image, channels: int, max_pixels: int) -> Image.Image:
    """Decode a picture, or an animation's first frame, upright and at 8 bits. Raises InputError."""
    try:
        image = picture if isinstance(picture, Image.Image) else _open(picture)
        if not 0 < image.width * image.height <= max_pixels:
            raise InputError(
                f"A picture may have up to {max_pixels:,} pixels; this one has {image.width} by "
                f"{image.height}. Shrink it, or raise the option max_pixels."
            )
        image.load()
        turn = _turn(image)
        image = _in_mode(image, _MODES[channels])
        return image if turn is None else image.transpose(turn)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Pillow's readers raise many kinds
        raise InputError(
            f"Expected a whole picture; this one is damaged or cut short ({error!s:.200}). "
            "Save or send it again."
        ) from None


def _open(data: bytes) -> Image.Image:
    if (name := format_of(data)) is None:
        came = f"{len(data):,} bytes that start with {data[:12]!r}" if data else "no bytes"
        raise InputError(
            f"Expected the contents of a JPEG, PNG, WebP, BMP or GIF file; got {came}. "
            "Send the file itself, in one of those formats."
        )
    return _READERS[name](io.BytesIO(data))


def _turn(image: Image.Image) -> Image.Transpose | None:
    with suppress(Exception):  # a viewer shows a picture whose EXIF is damaged as it is stored
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        if isinstance(image, ImageFile.ImageFile) or (orientation > 4 and _lies_as_stored(image)):
            return _TURNS.get(orientation)
    return None


def _lies_as_stored(copy: Image.Image) -> bool:
    """Whether a copy of a photo is known not to have had its quarter turn.

    Pillow hands a file's EXIF on to every image made from it, turned or not. So the orientation
    says nothing of a copy, unless that still has the oblong size which the camera recorded.
    """
    camera = copy.getexif().get_ifd(ExifTags.IFD.Exif)
    stored = camera.get(ExifTags.Base.ExifImageWidth), camera.get(ExifTags.Base.ExifImageHeight)
    return copy.width != copy.height and copy.size == stored


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith("I;16"):
        image = _high_bytes(image)
    elif image.mode in ("I", "F"):
        raise InputError(
            f"Expected 8 or 16 bits a channel; got Pillow's mode {image.mode}, which has no fixed "
            "white. Convert the picture first."
        )
    if image.has_transparency_data and mode != "RGBA":
        image = _on_white(image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def _on_white(image: Image.Image) -> Image.Image:
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    if np.min(flat.getextrema()) >= NEARLY_WHITE and np.ptp(image.getextrema(), 1).max() > CONTRAST:
        raise InputError(ERASED)
    return flat


def _high_bytes(image: Image.Image) -> Image.Image:
    """Reduce 16-bit grey to 8 bits. Pillow would clip at 255, turning most of a picture white."""
    values = np.asarray(image)
    grey = Image.fromarray((values >> 8).astype(np.uint8))
    if (clear := image.info.get("transparency")) is not None:
        grey.putalpha(Image.fromarray(values != clear))
    return grey
