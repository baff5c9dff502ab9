"""Writing masses in the formats that `read_array` reads."""

from pathlib import Path
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.arrays import NIFTI, nifti_library
from wadmm.files.atomic import PathLike, check_ending, replacing

_PICTURES = (".png", ".jpg", ".jpeg")
ENDINGS = (*_PICTURES, ".tif", ".tiff", ".npy", ".npz", ".csv", *NIFTI)


def check_fit(path: PathLike, axes: int) -> None:
    """Refuse a format that cannot hold an array with this many axes."""
    ending = check_ending(path, ENDINGS)
    if ending in NIFTI:
        nifti_library()
    if axes > 2 and ending in (*_PICTURES, ".csv"):
        raise InputError(f"cannot write {path}: the result has {axes} axes, so use .npy, .tif, .nii or .h5")


def write_array(path: PathLike, mass: Array, spacing: Array, invert: bool, like: Path) -> None:
    """PNG and JPEG get grey levels, dark for mass if ``invert``. NIfTI is placed in space as ``like`` is."""
    ending = check_ending(path, ENDINGS)
    with replacing(path) as draft:
        if ending in _PICTURES:
            from PIL import Image

            grey = np.atleast_2d(np.round(255 * mass / mass.max()).astype(np.uint8))
            Image.fromarray(255 - grey if invert else grey).save(draft, quality=95)
        elif ending in NIFTI:
            nifti_library().Nifti1Image(mass, _affine(spacing, like)).to_filename(draft)
        elif ending == ".csv":
            np.savetxt(draft, mass, "%.17g", delimiter=",")
        elif ending in (".tif", ".tiff"):
            import tifffile

            tifffile.imwrite(draft, np.atleast_2d(mass).astype(np.float32), photometric="minisblack")
        else:
            with draft.open("wb") as file:
                np.save(file, mass) if ending == ".npy" else np.savez_compressed(file, mass=mass)


def _affine(spacing: Array, like: Path) -> Array:
    affine: Any = nifti_library().load(like).affine.copy() if like.name.lower().endswith(NIFTI) else np.eye(4)
    axes = affine[:3, : min(len(spacing), 3)]
    axes *= spacing[:3] / np.linalg.norm(axes, axis=0)
    return affine
