"""Reading arrays from images, NumPy files, tables and volumes."""

import csv
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.atomic import PathLike
from wadmm.files.tables import read_columns, read_table

MOST_VALUES = 2**28
NIFTI = (".nii", ".nii.gz")
_LUMA = np.array([0.299, 0.587, 0.114])


class Raster(NamedTuple):
    """A file's values, with a cell's size and the axes' directions if the file gives them."""

    values: Array
    spacing: tuple[float, ...] | None = None
    orientation: str | None = None
    columns: dict[str, list[str]] | None = None
    """For a table of records, what `read_columns` says of each column."""

    def spaced(self, spacing: Any, name: PathLike) -> "Raster":
        """With this size of cell, or one for each axis, in place of the file's. None changes nothing."""
        if spacing is None:
            return self
        steps, axes = (
            [checks.number("spacing", step, above=0) for step in np.ravel(spacing)],
            self.values.ndim,
        )
        if len(steps) not in (1, axes):
            raise InputError(f"spacing has {len(steps)} values, but {name} has {axes} axes")
        return self._replace(spacing=tuple(steps * (axes // len(steps))))


def is_array_file(name: str) -> bool:
    return name.lower().endswith(tuple(_READERS))


def read_array(path: PathLike, invert: bool = False) -> Raster:
    """Read a file by its ending. In a picture bright is high, and transparent is zero.

    ``invert`` measures down from the largest value instead, with white behind what is transparent.
    """
    ending = next((ending for ending in _READERS if os.fspath(path).lower().endswith(ending)), None)
    if not Path(path).is_file():
        raise InputError(f"there is no file {path}")
    if ending is None:
        raise InputError(f"cannot read {path}: its name must end in one of {', '.join(_READERS)}")
    try:
        raster = _READERS[ending](Path(path), invert)
    except MemoryError:
        raise
    except Exception as error:  # each decoder has its own ways of saying that a file is damaged
        raise InputError(f"cannot read {path}: {error}") from error
    values = checks.real_array(str(path), raster.values)
    return raster._replace(values=values.max(initial=-np.inf) - values if invert else values)


def read_records(path: PathLike) -> Raster:
    """Read a table with named columns."""
    try:
        values, columns = read_columns(Path(path))
    except (InputError, OSError, UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    return Raster(values, columns=columns)


def _check_size(shape: tuple[int, ...]) -> None:
    if np.prod(shape, dtype=float) > MOST_VALUES:
        raise InputError(f"its shape {shape} is over the limit of {MOST_VALUES:,} values")


def _picture(pixels: Array, channels: int, invert: bool) -> Raster:
    """Brightness, from one to four channels: grey or colour, then perhaps alpha."""
    if channels > 4:
        raise InputError(f"it has {channels} channels, where a picture has at most four")
    if channels == 1:
        return Raster(pixels)
    light = pixels[..., :3] @ _LUMA if channels > 2 else pixels[..., 0]
    if channels == 3:
        return Raster(light)
    full = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1.0
    opacity = pixels[..., -1] / full
    return Raster(light * opacity + (full * (1 - opacity) if invert else 0))


def _read_image(path: Path, invert: bool) -> Raster:
    from PIL import Image, ImageOps, ImageSequence

    pages = []
    with Image.open(path) as file:
        for page in ImageSequence.Iterator(file) if file.format == "TIFF" else [file]:
            image = ImageOps.exif_transpose(page)
            if image.has_transparency_data and not image.mode.startswith("I"):
                image = image.convert("RGBA")
            elif image.mode not in ("L", "I", "I;16", "I;16B", "F"):
                image = image.convert("RGB")
            pages.append(np.asarray(image))
    return _picture(np.stack(pages) if len(pages) > 1 else pages[0], len(image.getbands()), invert)


def _read_tiff(path: Path, invert: bool) -> Raster:
    """tifffile keeps every depth exact, and Pillow knows the palettes and compressions of photographs."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        series, page = file.series[0], file.pages.first
        _check_size(series.shape)
        plain = page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
        if not plain or page.compression not in tifffile.TIFF.DECOMPRESSORS:
            return _read_image(path, invert)
        pages = [each.asarray() for each in file.series if each.shape == series.shape]
    pixels = np.stack(pages) if len(pages) > 1 else pages[0]
    if "S" not in series.axes:
        return Raster(pixels)
    samples = series.axes.index("S") - len(series.axes)
    return _picture(np.moveaxis(pixels, samples, -1), pixels.shape[samples], invert)


def _read_numpy(path: Path, invert: bool) -> Raster:
    stored: Any = np.load(path, mmap_mode="r")
    if isinstance(stored, np.ndarray):
        _check_size(stored.shape)
        return Raster(np.array(stored))
    with stored:
        if len(stored.files) != 1:
            raise InputError(
                f"it must hold one array, but holds {len(stored.files)}: {', '.join(stored.files)}"
            )
        return Raster(stored[stored.files[0]])


def nifti_library() -> Any:
    try:
        import nibabel
    except ImportError:
        raise InputError("NIfTI needs the [nifti] extra, or `pip install nibabel`") from None
    return nibabel


def _read_nifti(path: Path, invert: bool) -> Raster:
    nibabel = nifti_library()
    volume = nibabel.funcs.squeeze_image(nibabel.load(path))
    _check_size(volume.shape)
    if len(volume.shape) > 3:
        raise InputError(
            f"it holds a series of volumes, of shape {volume.shape}: give one volume in each file"
        )
    spacing = tuple(map(float, volume.header.get_zooms()))
    return Raster(np.asarray(volume.dataobj), spacing, "".join(map(str, nibabel.aff2axcodes(volume.affine))))


_READERS: dict[str, Callable[[Path, bool], Raster]] = {
    **dict.fromkeys((".png", ".jpg", ".jpeg"), _read_image),
    **dict.fromkeys((".tif", ".tiff"), _read_tiff),
    **dict.fromkeys((".npy", ".npz"), _read_numpy),
    **dict.fromkeys((".csv", ".tsv", ".txt"), lambda path, invert: Raster(read_table(path))),
    **dict.fromkeys(NIFTI, _read_nifti),
}
