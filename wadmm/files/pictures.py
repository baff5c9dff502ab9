"""PNG and JPEG files, and the brightness of any picture."""

from pathlib import Path
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.options import Options, ambiguous
from wadmm.files.raster import Raster, check_size

ENDINGS = (".png", ".jpg", ".jpeg")
_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601
_ORIENTATION = 0x0112  # the tag of EXIF and TIFF
_MOSTLY = 0.9  # of the ink being black, a picture on a transparent ground is probably meant to be inverted


def read_picture(path: Path, options: Options) -> Raster:
    """Pillow reads the header, and any pixels that it would not cut to eight bits."""
    with _opened(path) as image:
        check_size((image.height, image.width))
        if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:  # a camera's MPO adds previews
            raise InputError(f"it holds {image.n_frames} frames: give one picture in each file")
        if image.format == "PNG" and ";16" in image.tile[0][3]:
            import imagecodecs

            pixels = imagecodecs.png_decode(path.read_bytes())
        elif image.has_transparency_data:
            pixels = np.asarray(image.convert("RGBA"))
        else:
            pixels = np.asarray(image if image.mode in ("L", "I", "I;16", "F") else image.convert("RGB"))
        orientation = image.getexif().get(_ORIENTATION, 1)
    samples = list(np.moveaxis(np.atleast_3d(pixels), -1, 0))
    full = 65535 if pixels.dtype == np.uint16 else 255
    opacity = samples.pop() / full if len(samples) in (2, 4) else None
    return Raster(upright(brightness(samples, opacity, full, options), orientation))


def _opened(path: Path) -> Any:
    """Pillow's own limit on pixels is lower than the one that wadmm states."""
    from PIL import Image

    usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        return Image.open(path)
    finally:
        Image.MAX_IMAGE_PIXELS = usual


def brightness(
    colours: list[Array], opacity: Array | None, full: float, options: Options, premultiplied: bool = False
) -> Array:
    """From grey, or red, green and blue. What is transparent is black, or white if it is to be inverted."""
    if options.channel is not None:
        colours = [chosen_channel(colours, options.channel)]
    light = colours[0] if len(colours) == 1 else np.asarray(sum(map(np.multiply, _LUMA, colours)))
    if opacity is None:
        return light
    if options.invert is None and opacity.min() == 0 and opacity[light == 0].sum() > _MOSTLY * opacity.sum():
        raise ambiguous(
            "its black on a transparent ground",
            {"invert=true": "ink that stands for mass", "invert=false": "as empty as the ground"},
        )
    light = light if premultiplied else light * opacity
    return light + full * (1 - opacity) if options.invert else light


def chosen_channel(channels: Any, channel: int) -> Array:
    if channel >= len(channels):
        raise InputError(f"it has {len(channels)} channel(s), counted from 0, and so no channel {channel}")
    return channels[channel]


def upright(pixels: Array, orientation: int) -> Array:
    """Apply the orientation tag, from 1 to 8, to the last two axes."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(-1, -2)
    flipped = [-2] * (orientation in (3, 4, 7, 8)) + [-1] * (orientation in (2, 3, 6, 7))
    return np.ascontiguousarray(np.flip(pixels, tuple(flipped)))
