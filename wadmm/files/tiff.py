"""TIFF files, with ImageJ's and OME's descriptions. tifffile decodes them, with the codecs of imagecodecs."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.frames import Frame
from wadmm.files.options import Options, ambiguous
from wadmm.files.pictures import brightness, chosen_channel, upright
from wadmm.files.raster import Raster, check_size

ENDINGS = (".tif", ".tiff")
_COLOURS = {"MINISBLACK": 1, "MINISWHITE": 1, "PALETTE": 1, "RGB": 3, "YCBCR": 3, "SEPARATED": 4}
_SPELLINGS = {"micron": "um", "microns": "um", "µm": "um", "μm": "um", r"\u00B5m": "um", "meter": "m"}
_SPACE = "QIZYX"  # tifffile's letters: an unnamed axis, pages, depth, rows and columns


def read_tiff(path: Path, options: Options) -> Raster:
    """Pages of one shape make a volume. Previews are passed over."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        parts = [each for each in file.series if not each.keyframe.is_reduced] or file.series
        series, page = parts[0], parts[0].keyframe
        if len(shapes := {each.shape for each in parts}) > 1:
            raise InputError(f"it holds pictures of the shapes {sorted(shapes)}: give one in each file")
        axes = ("R" if file.is_ome else "I") * (len(parts) > 1) + series.axes
        shape = (len(parts),) * (len(parts) > 1) + series.shape
        _check_axes(axes, shape, options)
        pixels = np.stack([each.asarray() for each in parts]) if len(parts) > 1 else series.asarray()
        if "C" in axes and options.channel is not None:
            pixels = chosen_channel(np.moveaxis(pixels, axes.index("C"), 0), options.channel)
            axes, options = axes.replace("C", ""), Options(invert=options.invert)
        samples = list(np.moveaxis(pixels, axes.index("S"), 0)) if "S" in axes else [pixels]
        values = _light(samples, page, file.is_imagej or file.is_ome, options)
        orientation, frame = page.tags.valueof("Orientation", 1), _frame(file, page, values.ndim)
    if values.ndim > 1:
        values = upright(values, orientation)
    if frame and orientation > 4:
        frame = Frame(np.append(frame.spacing[:-2], frame.spacing[:-3:-1]), frame.unit)
    return Raster(values, frame)


def _check_axes(axes: str, shape: tuple[int, ...], options: Options) -> None:
    """Only axes of space may stay. The limit counts pixels of colour once, and channels each."""
    import tifffile

    check_size(tuple(length for axis, length in zip(axes, shape, strict=True) if axis != "S" or length > 4))
    for axis, length in zip(axes, shape, strict=True):
        if axis == "C" and options.channel is None and not options.stack:
            raise ambiguous(
                f"its {length} channels",
                {f"channel=0 to {length - 1}": "separate pictures", "stack=true": "the slices of a volume"},
            )
        if axis not in f"{_SPACE}SC" and not options.stack:
            raise InputError(
                f"it has {length} pictures along its {tifffile.TIFF.AXES_NAMES.get(axis, axis)} axis: give "
                "one in each file, or stack=true if they are the slices of a volume"
            )


def _light(samples: list[Array], page: Any, measured: bool, options: Options) -> Array:
    """Brightness. In a file of ``measured`` values, a palette is only the way that they were last shown."""
    kind = getattr(page.photometric, "name", page.photometric)
    if kind not in _COLOURS or (kind == "YCBCR" and "JPEG" not in page.compression.name):
        raise InputError(f"its colours are {kind}: save it as grey or RGB")
    dtype = samples[0].dtype
    full = 1 if dtype.kind in "fb" else 2 ** (np.max(page.bitspersample).item() - (dtype.kind == "i")) - 1
    colours, extras = samples[: _COLOURS[kind]], samples[_COLOURS[kind] :]
    meanings = [int(each) for each in page.extrasamples]  # 1 is alpha that is multiplied in, 2 is plain alpha
    opacity = extras.pop(0) / full if extras and meanings[:1] in ([1], [2]) else None
    if extras and options.channel is None:
        raise InputError(
            f"it has {len(colours + extras)} channels that are not colours: give channel, from 0"
        )
    premultiplied = meanings[:1] == [1]
    white = full * opacity if opacity is not None and premultiplied else full
    if kind == "PALETTE" and not measured:
        colours = list(page.colormap[:, colours[0].astype(int)] * (full / np.max([page.colormap.max(), 1])))
    elif kind == "MINISWHITE":
        top = max(1, np.nanmax(colours[0])) if dtype.kind == "f" and opacity is None else white
        colours = [top - colours[0].astype(float)]
    elif kind == "SEPARATED":
        colours = [(white - ink.astype(float)) * (1 - colours[3] / full) for ink in colours[:3]]
    return brightness(colours + extras, opacity, full, options, premultiplied)


def _frame(file: Any, page: Any, axes: int) -> Frame | None:
    """The size of a voxel. Square pixels with so many dots to the inch say only how large to print them."""
    if axes not in (2, 3):
        return None
    if file.is_ome:
        return _ome_frame(file.ome_metadata, axes)
    described = file.imagej_metadata or {}
    dots = [page.tags.valueof(f"{axis}Resolution", (1, 1)) for axis in "YX"]
    height, width = (length / count if count and length else 1.0 for count, length in dots)
    unit = described.get("unit") or {2: "inch", 3: "cm", 4: "mm", 5: "um"}.get(page.resolutionunit, "")
    calibrated = "unit" in described or "spacing" in described
    if not calibrated and math.isclose(height, width) and (unit == "inch" or height == 1):
        return None
    depth = abs(described.get("spacing", 1.0 if calibrated else width)) or 1.0
    units = [described.get("zunit", unit), described.get("yunit", unit), unit]
    return _in_one_unit([depth, height, width][-axes:], units[-axes:])


def _ome_frame(description: str, axes: int) -> Frame | None:
    from xml.etree import ElementTree

    pixels = ElementTree.fromstring(description).find(".//{*}Pixels")
    if pixels is None or "PhysicalSizeX" not in pixels.attrib:
        return None
    keys = [
        f"PhysicalSize{axis if f'PhysicalSize{axis}' in pixels.attrib else 'X'}" for axis in "ZYX"[-axes:]
    ]
    return _in_one_unit(
        [float(pixels.attrib[key]) for key in keys], [pixels.get(f"{k}Unit", "um") for k in keys]
    )


def _in_one_unit(sides: list[float], units: list[str]) -> Frame:
    units = [_SPELLINGS.get(unit, unit) for unit in units]
    frames = [
        Frame(np.array([side]), unit).in_unit(units[-1]) for side, unit in zip(sides, units, strict=True)
    ]
    return Frame(np.concatenate([frame.spacing for frame in frames]), units[-1])


def write_tiff(path: Path, values: Array, frame: Frame) -> None:
    """In single precision, and with the size of a voxel as ImageJ reads it."""
    import tifffile

    values = np.atleast_2d(values).astype(np.float32)
    if len(frame.spacing) not in (2, 3) or (not frame.unit and (frame.spacing == 1).all()):
        tifffile.imwrite(path, values, photometric="minisblack")
        return
    described = {"axes": "ZYX"[-values.ndim :], "spacing": frame.spacing[0], "unit": frame.unit or "pixel"}
    tifffile.imwrite(
        path, values, imagej=True, resolution=tuple(1 / frame.spacing[:-3:-1]), metadata=described
    )
