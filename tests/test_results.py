from pathlib import Path

import h5py
import numpy as np
import pytest
from oracles import gibbs, l1

import wadmm as wa

GRID = wa.Grid([(-6, 8), (-6, 6)], (56, 40), periodic=(False, True))
COVARIANCE = np.array([[1.0, 0.3], [0.3, 0.5]])


def bowl(x, y):
    (a, b), (_, c) = np.linalg.inv(COVARIANCE)
    return (a * (x - 1) ** 2 + 2 * b * (x - 1) * y + c * y**2) / 2


@pytest.fixture(scope="module")
def solution():
    return wa.solve([wa.Potential(bowl) + wa.Congestion(5), wa.Entropy(1)], GRID, tol=1e-8)


def test_moments_and_samples(solution):
    np.testing.assert_allclose(solution.mean, [1, 0], atol=1e-6)
    np.testing.assert_allclose(solution.covariance, COVARIANCE, atol=1e-6)
    assert solution.expect(bowl) == pytest.approx(1, abs=1e-6)
    draws = solution.sample(50_000, seed=0)
    np.testing.assert_allclose(np.cov(draws.T), COVARIANCE + np.diag(GRID.spacing**2 / 12), atol=0.02)
    assert np.array_equal(draws, solution.sample(50_000, seed=0))


def test_a_saved_result_comes_back_whole(solution, tmp_path):
    solution.save(tmp_path / "result.h5")
    loaded = wa.load(tmp_path / "result.h5")
    assert repr(loaded) == repr(solution)
    assert loaded.space == GRID
    for name in ("mass", "history", "settings", "problem", "objective", "residual", "converged"):
        np.testing.assert_equal(getattr(loaded, name), getattr(solution, name))
    assert [[part["kind"] for part in summand] for summand in loaded.problem] == [
        ["Potential", "Congestion"],
        ["Entropy"],
    ]
    assert np.array_equal(loaded.problem[0][0]["V"], bowl(*GRID.coords))


def test_format_version_1_still_opens():
    loaded = wa.load(Path(__file__).parent / "stored" / "solution-1.h5")
    assert l1(loaded.mass, gibbs(loaded.problem[0][0]["V"], loaded.problem[1][0]["weight"])) < 1e-5
    assert loaded.space == wa.Grid((-2, 2), 12)
    assert loaded.settings["inner"] == "newton"
    assert len(loaded.history) == loaded.iterations


def test_a_failed_save_leaves_the_old_file(solution, tmp_path, monkeypatch):
    path = tmp_path / "result.h5"
    solution.save(path)
    monkeypatch.setattr(solution, "settings", {"unstorable": object()})
    with pytest.raises(TypeError):
        solution.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert wa.load(path).settings["tol"] == 1e-8


def test_unusable_files_are_named(solution, tmp_path):
    (tmp_path / "text.h5").write_text("hello")
    h5py.File(tmp_path / "other.h5", "w").close()
    solution.save(tmp_path / "future.h5")
    with h5py.File(tmp_path / "future.h5", "a") as file:
        file.attrs["format_version"] = 99
    faults = {"absent": "no file", "text": "not a readable", "other": "not written by", "future": "upgrade"}
    for name, fault in faults.items():
        with pytest.raises(wa.InputError, match=fault) as caught:
            wa.load(tmp_path / f"{name}.h5")
        assert f"{name}.h5" in str(caught.value)
    with pytest.raises(wa.InputError, match="no folder"):
        solution.save(tmp_path / "absent" / "result.h5")


@pytest.mark.parametrize("shape", [(9,), (9, 7), (9, 7, 5)])
def test_plot_shows_the_density_and_the_residuals(shape, tmp_path):
    grid = wa.Grid([(0, 2)] * len(shape), shape)
    solution = wa.solve([wa.Potential(grid.coords[0]), wa.Entropy(1)], grid)
    left, right = solution.plot(tmp_path / "picture.png").axes
    drawn = left.lines[0].get_ydata() if len(shape) == 1 else left.images[0].get_array().T
    assert drawn.sum() * grid.spacing[:2].prod() == pytest.approx(1)
    assert drawn.shape == shape[:2]
    assert len(right.lines[0].get_xdata()) == solution.iterations
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")


def test_a_result_loads_while_h5py_has_it_open():
    (solution := wa.solve(wa.Entropy(1), wa.Grid((0, 1), 5))).save("result.h5")
    with h5py.File("result.h5"):
        assert np.array_equal(wa.load("result.h5").mass, solution.mass)


@pytest.mark.parametrize("on_pool", [False, True])
@pytest.mark.parametrize("keep_inputs", [False, True])
def test_a_result_holds_its_inputs_only_if_asked(keep_inputs, on_pool, pool):
    rng, grid = np.random.default_rng(0), wa.Grid((0, 1), 16)
    scan, field, counts, points = rng.random(16), rng.random(16), rng.random(16), rng.random((9, 1))
    np.save("subject_a", scan := scan / scan.sum())
    summands = [wa.Transport("subject_a.npy"), wa.Transport(wa.Samples(points)), wa.Potential(field)]
    summands += [wa.Likelihood(np.eye(16) + 1, counts), wa.Entropy(1)]
    wa.solve(summands, grid, keep_inputs=keep_inputs, ranks=pool if on_pool else None).save("result.h5")
    stored = Path("result.h5").read_bytes()
    secrets = [b"subject_a", *(each.tobytes()[:6] for each in (field, counts, points))]
    assert [secret in stored for secret in secrets] == [keep_inputs] * 4
    assert ("target" in wa.load("result.h5").problem[0][0]) == keep_inputs
