"""Reading a file by its ending: pictures, volumes, NumPy's files and tables."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wadmm import checks
from wadmm.errors import InputError
from wadmm.files import nifti, pictures, sheets, tiff
from wadmm.files.atomic import PathLike
from wadmm.files.journal import entered
from wadmm.files.options import Options
from wadmm.files.raster import Raster, check_size
from wadmm.files.records import Wanted, read_columns
from wadmm.files.tables import read_table

_NUMPY = (".npy", ".npz")
ENDINGS = (*pictures.ENDINGS, *tiff.ENDINGS, *_NUMPY, *sheets.ENDINGS, *nifti.ENDINGS)


@dataclass(frozen=True)
class File(Options):
    """A path, with options that say how to read it. It goes wherever a path does.

    A file that could be read in two ways is refused, with the option that settles it. Options for one kind
    of file do not affect the others.

    Args:
        path: a PNG, JPEG, TIFF, NPY, NPZ, CSV, TSV, TXT or NIfTI file.
        encoding: of a table that is not in UTF-8, UTF-16 or Windows-1252, such as ``"cp1251"``.
        separator: ``","``, ``";"``, ``"|"``, ``"tab"``, ``"space"``, or ``"none"`` for one column.
        decimal: ``"."`` or ``","``. The other may then stand between thousands.
        skip: how many lines to pass over at the top.
        comments: whether all lines that start with # are comments, or none.
        header: whether the first row names the columns.
        index: whether the first column names the rows, or gives their coordinates.
        columns: the ones that hold the values, by name or by number from 1.
        totals: whether rows and columns that look like totals are to be left out, or are values.
        blanks: ``"zero"`` takes empty cells for 0, and ``"skip"`` leaves them out of a vector.
        invert: whether dark is mass, as for ink on paper. Values are then measured down from the largest.
        channel: the one to take from a picture, from 0.
        stack: whether a TIFF's channels or times are really the slices of a volume.
        spacing: a cell's size, or one for each axis, in place of the file's.
        placed: False disregards what the file says of its cells' size and place.

    Example:
        ``wa.barycenter([wa.File("a.csv", index=True), wa.File("b.csv", columns="count")])``
    """

    path: PathLike

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise InputError(f"path must be a file's name, not {self.path!r}")
        super().__post_init__()

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    @classmethod
    def of(cls, source: PathLike) -> "File":
        return source if isinstance(source, File) else cls(source)

    def read(self, shape: tuple[int, ...] | None = None, points: bool = False) -> Raster:
        """Read it now. The result has the ``values``, and a ``description`` of how they were read.

        Args:
            shape: the one that is wanted, if it is known. A table with just so many numbers leaves no doubt.
            points: whether the rows of a table are to be points.

        Raises:
            InputError: if the file is missing, damaged, too large or ambiguous.
        """
        name = os.fspath(self)
        with self._reading() as path:
            if name.lower().endswith(pictures.ENDINGS):
                raster = pictures.read_picture(path, self)
            elif name.lower().endswith(tiff.ENDINGS):
                raster = tiff.read_tiff(path, self)
            elif name.lower().endswith(sheets.ENDINGS):
                raster = read_table(path, self, shape, points)
            elif name.lower().endswith(nifti.ENDINGS):
                raster = nifti.from_image(nifti.library().load(path))
            elif name.lower().endswith(_NUMPY):
                raster = _read_numpy(path)
            else:
                raise InputError(f"its name must end in one of {', '.join(ENDINGS)}")
        values = checks.real_array(name, raster.values)
        if self.invert:
            values = np.nanmax(values, initial=-np.inf) - values
        frame = None if self.placed is False else raster.frame
        return raster._replace(values=values, frame=frame).spaced(self.spacing, name)

    def records(self, wanted: Wanted) -> Raster:
        """Read some of the named columns of a table."""
        with self._reading() as path:
            return entered(os.fspath(self), read_columns(path, self, wanted))

    @contextmanager
    def _reading(self) -> Iterator[Path]:
        if not Path(self).is_file():
            raise InputError(f"there is no file {self.path}")
        try:
            yield Path(self)
        except MemoryError:
            raise
        except Exception as error:  # each decoder has its own ways of saying that a file is damaged
            raise InputError(f"cannot read {self.path}: {error}") from error


def is_array_file(name: str) -> bool:
    return name.lower().endswith(ENDINGS)


def _read_numpy(path: Path) -> Raster:
    if not zipfile.is_zipfile(path):
        mapped = np.load(path, mmap_mode="r")
        check_size(mapped.shape)
        return Raster(np.array(mapped))
    with zipfile.ZipFile(path) as archive:
        if len(members := archive.namelist()) != 1:
            names = ", ".join(name.removesuffix(".npy") for name in members)
            raise InputError(f"it must hold one array, but holds {len(members)}: {names}")
        with archive.open(members[0]) as member:
            npy: Any = np.lib.format
            first_version = npy.read_magic(member) == (1, 0)
            check_size((npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(member)[0])
            member.seek(0)
            return Raster(npy.read_array(member))
