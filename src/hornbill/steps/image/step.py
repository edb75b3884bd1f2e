"""The step that gives a model the signature `image`, which takes picture files."""

import io
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from hornbill.core.options import Text, check_count, one_of, option
from hornbill.core.signature import STRINGS, Array, Arrays, StepSignature
from hornbill.errors import InputError
from hornbill.process import forks, threads
from hornbill.steps.base import Step, StepContext
from hornbill.steps.image.description import (
    INPUT,
    NO_SCALE,
    RESIZES,
    SCALES,
    SIGNATURE,
    ImageDescription,
)
from hornbill.steps.image.tf_form import operations
from hornbill.steps.pipeline import Decoder, StepPipeline, TensorFlowForm

_log = logging.getLogger("hornbill")


@dataclass(frozen=True)
class ImageStep(Step):
    """Decodes, resizes and scales pictures for a model that takes pixels."""

    image_scale: str | None = option(
        None,
        f"take pictures, with pixels scaled as in training: {', '.join(SCALES)}",
        check=one_of(*SCALES),
        text=Text.VALUE,
    )
    image_resize: str = option(
        "bilinear",
        f"how pictures are resized (the first by default): {', '.join(RESIZES)}",
        check=one_of(*RESIZES),
        text=Text.VALUE,
    )
    max_pixels: int = option(
        2**26,
        "refuse a picture with more pixels than this (67 million)",
        int,
        check_count,
        saved=False,
    )

    adds = StepSignature(SIGNATURE, {INPUT: STRINGS}, {}, takes_files=True)
    missing = NO_SCALE

    def wrap(self, pipelines: list[StepPipeline], context: StepContext) -> list[StepPipeline]:
        assert self.image_scale
        default, scale, resize = pipelines[0], self.image_scale, self.image_resize
        quantisation = next(iter(context.quantised_inputs.values()), None)
        wanted = ImageDescription.of(default.entry, scale, resize, quantisation)
        size = f"{wanted.width or 'its own width'} by {wanted.height or 'its own height'}"
        image = (
            default.added_as(self.adds)
            .with_decoder(PictureDecoder(wanted, self.max_pixels), self.adds.inputs)
            .with_note(f"Each picture is resized to {size} ({resize}), on the scale {scale}.")
        )
        return [*pipelines, image]

    def check_export(self, folder: Path, files: list[str]) -> None:
        if not _tensorflow_can(self.image_resize):
            _log.warning(
                "TensorFlow cannot resize as %s does, so only Hornbill has this export's image "
                "signature. For TF Serving, choose another --image-resize.",
                self.image_resize,
            )


@dataclass(frozen=True)
class PictureDecoder(Decoder):
    """Turns bytes and Pillow images into pixels, and for a local caller paths and open files."""

    description: ImageDescription
    max_pixels: int

    def rows(self, x: Any) -> list[Any]:
        if isinstance(x, Mapping):
            if list(x) != [INPUT]:
                raise InputError(
                    f"Signature {SIGNATURE!r} takes the input {INPUT!r}; got {list(x)!r:.200}."
                )
            x = x[INPUT]
        if isinstance(x, np.ndarray) and x.dtype.kind in "OU":
            return list(x.flat) if x.size == len(np.atleast_1d(x)) else list(x)
        is_one = isinstance(x, str | bytes | bytearray | memoryview) or hasattr(x, "read")
        return list(x) if isinstance(x, Iterable) and not is_one else [x]

    def decode(self, row: Any, number: int, local: bool) -> Arrays:
        place = f"Row {number}"
        try:
            if local and isinstance(row, str | os.PathLike):
                place += f" ({os.fspath(row)!r:.200})"
                row = _read(Path(row))
            elif local and hasattr(row, "read"):
                row = row.read()
            with threads.computing():
                pixels = _pixels()(row, self.description, self.max_pixels)
        except InputError as error:
            raise InputError(f"{place}: {error}", row=number, reason=str(error)) from None
        return {self.description.input: pixels[np.newaxis]}

    @property
    def tf_form(self) -> TensorFlowForm | None:
        can = _tensorflow_can(self.description.resize)
        return partial(operations, self.description) if can else None

    def examples(self) -> Iterator[bytes]:
        """A JPEG and a PNG of colour patches, in another size than the model's."""
        from PIL import Image

        patches = np.random.default_rng(0).integers(0, 256, (6, 7, 3), np.uint8)
        wanted = self.description.width, self.description.height
        width, height = (size * 4 // 3 + 1 if size else 256 for size in wanted)
        picture = Image.fromarray(patches).resize((width, height), Image.Resampling.BICUBIC)
        for format in ("JPEG", "PNG"):
            picture.save(file := io.BytesIO(), format, subsampling=0)
            yield file.getvalue()


def _tensorflow_can(resize: str) -> bool:
    """Whether TensorFlow operations can give the numbers of this resize method."""
    return bool(RESIZES[resize].tensorflow) or resize == "nearest"


def _read(path: Path) -> bytes:
    try:
        return path.expanduser().read_bytes()
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", error)
        raise InputError(f"Expected a file that can be read; the system says: {why}.") from None


@cache
def _pixels() -> Callable[[object, ImageDescription, int], Array]:
    with forks.gate:  # a child forked half way through an import could never finish it
        from hornbill.steps.image.pixels import pixels
    return pixels
