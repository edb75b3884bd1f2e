import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

from hornbill import InputError, OptionError, Signature, TensorSpec
from hornbill.steps.base import Quantisation
from hornbill.steps.image.description import ImageDescription
from hornbill.steps.image.pixels import pixels
from tests.steps.image.support import plain, saved

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 40, 3), "u1"))
FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "GIF"]


def steps(shape=(None, None, 3), dtype="f4", scale="0..255", *more):
    spec = TensorSpec(np.dtype(dtype), (None, *shape))
    return ImageDescription.of(Signature("s", {"x": spec}, {}), scale, *more)


def seen(picture, *description):
    return pixels(picture, steps(*description), 2**26)


@pytest.mark.parametrize("method", ["bilinear", "bicubic", "area", "lanczos3", "lanczos5"])
@pytest.mark.parametrize("size", [(24, 32), (224, 224), (61, 500), (1, 3)])
def test_resizing_gives_tensorflows_numbers(photo, answers, method, size):
    got = seen(photo.read_bytes(), (*size, 3), "f4", "0..255", method)
    np.testing.assert_allclose(got, answers[f"{method} {size}"], atol=255e-5)


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_is_read_whole_and_refused_when_cut_short(format):
    np.testing.assert_allclose(
        seen(saved(Image.new("RGB", (9, 7), (200, 40, 90)), format)),
        np.broadcast_to([200, 40, 90], (7, 9, 3)),
        atol=3,
    )
    data = saved(NOISE, format)
    for length in (14, len(data) // 2, len(data) - 60):
        with pytest.raises(InputError, match="cut short"):
            seen(data[:length])


@pytest.mark.parametrize("format", ["TIFF", "EPS", "PPM", "ICO"])
def test_other_formats_never_reach_pillow(format):
    with pytest.raises(InputError, match="JPEG, PNG, WebP, BMP or GIF"):
        seen(saved(NOISE, format))


def palette():
    image = Image.new("P", (4, 4), 1)
    image.putpalette([0, 0, 0, 10, 20, 30])
    return image


@pytest.mark.parametrize(
    ("image", "format", "options", "colour"),
    [
        (Image.new("L", (4, 4), 77), "PNG", {}, 77),
        (Image.new("1", (4, 4), 1), "PNG", {}, 255),
        (Image.new("LA", (4, 4), (0, 51)), "PNG", {}, 204),
        (Image.new("RGBA", (4, 4), (255, 0, 0, 128)), "PNG", {}, (255, 127, 127)),
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "WEBP", {}, 255),
        (Image.new("RGB", (4, 4), (1, 2, 3)), "PNG", {"transparency": (1, 2, 3)}, 255),
        (palette(), "PNG", {}, (10, 20, 30)),
        (palette(), "GIF", {"transparency": 1}, 255),
        (Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "JPEG", {}, (255, 0, 0)),
        (Image.new("I;16", (4, 4), 100 * 257), "PNG", {}, 100),
        (Image.new("I;16", (4, 4), 300), "PNG", {"transparency": 300}, 255),
        (palette(), "GIF", {"save_all": True, "append_images": [NOISE]}, (10, 20, 30)),
    ],
)
def test_every_kind_of_colour_gives_what_a_person_sees(image, format, options, colour):
    np.testing.assert_allclose(seen(saved(image, format, **options))[0, 0], colour, atol=1)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_rotated_picture_is_set_upright(tmp_path, format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    NOISE.save(tmp_path / "turned", format, exif=exif)
    with Image.open(tmp_path / "turned") as image:
        upright = np.asarray(ImageOps.exif_transpose(image))
    assert upright.shape == ((40, 30, 3) if orientation > 4 else (30, 40, 3))
    np.testing.assert_array_equal(seen((tmp_path / "turned").read_bytes()), upright)


@pytest.mark.parametrize("orientation", [2, 3, 6, 8])
def test_a_pillow_image_is_turned_once(orientation):
    exif = Image.Exif()
    exif[0x0112], exif[0x8769] = orientation, {0xA002: NOISE.width, 0xA003: NOISE.height}
    data = saved(NOISE, "JPEG", exif=exif)
    upright, opened = seen(data), Image.open(io.BytesIO(data))
    by_hand = {2: ImageOps.mirror(opened), 3: opened.rotate(180)}.get(orientation)
    by_hand = by_hand or opened.rotate(-90 if orientation == 6 else 90, expand=True)
    images = [opened, opened, by_hand, by_hand.convert("RGBA"), ImageOps.exif_transpose(opened)]
    for image in images + [opened.convert("RGB")] * (orientation > 4):
        np.testing.assert_array_equal(seen(image), upright)


@pytest.mark.parametrize("stroke", [(255, 255, 255, 255), (250, 250, 250, 200), (200, 0, 0, 0)])
def test_a_picture_that_white_would_erase_is_refused(stroke):
    canvas = Image.new("RGBA", (8, 8))
    canvas.paste(stroke, (2, 2, 4, 6))
    for picture in (canvas, saved(canvas), saved(canvas.convert("LA"))):
        with pytest.raises(InputError, match="would be blank"):
            seen(picture)
    np.testing.assert_array_equal(seen(canvas, (None, None, 4)), canvas)
    canvas.putpixel((0, 0), (0, 0, 0, 255))
    assert seen(canvas).min() == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [10_000, 60_000])
