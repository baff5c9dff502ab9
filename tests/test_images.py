"""Pictures and volumes: their depths, tags and places in the world."""

import struct
import zipfile
import zlib
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from oracles import l1
from PIL import Image, ImageOps
from scipy.spatial.transform import Rotation

import wadmm as wa
from wadmm.cli import main

RNG = np.random.default_rng(0)
GREY = RNG.integers(1, 256, (6, 9)).astype(np.uint8)
DEEP = RNG.integers(0, 2**16, (6, 9, 4)).astype(np.uint16)
LUMA = [0.299, 0.587, 0.114]
SHAPE = 14, 12, 10
OBLIQUE = np.eye(4)
OBLIQUE[:3] = np.c_[Rotation.from_rotvec([0.2, -0.4, 0.3]).as_matrix() * [-1, 1.5, 2], [90, -126, -72]]


def values(name, **options):
    return wa.File(name, **options).read().values


def write_png(name, shape, depth, kind, rows):
    def chunk(tag, data):
        return struct.pack(">I", len(data)) + tag + data + struct.pack(">I", zlib.crc32(tag + data))

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", shape[1], shape[0], depth, kind, 0, 0, 0))
    body = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows), 1))
    Path(name).write_bytes(b"\x89PNG\r\n\x1a\n" + head + body + chunk(b"IEND", b""))


def blob(centre):
    return np.exp(-sum((axis - at) ** 2 for axis, at in zip(np.indices(SHAPE), centre, strict=True)) / 2)


def image(centre, affine=OBLIQUE, unit="mm"):
    made = nibabel.Nifti1Image(blob(centre), affine)
    made.header.set_xyzt_units(unit)
    return made


@pytest.mark.parametrize(("kind", "samples"), [(0, 1), (4, 2), (2, 3), (6, 4)])
def test_sixteen_bits_of_png_are_all_read(kind, samples):
    write_png("deep.png", DEEP.shape, 16, kind, [row.astype(">u2").tobytes() for row in DEEP[..., :samples]])
    light = DEEP[..., :3] @ LUMA if samples > 2 else DEEP[..., 0]
    np.testing.assert_allclose(
        values("deep.png"), light * (1 if samples % 2 else DEEP[..., samples - 1] / 65535)
    )


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "zstd", "lzma", "png", "jpeg2000"])
def test_tiff_codecs_keep_sixteen_bits_of_colour(compression):
    tifffile.imwrite("a.tif", DEEP[..., :3], photometric="rgb", compression=compression)
    np.testing.assert_allclose(values("a.tif"), DEEP[..., :3] @ LUMA)


