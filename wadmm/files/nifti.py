"""NIfTI volumes, through nibabel."""

from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.frames import Frame
from wadmm.files.raster import Raster, check_size

ENDINGS = (".nii", ".nii.gz")
_UNITS = {"unknown": "", "meter": "m", "mm": "mm", "micron": "um"}
_LONGEST_AXIS = 2**15 - 1  # of NIfTI-1


def library() -> Any:
    try:
        import nibabel
    except ImportError:
        raise InputError("NIfTI needs the [nifti] extra, or `pip install nibabel`") from None
    return nibabel


def is_image(value: Any) -> bool:
    """Whether this is one of nibabel's images."""
    return hasattr(value, "dataobj") and hasattr(value, "affine")


def from_image(image: Any) -> Raster:
    """Its voxels, scaled as the header says, and their frame."""
    check_size(image.shape)
    if any(length > 1 for length in image.shape[3:]):
        raise InputError(
            f"it holds a series of volumes, of shape {image.shape}: give one volume in each file"
        )
    image, shape = library().Nifti2Image.from_image(image) if _is_foreign(image) else image, image.shape[:3]
    header = image.header
    affine = np.array(header.get_best_affine() if image.affine is None else image.affine, float)
    spacing = np.linalg.norm(affine[:3, : len(shape)], axis=0)
    if not (np.isfinite(affine).all() and spacing.all()):
        raise InputError(f"its affine gives the voxels no size: {affine.tolist()}")
    codes = np.array([header["sform_code"], header["qform_code"]], float)
    frame = Frame(spacing, _UNITS[header.get_xyzt_units()[0]], affine, codes, header.get_qform(coded=True)[0])
    return Raster(np.asarray(image.dataobj).reshape(shape), frame, masked=True)


def _is_foreign(image: Any) -> bool:
    """nibabel's other formats, such as MGH, have an affine but no codes."""
    return not hasattr(image.header, "get_qform")


def to_image(values: Array, frame: Frame) -> Any:
    """An image in this frame. It has none of an input's header besides."""
    nibabel = library()
    if frame.affine is None:
        frame = frame if frame.unit in _UNITS.values() else frame.in_unit("mm")
    affine = Frame.along_axes(frame.spacing, np.zeros(3)).affine if frame.affine is None else frame.affine
    image = (nibabel.Nifti1Image if max(values.shape) <= _LONGEST_AXIS else nibabel.Nifti2Image)(
        values, affine
    )
    image.header.set_xyzt_units({short: name for name, short in _UNITS.items()}.get(frame.unit))
    if frame.codes is not None:
        image.set_qform(frame.qform, int(frame.codes[1]))
        image.set_sform(affine, int(frame.codes[0]))
    return image