def test_a_bomb_is_refused_from_its_header_and_pillows_limit_is_left_alone(side):
    limit, data = Image.MAX_IMAGE_PIXELS, plain("red")
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(InputError, match=f"67,108,864 pixels; this one has {side} by {side}"):
        seen(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    assert limit == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize(
    ("shape", "dtype", "result", "corner"),
    [
        ((5, 7, 3), "u1", (5, 7, 3), 200),
        ((3, 5, 7), "f2", (3, 5, 7), 200),
        ((5, 7, 1), "f8", (5, 7, 1), 94),
        ((5, 7), "f4", (5, 7), 94),
        ((5, 7, 4), "f4", (5, 7, 4), 200),
        ((5, None, 3), "i4", (5, 8, 3), 200),
        ((3, None, None), "f4", (3, 6, 8), 200),
    ],
)
def test_size_channels_layout_and_type_come_from_the_model(shape, dtype, result, corner):
    got = seen(plain((200, 40, 90)), shape, dtype)
    assert (got.shape, got.dtype, got.flat[0]) == (result, dtype, pytest.approx(corner))


@pytest.mark.parametrize(
    ("description", "message"),
    [
        (((784,),), "one input of pixels"),
        (((None, 300),), "one input of pixels"),
        (((9, 9, 7),), "one input of pixels"),
        (((9, 9, 3), object), "one input of pixels"),
        (((9, 9, 1), "f4", "caffe"), "three colour channels"),
        (((9, 9, 3), "u1", "0..1"), "cannot carry"),
        (((9, 9, 3), "u1", "-1..1", "area", Quantisation(1 / 255, 0)), r"Those that do: 0\.\.1\."),
    ],
)
def test_a_model_that_cannot_take_such_pictures_is_refused(description, message):
    with pytest.raises(OptionError, match=message):
        steps(*description)


@pytest.mark.parametrize(("scale", "red"), [("-1..1", 201), ("0..255", 200)])
def test_a_model_quantised_to_pixel_bytes_takes_either_description(scale, red):
    got = seen(plain((200, 40, 0)), (2, 2, 3), "u1", scale, "area", Quantisation(1 / 128, 128))
    assert got[0, 0].tolist() == [red, 40, 0]


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("method", ["bilinear", "bicubic", "lanczos3"])
def test_a_picture_of_which_little_is_read_gives_the_same_pixels(channels, method):
    """Shrunk 21 times, each new pixel lies exactly on an old one."""
    values = np.random.default_rng(0).integers(0, 256, (21 * 5, 21 * 7, channels), "u1")
    got = seen(Image.fromarray(values.squeeze()), (5, 7, channels), "f4", "0..255", method)
    np.testing.assert_allclose(got, values[10::21, 10::21], atol=255e-5)


@pytest.mark.parametrize("size", [(30, 40), (17, 23), (3, 4)])
def test_caffes_channels_are_reversed_at_any_size(size):
    want = seen(NOISE, (*size, 3))[..., ::-1] - np.float32([103.939, 116.779, 123.68])
    np.testing.assert_array_equal(seen(NOISE, (*size, 3), "f4", "caffe"), want)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}])
@pytest.mark.parametrize("shape", [(17, 23, 3), (3, 4, 3), (17, 23, 1), (17, 23, 4), (30, 40, 3)])
def test_a_jpegs_bytes_give_the_pixels_that_pillow_decodes(options, shape):
    data = saved(NOISE, "JPEG", **options)
    np.testing.assert_array_equal(seen(data, shape), seen(Image.open(io.BytesIO(data)), shape))


def test_a_damaged_jpeg_that_pillow_lets_through_shows_nothing_of_an_earlier_one(monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    data = saved(NOISE, "JPEG")
    seen(data)
    without_tables = data.replace(b"\xff\xdb", b"\xff\xe5")
    assert not seen(without_tables).any()
