"""Writing masses in the formats that `File` reads."""

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files import nifti, pictures, tiff
from wadmm.files.atomic import PathLike, check_ending, replacing
from wadmm.files.frames import Frame

ON_GRIDS = (*pictures.ENDINGS, *tiff.ENDINGS, *nifti.ENDINGS)
ENDINGS = (*ON_GRIDS, ".npy", ".npz", ".csv")
_MOST_AXES = dict.fromkeys((*pictures.ENDINGS, ".csv"), 2) | dict.fromkeys(nifti.ENDINGS, 3)


def check_fit(path: PathLike, axes: int) -> str:
    """The format's ending, if it can hold an array with this many axes."""
    ending = check_ending(path, ENDINGS)
    if ending in nifti.ENDINGS:
        nifti.library()
    if axes > _MOST_AXES.get(ending, axes):
        raise InputError(f"cannot write {path}: the result has {axes} axes, so use .npy, .tif or .h5")
    return ending


def write_array(path: PathLike, mass: Array, frame: Frame | None, invert: bool = False) -> None:
    """PNG and JPEG get grey levels, dark for mass if ``invert``. NIfTI and TIFF get the frame."""
    ending = check_fit(path, mass.ndim)
    frame = frame or Frame(np.ones(mass.ndim))
    with replacing(path) as draft:
        if ending in pictures.ENDINGS:
            from PIL import Image

            grey = np.atleast_2d(np.round(255 * mass / mass.max()).astype(np.uint8))
            Image.fromarray(255 - grey if invert else grey).save(draft, quality=95)
        elif ending in nifti.ENDINGS:
            nifti.to_image(mass, frame).to_filename(draft)
        elif ending in tiff.ENDINGS:
            tiff.write_tiff(draft, mass, frame)
        elif ending == ".csv":
            np.savetxt(draft, mass, "%.16e", delimiter=",")
        else:
            with draft.open("wb") as file:
                np.save(file, mass) if ending == ".npy" else np.savez_compressed(file, mass=mass)
