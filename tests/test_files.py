"""Files as users save them, through `wadmm barycenter`."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from launching import python
from oracles import l1
from PIL import Image

import wadmm as wa
from wadmm.cli import main

GREY = np.zeros((12, 20), np.uint8)
GREY[2:6, 3:9], GREY[4, 5] = 255, 102
OTHER = np.roll(GREY, (4, 8), (0, 1))
FULL = np.full_like(GREY, 255)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("other.npy", OTHER)


def picture(pixels, mode=None, **options):
    return lambda name: Image.fromarray(pixels).convert(mode).save(name, **options)


def turned_by_its_camera(name):
    tags = Image.Exif()
    tags[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(name, exif=tags)


FORMS = {
    "grey.png": picture(GREY),
    "UPPER.PNG": picture(GREY),
    "deep.png": lambda name: Image.fromarray(GREY.astype(np.uint16) * 200).save(name),
    "colour.png": picture(np.dstack([GREY, GREY // 3, 0 * GREY])),
    "palette.png": picture(GREY, "P"),
    "alpha.png": picture(np.dstack([FULL, FULL, FULL, GREY])),
    "grey-alpha.png": picture(np.dstack([FULL, GREY])),
    "turned.png": turned_by_its_camera,
    "packed.tif": picture(GREY, compression="tiff_lzw"),
    "palette.tif": picture(GREY, "P"),
    "float.tiff": lambda name: tifffile.imwrite(name, GREY / 7),
    "deep-colour.tif": lambda name: tifffile.imwrite(
        name, np.dstack([GREY] * 3).astype(np.uint16), photometric="rgb"
    ),
    "array.npy": lambda name: np.save(name, np.asfortranarray(GREY)),
    "array.npz": lambda name: np.savez(name, anything=GREY),
    "table.csv": lambda name: np.savetxt(name, GREY, delimiter=","),
    "volume.nii.gz": lambda name: nibabel.Nifti1Image(GREY, np.eye(4)).to_filename(name),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_the_same_barycenter(name):
    FORMS[name](name)
    assert main(["barycenter", name, "other.npy", "--weights", "1", "3", "-o", "out.npy"]) == 0
    assert l1(np.load("out.npy"), wa.barycenter([GREY, OTHER], [1, 3]).mass) < 1e-6


def test_jpeg_is_read_as_it_decodes():
    picture(GREY, "RGB", quality=100)("photo.jpg")
    assert np.abs(wa.File("photo.jpg").read().values - GREY).max() < 3


@pytest.mark.parametrize("pixels", [255 - GREY, 200 - GREY // 3, np.dstack([0 * GREY] * 3 + [GREY])])
def test_invert_takes_ink_as_mass(pixels):
    picture(pixels)("ink.png")
    assert main(["barycenter", "ink.png", "--invert", "-o", "out.h5", "-o", "out.png"]) == 0
    mass = wa.load("out.h5").mass
    assert l1(mass, wa.barycenter([GREY]).mass) < 1e-6
    assert np.abs(255 - np.asarray(Image.open("out.png")) - 255 * mass / mass.max()).max() <= 0.5


@pytest.mark.parametrize("ending", [".npy", ".npz", ".csv", ".tif", ".nii"])
def test_outputs_hold_the_masses(ending):
    assert (
        main(["barycenter", "other.npy", "--spacing", "2", "1.5", "-o", "out.h5", "-o", f"out{ending}"]) == 0
    )
    solution = wa.load("out.h5")
    assert solution.space.spacing.tolist() == [2, 1.5]
    assert l1(wa.File(f"out{ending}").read().values, solution.mass) < 1e-6


def test_volumes_keep_their_spacing_and_place(capsys):
    affine = np.array([[-1, 0, 0, 90], [0, 1.5, 0, -126], [0, 0, 2, -72], [0, 0, 0, 1]])
    for name, cell in (("a.nii", (3, 4, 3)), ("b.nii", (11, 6, 5))):
        volume = np.zeros((15, 11, 9), np.int16)
        volume[cell] = 1
        nibabel.Nifti1Image(volume, affine).to_filename(name)
    assert main(["barycenter", "a.nii", "b.nii", "-o", "out.nii.gz", "-o", "out.h5"]) == 0
    np.testing.assert_allclose(wa.load("out.h5").mean, [90 - 7, 7.5 - 126, 8 - 72], atol=1e-3)
    np.testing.assert_allclose(nibabel.load("out.nii.gz").affine, affine)
    for fault, scale in (("orientation", -1), ("spacing", 2)):
        nibabel.Nifti1Image(volume, affine * [scale, 1, 1, 1]).to_filename("c.nii")
        assert main(["barycenter", "a.nii", "c.nii", "-o", "out.h5"]) == 2
        assert f"c.nii has {fault}" in capsys.readouterr().err
    assert main(["barycenter", "a.nii", "-o", "out.png"]) == 2
    assert "has 3 axes" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.png", None, "no file"),
        ("broken.png", b"\x89PNG nonsense", "cannot read"),
        ("broken.npy", b"nonsense", "cannot read"),
        ("notes.docx", b"", "must end in"),
        ("black.png", picture(0 * GREY), "is empty"),
        ("small.png", picture(GREY[1:]), r"has shape (11, 20), but other.npy has shape (12, 20)"),
        ("two.npz", lambda name: np.savez(name, a=GREY, b=GREY), "holds 2: a, b"),
        ("negative.npy", lambda name: np.save(name, GREY - 1.0), "is negative"),
        ("empty.csv", b"", "no row of numbers"),
        ("ragged.csv", b"1,2,3\n4,5\n", "line 2: value 3 is missing"),
        ("word.csv", b"1,n/a,3\n4,5,6\n", "line 1: value 2 'n/a' is not a number"),
        ("failed.csv", b"#DIV/0!\n4\n5\n", "line 1: value 1 '#DIV/0!' is not a number"),
        ("thousands.csv", b"1;2,500\n3;4\n", "decimals or thousands"),
    ],
)
def test_faults_name_the_file(name, content, message, capsys):
    if content is not None:
        content(name) if callable(content) else Path(name).write_bytes(content)
    assert main(["barycenter", "other.npy", name, "-o", "out.png"]) == 2
    error = capsys.readouterr().err
    assert name in error
    assert message in error
    assert not Path("out.png").exists()


def test_an_input_is_never_overwritten():
    assert main(["barycenter", "other.npy", "-o", "other.npy"]) == 2
    assert np.array_equal(np.load("other.npy"), OTHER)


def test_falling_short_exits_with_3_and_keeps_the_best():
    np.save("noise.npy", np.random.default_rng(0).random(GREY.shape))
    assert main(["barycenter", "other.npy", "noise.npy", "--max-iter", "2", "-o", "out.npy"]) == 3
    assert np.load("out.npy").sum() == pytest.approx(1)


@pytest.mark.parametrize(("launched", "option"), [(None, ["--ranks", "2"]), (2, [])])
def test_on_two_ranks(launched, option):
    picture(GREY)("grey.png")
    done = python(
        "-m",
        "wadmm",
        "barycenter",
        "grey.png",
        "other.npy",
        "--json",
        "-o",
        "out.npy",
        *option,
        ranks=launched,
    )
    assert json.loads(done.stdout)["ranks"] == 2
    assert l1(np.load("out.npy"), wa.barycenter([GREY, OTHER]).mass) < 2e-4
