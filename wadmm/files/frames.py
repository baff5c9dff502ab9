"""Where the cells of an image or a volume lie in the world."""

from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError

_MILLIMETRES = {"m": 1e3, "inch": 25.4, "cm": 10.0, "mm": 1.0, "um": 1e-3, "nm": 1e-6}
_SAME_SPACING = 1e-4  # relative; files hold it in single precision
_SAME_PLACE = 0.1  # cells. A quaternion in single precision can move a far corner nearly so much
_RIGHT_ANGLE = 1e-3  # the largest cosine between two axes: squared distances are then right to 0.1%


@dataclass(frozen=True, eq=False)
class Frame:
    """A cell's sides, in ``unit``, which is taken for millimetres if it is empty.

    NIfTI also gives the 4 x 4 ``affine`` from indices to the world. ``codes`` are those of its sform and
    its qform, and ``qform`` is that second matrix.
    """

    spacing: Array
    unit: str = ""
    affine: Array | None = None
    codes: Array | None = None
    qform: Array | None = None

    @classmethod
    def recorded(cls, record: Any, axes: int) -> "Frame":
        """Check what `record` gave, for an array with this many axes."""
        shapes = {"spacing": (axes,), "affine": (4, 4), "codes": (2,), "qform": (4, 4)}
        if not (isinstance(record, dict) and {"spacing"} <= record.keys() <= {"unit", *shapes}):
            raise InputError(f"a frame must have a spacing, and may have {', '.join(shapes)} and a unit")
        arrays = {key: checks.finite_array(key, record[key]) for key in shapes if key in record}
        if any(array.shape != shapes[key] for key, array in arrays.items()) or arrays["spacing"].min() <= 0:
            raise InputError(f"the frame does not suit an array with {axes} axes")
        return cls(unit=str(record.get("unit", "")), **arrays)

    @classmethod
    def along_axes(cls, spacing: Array, first: Any) -> "Frame":
        """Cells that are not turned, of which the first is centred on this point."""
        affine, axes = np.eye(4), min(len(spacing), 3)
        affine[range(axes), range(axes)], affine[:axes, 3] = spacing[:axes], first[:axes]
        return cls(spacing, affine=affine)

    def record(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    def respaced(self, spacing: Array) -> "Frame":
        """With other sides, but the same directions and first cell."""
        stretch = np.append(spacing / self.spacing, np.ones(4))[:4]
        affine, qform = (None if each is None else each * stretch for each in (self.affine, self.qform))
        return replace(self, spacing=spacing, affine=affine, qform=qform)

    def in_unit(self, unit: str) -> "Frame":
        ratio = _MILLIMETRES.get(self.unit, 1) / _MILLIMETRES.get(unit, 1)
        affine = None if self.affine is None else self.affine * [[ratio], [ratio], [ratio], [1]]
        return Frame(self.spacing * ratio, unit, affine)

    @property
    def directions(self) -> Array:
        """A unit column for each axis of the array."""
        assert self.affine is not None
        return self.affine[:3, : len(self.spacing)] / self.spacing

    def to_world(self, points: Array) -> Array:
        """From rows of indices times the spacing. A slice in the plane of x and y keeps two coordinates."""
        if self.affine is None:
            return points
        axes = len(self.spacing)
        kept = 3 if self.directions[axes:].any() else axes
        return points @ self.directions[:kept].T + self.affine[:kept, 3]

    def check_square(self, name: str) -> None:
        """A grid measures distances along axes at right angles."""
        if self.affine is not None:
            cosines = np.abs(np.triu(self.directions.T @ self.directions, 1))
            if cosines.max() > _RIGHT_ANGLE:
                angle = np.degrees(np.arccos(min(cosines.max(), 1)))
                raise InputError(
                    f"{name} is sheared: two of its axes meet at {angle:.1f}°. "
                    "Resample it, as nibabel.processing.resample_to_output does, or give placed=false to "
                    "take its cells for unit cubes."
                )


def check_aligned(frames: list[tuple[str, Frame]], shape: tuple[int, ...]) -> None:
    """Refuse named inputs of this shape whose cells are not the same places."""
    placed = [(name, frame) for name, frame in frames if frame.affine is not None]
    other, first = (placed or frames)[0]
    for name, frame in frames:
        if difference := _difference(frame.in_unit(first.unit), first, shape):
            aspect, its, theirs = difference
            raise InputError(
                f"{name} has {aspect} {its}, but {other} has {aspect} {theirs}. Resample one onto the other, "
                "as nibabel.processing.resample_from_to does, or give placed=false to match their cells."
            )


def _difference(a: Frame, b: Frame, shape: tuple[int, ...]) -> tuple[str, str, str] | None:
    def shown(values: Array, unit: str = "") -> str:
        return f"({', '.join(f'{x + 0:.6g}' for x in values.ravel())}) {unit}".rstrip()

    if not np.allclose(a.spacing, b.spacing, _SAME_SPACING, 0):
        return "spacing", shown(a.spacing, a.unit), shown(b.spacing, b.unit)
    if a.affine is None or b.affine is None:
        return None
    corners, slack = np.array(list(product(*((0, n) for n in shape)))), _SAME_PLACE * b.spacing.min()
    turned = corners * b.spacing @ (a.directions - b.directions).T
    if np.abs(turned).max() > slack:
        return "orientation", shown(a.directions.T.round(4)), shown(b.directions.T.round(4))
    if np.abs(a.affine[:3, 3] - b.affine[:3, 3]).max() > slack:
        return "origin", shown(a.affine[:3, 3], a.unit), shown(b.affine[:3, 3], b.unit)
    return None