@pytest.mark.parametrize(
    ("mode", "compression", "slack"),
    [("1", "group4", 0), ("RGB", "jpeg", 4), ("YCbCr", "jpeg", 4), ("CMYK", None, 1), ("P", "tiff_lzw", 0)],
)
def test_tiffs_look_as_pillow_shows_them(mode, compression, slack):
    Image.fromarray(np.dstack([GREY, 255 - GREY, GREY // 2])).convert(mode).save(
        "a.tif", compression=compression
    )
    with Image.open("a.tif") as picture:
        seen = np.asarray(picture.convert("RGB")) @ LUMA
    found = values("a.tif")
    assert np.abs(found * (255 if mode == "1" else 1) - seen).max() <= slack + 1e-9


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_tiff_orientation(orientation, compression):
    tags = {
        "extratags": [(274, "H", 1, orientation, True)],
        "resolution": (4, 2),
        "resolutionunit": "CENTIMETER",
    }
    tifffile.imwrite("a.tif", GREY, compression=compression, **tags)
    (picture := Image.fromarray(GREY)).getexif()[274] = orientation
    raster = wa.File("a.tif").read()
    np.testing.assert_array_equal(raster.values, ImageOps.exif_transpose(picture))
    assert raster.frame.spacing.tolist() == ([0.25, 0.5] if orientation > 4 else [0.5, 0.25])


@pytest.mark.parametrize(("dtype", "full"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_tiff_polarity(dtype, full):
    tifffile.imwrite(
        "a.tif", ((255 - GREY.astype(float)) * full / 255).astype(dtype), photometric="miniswhite"
    )
    np.testing.assert_allclose(values("a.tif") / full, GREY / 255, atol=1e-7)


@pytest.mark.parametrize("invert", [None, True])
def test_both_kinds_of_alpha_give_one_picture(invert):
    plain = DEEP.astype(np.float32) / 65535
    multiplied = np.dstack([plain[..., :3] * plain[..., 3:], plain[..., 3]])
    for pixels, kind in ((plain, "unassalpha"), (multiplied, "assocalpha")):
        tifffile.imwrite("a.tif", pixels, photometric="rgb", extrasamples=[kind])
        light = multiplied[..., :3] @ LUMA + (1 - plain[..., 3] if invert else 0)
        np.testing.assert_allclose(
            values("a.tif", invert=invert), light.max() - light if invert else light, atol=1e-6
        )


@pytest.mark.parametrize(
    "how",
    [
        {"imagej": True, "metadata": {"axes": "CYX"}},
        {"ome": True, "metadata": {"axes": "CYX"}, "photometric": "minisblack"},
        {"photometric": "minisblack", "planarconfig": "separate", "extrasamples": [0, 0], "metadata": None},
    ],
)
def test_channels_are_neither_an_axis_nor_alpha(how):
    tifffile.imwrite("a.tif", channels := DEEP.transpose(2, 0, 1)[:3], **how)
    with pytest.raises(wa.InputError, match="3 channels"):
        values("a.tif")
    np.testing.assert_array_equal(values("a.tif", channel=1), channels[1])


def test_pages_are_a_volume_only_if_they_are_slices():
    tifffile.imwrite("film.tif", pages := DEEP.transpose(2, 0, 1), imagej=True, metadata={"axes": "TYX"})
    with pytest.raises(wa.InputError, match="4 pictures along its time axis"):
        values("film.tif")
    np.testing.assert_array_equal(values("film.tif", stack=True), pages)
    for page in pages:
        tifffile.imwrite("pages.tif", page, append=True)
    np.testing.assert_array_equal(values("pages.tif"), pages)
    tifffile.imwrite("pages.tif", GREY[1:], append=True)
    with pytest.raises(wa.InputError, match="pictures of the shapes"):
        values("pages.tif")
    Image.fromarray(GREY).save("film.png", save_all=True, append_images=[Image.fromarray(255 - GREY)])
    with pytest.raises(wa.InputError, match="2 frames"):
        values("film.png")


def test_a_tiffs_voxel_size_is_kept_and_dots_to_the_inch_are_not():
    volume = blob([5, 5, 5]).astype("f4")
    described = {"axes": "ZYX", "spacing": 2.0, "unit": "micron"}
    tifffile.imwrite("a.tif", volume, imagej=True, resolution=(4, 2), metadata=described)
    sizes = {"PhysicalSizeZ": 2, "PhysicalSizeY": 0.5, "PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"}
    tifffile.imwrite("b.tif", volume, ome=True, metadata={"axes": "ZYX"} | sizes)
    (solution := wa.barycenter(["a.tif", "b.tif"])).save("out.tif")
    assert solution.space.spacing.tolist() == [2, 0.5, 0.25]
    with tifffile.TiffFile("out.tif") as file:
        assert (file.imagej_metadata["spacing"], file.pages[0].resolution) == (2, (4, 2))
    Image.fromarray(GREY).save("print.tif", dpi=(300, 300))
    assert wa.barycenter(["print.tif"]).space.spacing.tolist() == [1, 1]


@pytest.mark.parametrize("name", ["ink.png", "ink.tif"])
def test_black_ink_on_a_transparent_ground_gets_a_hint(name):
    pixels = np.dstack([0 * GREY] * 3 + [GREY * (GREY > 99)])
    pixels[0, 0] = 255, 0, 0, 255  # without the hint, this speck would be the whole picture
    Image.fromarray(pixels).save(name)
    with pytest.raises(wa.InputError, match=r"black on a transparent ground.*invert=true"):
        wa.barycenter([name])
    np.testing.assert_allclose(values(name, invert=True)[1:], pixels[1:, :, 3], atol=1e-9)


def test_moments_draws_and_outputs_are_in_the_world():
    first = image([4, 4, 4])
    first.set_sform(OBLIQUE, "mni")
    first.set_qform(OBLIQUE + np.eye(4, k=3), "scanner")
    first.header["descrip"] = b"subject 17"
    image([9, 7, 5], OBLIQUE * [[1e-3], [1e-3], [1e-3], [1]], "meter").to_filename("second.nii.gz")
    solution = wa.barycenter([first, "second.nii.gz"])
    middle = nibabel.affines.apply_affine(OBLIQUE, [6.5, 5.5, 4.5])
    world = nibabel.affines.apply_affine(OBLIQUE, np.indices(SHAPE).reshape(3, -1).T)
    solution.save("out.h5")
    for each in (solution, wa.load("out.h5")):
        np.testing.assert_allclose(each.mean, middle, atol=0.02)
        np.testing.assert_allclose(
            each.covariance, np.cov(world.T, aweights=each.mass.ravel(), ddof=0), atol=1e-6
        )
        np.testing.assert_allclose(each.sample(20_000, 0).mean(0), middle, atol=0.08)
        assert each.expect(lambda x, y, z: y) == pytest.approx(each.mean[1])
        each.save("out.nii.gz")
        out = nibabel.load("out.nii.gz")
        np.testing.assert_array_equal(out.get_fdata(), solution.mass)
        np.testing.assert_allclose(
            [out.get_sform(), out.get_qform()], [OBLIQUE, first.get_qform()], atol=1e-4
        )
        assert (out.header["sform_code"], out.header["qform_code"]) == (4, 1)
        assert (out.header.get_xyzt_units()[0], out.header["descrip"]) == ("mm", b"")
    np.testing.assert_allclose(solution.to_nifti().affine, OBLIQUE, atol=1e-5)


TURN = np.eye(4)
TURN[:3, :3] = Rotation.from_rotvec([0, 0, 0.1]).as_matrix()
VOXELS = wa.Grid([(0, n) for n in SHAPE], SHAPE)


@pytest.mark.parametrize(
    ("other", "aspect"),
    [
        (image([5, 5, 5], OBLIQUE + np.eye(4, k=3)), "origin"),
        (image([5, 5, 5], np.c_[TURN @ OBLIQUE[:, :3], OBLIQUE[:, 3]]), "orientation"),
        (image([5, 5, 5], unit="micron"), "spacing"),
    ],
)
@pytest.mark.parametrize(
    "call",
    [
        lambda a, b, pool: wa.barycenter([a, b]),
        lambda a, b, pool: wa.barycenter([a, b], space=VOXELS, ranks=pool),
        lambda a, b, pool: wa.barycenter([a], mask=b),
        lambda a, b, pool: wa.distance(a, b, VOXELS),
        lambda a, b, pool: wa.flow([wa.Potential(a), wa.Entropy(1)], VOXELS, b, 1),
        lambda a, b, pool: wa.bridge(VOXELS, a, b, 1, noise=1),
    ],
)
def test_volumes_in_different_places_are_never_matched_voxel_by_voxel(call, other, aspect, pool):
    with pytest.raises(wa.InputError, match=f"has {aspect} .*, but .* has {aspect}"):
        call(image([5, 5, 5]), other, pool)


def test_a_sheared_volume_is_refused_unless_its_place_is_disregarded():
    image([5, 5, 5], np.eye(4) + 0.3 * np.eye(4, k=1) * [1, 1, 0, 0]).to_filename("a.nii")
    with pytest.raises(wa.InputError, match=r"sheared: two of its axes meet at 73\.3"):
        wa.barycenter(["a.nii"])
    np.testing.assert_allclose(wa.barycenter([wa.File("a.nii", placed=False)]).mean, 5, atol=0.01)


def test_nan_marks_the_outside_and_a_mask_holds_the_result():
    inside = np.ones(SHAPE, bool)
    inside[6:8, 4:7] = False
    arrays = [np.where(inside, blob(centre), np.nan) for centre in ([3, 5, 5], [10, 5, 5])]
    images, zeroed = [nibabel.Nifti1Image(each, np.eye(4)) for each in arrays], np.nan_to_num(arrays)
    assert l1(wa.barycenter(images).mass, wa.barycenter(zeroed).mass) < 1e-9
    with pytest.raises(wa.InputError, match="NaN"):
        wa.barycenter(arrays)
    with pytest.raises(wa.InputError, match="inside the mask, is NaN"):
        wa.barycenter(images, mask=np.ones(SHAPE))
    grid, wall = wa.Grid.of_pixels(SHAPE, [1, 1, 1]), wa.Potential(np.where(inside, 0, np.inf))
    expected = wa.solve([*(wa.Transport(each, 0.5) for each in zeroed), wall], grid, tol=1e-7).mass
    for name, each in zip("abm", [*images, nibabel.Nifti1Image(inside.astype("u1"), np.eye(4))], strict=True):
        each.to_filename(f"{name}.nii")
    assert main(["barycenter", "a.nii", "b.nii", "--mask", "m.nii", "-o", "out.npy"]) == 0
    for mass in (wa.barycenter(arrays, mask=inside).mass, np.load("out.npy")):
        assert l1(mass, expected) < 5e-4
        assert not mass[~inside].any()


@pytest.mark.parametrize("ending", [".npy", ".NPZ", ".csv", ".tif", ".png", ".nii", ".nii.gz"])
def test_save_writes_the_format_that_the_ending_names(ending):
    solution = wa.solve([wa.Potential(GREY / 99), wa.Entropy(1)], wa.Grid([(1, 4), (0, 9)], GREY.shape))
    solution.save(f"out{ending}")
    found = values(f"out{ending}")
    assert l1(found / found.sum(), solution.mass) < (1e-2 if ending == ".png" else 1e-6)
    if "nii" in ending:
        np.testing.assert_allclose(
            wa.barycenter([f"out{ending}"], epsilon=0.01).mean, solution.mean, atol=1e-3
        )


def test_save_refuses_what_it_cannot_write():
    line = wa.Grid((0, 1), 9)
    cloud, path = wa.solve(wa.Entropy(1), wa.Cloud(GREY)), wa.flow(wa.Entropy(1), line, GREY[0], 0.1)
    for write in (lambda: cloud.save("a.mat"), lambda: cloud.save("a.png"), lambda: path.save("a.npy")):
        with pytest.raises(wa.InputError, match=r"must end in|needs a Grid"):
            write()
    with pytest.raises(wa.InputError, match="must end in"):
        wa.flow(wa.Entropy(1), line, GREY[0], 0.1, output="a.csv")
    assert not list(Path().iterdir())


def test_the_limit_is_checked_from_the_header_alone():
    write_png("a.png", (2**14, 2**14 + 1), 1, 0, [])
    with zipfile.ZipFile("a.npz", "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "|u1", "fortran_order": False, "shape": (2**28 + 1,)}
        )
    (header := nibabel.Nifti1Header()).set_data_shape((2**10, 2**10, 2**8 + 1))
    Path("a.nii").write_bytes(header.binaryblock + bytes(4))
    tifffile.imwrite("a.tif", shape=(2**14, 2**14 + 1), dtype="u1")
    for name in ("a.png", "a.npz", "a.nii", "a.tif"):
        with pytest.raises(wa.InputError, match="over the limit of 268,435,456"):
            values(name)


def test_a_picture_under_the_limit_is_not_refused_by_pillow(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    Image.fromarray(GREY).save("a.png")
    np.testing.assert_array_equal(values("a.png"), GREY)
    assert Image.MAX_IMAGE_PIXELS == 10
