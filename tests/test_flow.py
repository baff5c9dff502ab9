import tracemalloc

import numpy as np
import pytest
from oracles import l1, well
from PIL import Image
from scipy.linalg import expm
from scipy.special import exprel

import wadmm as wa
from wadmm.cases import barenblatt, chiplet
from wadmm.cases.fokker_planck import GRID, five_gaussians

LINE = wa.Grid((-0.005, 1.005), 101)
(X,) = LINE.coords
FOKKER_PLANCK = [wa.Potential(well), wa.Entropy(1)]
ORNSTEIN = [wa.Potential(lambda *x: sum(axis**2 for axis in x) / 2), wa.Entropy(0.5)]


def unit(mass):
    return mass / mass.sum()


def bell(mean, variance):
    return unit(np.exp(-((X - mean) ** 2) / (2 * variance)))


def ornstein(grid, t):
    square = sum((x - mean * np.exp(-t)) ** 2 for x, mean in zip(grid.coords, (1.5, -1, 0), strict=False))
    return unit(np.exp(-square / (1 - 0.7 * np.exp(-2 * t))))


def ornstein_error(shape, **options):
    grid = wa.Grid([(-4, 4)] * len(shape), shape)
    path = wa.flow(ORNSTEIN, grid, ornstein(grid, 0), [0.5], **options)
    return l1(path.mass[0], ornstein(grid, 0.5)), path.steps


def assert_physical(path):
    assert path.converged
    assert path.mass.min() >= 0
    np.testing.assert_allclose(path.mass.reshape(len(path.times), -1).sum(1), 1, rtol=1e-12)
    assert (np.diff(path.energy) <= 0).all()


@pytest.mark.parametrize("inner", ["scaling", "newton"])
@pytest.mark.parametrize(
    ("shape", "tol"),
    [((200,), 1e-5), ((64, 64), 1e-2), ((64, 64), 1e-4), ((72, 36), 1e-3), ((26, 26, 26), 1e-3)],
)
def test_ornstein_uhlenbeck_is_within_three_times_tol(shape, tol, inner):
    assert ornstein_error(shape, tol=tol, inner=inner)[0] < 3 * tol


def test_second_order_in_time_and_fourth_in_space():
    (rough, few), (fine, many) = (ornstein_error((400,), tol=tol) for tol in (1e-3, 1e-5))
    assert np.log(rough / fine) / np.log(many / few) > 1.9
    coarse, finer = (ornstein_error((cells,), tol=1e-6)[0] for cells in (24, 48))
    assert np.log2(coarse / finer) > 3.5


def test_fokker_planck_reference_moments():
    path = wa.flow(FOKKER_PLANCK, GRID, five_gaussians, [0, 0.05, 0.25, 1], tol=1e-4)
    assert_physical(path)
    assert l1(path.mass[0], unit(five_gaussians(*GRID.coords))) < 1e-15
    np.testing.assert_allclose(path.expect(lambda x, y: x**2)[1:], [0.94252, 0.99611, 1.00875], atol=5e-4)
    np.testing.assert_allclose(path.expect(lambda x, y: y**2)[1:], [0.90039, 0.85813, 0.78156], atol=5e-4)


def test_barenblatt():
    grid = wa.Grid([(-2, 2), (-2, 2)], 64)
    path = wa.flow(wa.PowerLaw(1, 2), grid, barenblatt.mound(0, *grid.coords), [0.1, 0.2])
    assert_physical(path)
    assert l1(path.mass[-1], unit(barenblatt.mound(0.2, *grid.coords))) < 3e-3


def test_a_periodic_wave_decays_at_its_rate():
    torus = wa.Grid([(0, 2 * np.pi), (0, 1)], (40, 7), periodic=(True, False))
    wave = np.sin(torus.coords[0])
    assert l1(wa.flow(wa.Entropy(2), torus, 1 + 0.9 * wave, 0.5).mass[0], unit(1 + 0.9 * wave / np.e)) < 3e-3


def test_heat_from_a_point():
    path = wa.flow(wa.Entropy(1), LINE, np.eye(101)[50], [0, 1e-7, 0.001])
    assert_physical(path)
    assert np.sqrt(path.covariance[-1, 0, 0]) == pytest.approx(0.0447, abs=5e-4)


@pytest.mark.parametrize("diffusion", [0, 1e-5])
@pytest.mark.parametrize("snapshots", [1, 40])
def test_an_advected_box_keeps_its_height(diffusion, snapshots):
    summands, times = [wa.Potential(-X), wa.Entropy(diffusion)], np.linspace(0, 0.3, snapshots + 1)
    path = wa.flow(summands, LINE, abs(X - 0.25) < 0.105, times)
    assert_physical(path)
    assert path.mass.max() < 1.01 / 21
    assert l1(path.mass[-1], unit(abs(X - 0.55) < 0.105)) < 0.07
    assert path.mean[-1] == pytest.approx(0.55, abs=2e-4)


def test_a_square_advected_at_an_angle_keeps_its_height():
    grid = wa.Grid([(0, 1), (0, 1)], 32)
    x, y = grid.coords
    path = wa.flow(wa.Potential(-x - 0.3 * y), grid, (abs(x - 0.3) < 0.15) & (abs(y - 0.4) < 0.15), [0, 0.35])
    assert path.mass[1].max() < 1.01 * path.mass[0].max()
    np.testing.assert_allclose(path.mean[1] - path.mean[0], [0.35, 0.105], atol=1e-3)


def test_a_crowd_jams_at_its_cap():
    path = wa.flow([wa.Potential((X - 0.5) ** 2 / 2), wa.Congestion(3)], LINE, abs(X - 0.5) < 0.405, [0.5, 2])
    assert_physical(path)
    assert path.density.max() <= 3 * (1 + 1e-9)
    for mass, half_width in zip(path.mass, (0.405 * np.exp(-0.5), 1 / 6), strict=True):
        assert l1(mass, unit(np.clip((half_width - abs(X - 0.5)) / 0.01 + 0.5, 0, 1))) < 0.02


@pytest.mark.parametrize("periodic", [False, (False, True)])
def test_a_closed_wall_holds_and_a_door_does_not(periodic):
    grid = wa.Grid([(0, 2), (0, 1)], (24, 12), periodic)
    wall, near = np.zeros(grid.shape), np.zeros(grid.shape)
    wall[12], near[11, 2] = np.inf, 1
    closed = wa.flow([wa.Potential(wall), wa.Entropy(1)], grid, near, [0.01, 10])
    assert not closed.mass[:, 12:].any()
    assert l1(closed.mass[1, :12], 1 / 144) < 1e-4
    wall[12, 7:10] = 0
    opened = wa.flow([wa.Potential(wall), wa.Entropy(1)], grid, near, [0.003, 100])
    assert opened.mass[0, 13:].sum() < 1e-3
    assert l1(opened.mass[1], unit(wall == 0)) < 1e-4


@pytest.mark.parametrize(("diffusion", "time"), [(0.04, 15), (0.08, 15)])
def test_a_double_well_is_crossed_at_the_true_rate(diffusion, time):
    def depth(x):
        return (x**2 - 1) ** 2 / 4

    def start(x):
        return np.exp(-((x + 1) ** 2) / 0.04)

    (fine,) = wa.Grid((-2, 2), 400).coords
    rises = np.diff(depth(fine)) / diffusion
    rates = np.diag(1 / exprel(rises), -1) + np.diag(1 / exprel(-rises), 1)
    exact = expm((rates - np.diag(rates.sum(0))) * diffusion * time / 0.01**2) @ unit(start(fine))
    path = wa.flow([wa.Potential(depth), wa.Entropy(diffusion)], wa.Grid((-2, 2), 100), start, time)
    assert path.expect(lambda x: x > 0) == pytest.approx(exact[200:].sum(), abs=1e-3, rel=0.01)


def test_a_long_run_reaches_the_steady_answer_with_growing_steps():
    times = []
    path = wa.flow(FOKKER_PLANCK, GRID, five_gaussians, 1e4, callback=lambda state: times.append(state.time))
    assert l1(path.mass[0], wa.solve(FOKKER_PLANCK, GRID).mass) < 1e-5
    assert len(times) == path.steps < 100
    assert np.diff(times).max() > 1e5 * times[0]


def test_an_instability_grows_at_its_rate_and_settles():
    circle = wa.Grid((0, 2 * np.pi), 48, periodic=True)
    summands = [wa.Interaction(lambda x: -3 * np.cos(x)), wa.Entropy(1)]
    path = wa.flow(summands, circle, lambda x: 1 + 1e-3 * np.cos(x), [0, 6, 60])
    assert_physical(path)
    order = path.expect(np.cos)
    assert order[1] / order[0] == pytest.approx(np.exp(3), rel=0.05)
    assert l1(path.mass[-1], wa.solve(summands, circle, initial=lambda x: 1 + np.cos(x)).mass) < 3e-4


@pytest.mark.parametrize(
    ("speed", "shift"),
    [(lambda t: 0.2 * np.cos(3 * t), 0.2 / 3 * np.sin(3)), (lambda t: 0.2 * (t > 0.513), 0.0974)],
)
def test_a_potential_may_depend_on_time(speed, shift):
    summands = [wa.Potential.varying(lambda t, density, x: -x * speed(t)), wa.Entropy(1e-3)]
    assert l1(wa.flow(summands, LINE, bell(0.5, 0.0025), 1).mass[0], bell(0.5 + shift, 0.0045)) < 3e-3


def test_a_potential_may_depend_on_the_density():
    towards_the_mean = wa.Potential.varying(
        lambda t, density, x: (x - np.average(x, weights=density)) ** 2 / 2
    )
    path = wa.flow([towards_the_mean, wa.Entropy(1e-3)], LINE, bell(0.4, 0.005), 1)
    assert l1(path.mass[0], bell(0.4, 0.001 + 0.004 * np.exp(-2))) < 3e-3


def test_a_transport_draws_the_mass_along_the_geodesic():
    path = wa.flow(wa.Transport(bell(0.6, 0.004), 0.5), LINE, bell(0.4, 0.004), [0, 1])
    assert l1(path.mass[1], bell(0.6 - 0.2 / np.e, 0.004)) < 3e-3
    np.testing.assert_allclose(path.energy, 0.02 * np.exp([0, -2]), rtol=5e-3)


def test_a_likelihood_flows_to_its_steady_answer():
    summands = [wa.Likelihood([bell(0.7, 0.05), bell(0.4, 0.02)], [0.1, 0.05]), wa.Entropy(0.05)]
    path = wa.flow(summands, LINE, bell(0.3, 0.01), [0, 0.1, 50], tol=1e-2)
    assert_physical(path)
    assert l1(path.mass[-1], wa.solve(summands, LINE).mass) < 1e-3


def test_chiplets():
    path = wa.flow(chiplet.chiplets(), chiplet.GRID, chiplet.start, [0, 1, 5, 2000])
    assert_physical(path)
    entropy = np.sum(path.mass[0] * np.log(path.density[0])) / 10
    assert (path.energy[0] - entropy, path.energy[0]) == pytest.approx((0.184261, 0.130709), abs=1e-6)
    assert path.energy[2] == pytest.approx(-0.239, abs=0.005)
    np.testing.assert_allclose(np.diag(path.covariance[2]), [1.670, 1.652], rtol=0.05)
    assert path.energy[3] == pytest.approx(-0.394600, abs=1e-6)
    np.testing.assert_allclose(path.mean[3], 0, atol=1e-4)
    np.testing.assert_allclose(path.covariance[3], [[6.12502, 0.00955], [0.00955, 6.16785]], atol=1e-4)


def test_chiplets_only_diffuse_under_a_constant_voltage():
    path = wa.flow(chiplet.chiplets(control=lambda t, x, y: 3.0), chiplet.GRID, chiplet.start, 2)
    assert l1(path.mass, wa.flow(wa.Entropy(0.1), chiplet.GRID, chiplet.start, 2).mass) < 3e-3


def test_snapshots_stream_to_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr("wadmm.results.result._MAPPED_FROM", 2**20)
    grid, times = wa.Grid([(0, 1), (0, 1)], 32), np.repeat([0, 0.001], 3000)
    arguments = wa.Entropy(1), grid, lambda x, y: 1 + x, times
    held = wa.flow(*arguments)
    held.save(tmp_path / "held.h5")
    tracemalloc.start()
    streamed = wa.flow(*arguments, output=tmp_path / "streamed.h5")
    density, (_, peak) = streamed.density[-1], tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < held.mass.nbytes / 8
    assert np.array_equal(density, held.density[-1])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["held.h5", "streamed.h5"]
    for other in (streamed, wa.load(tmp_path / "streamed.h5"), wa.load(tmp_path / "held.h5")):
        for name in ("times", "mass", "energy", "steps", "converged", "settings", "problem"):
            np.testing.assert_equal(getattr(other, name), getattr(held, name))


@pytest.mark.parametrize("streamed", [False, True])
def test_a_step_that_cannot_converge_keeps_the_snapshots(streamed, tmp_path):
    output = tmp_path / "path.h5" if streamed else None
    with pytest.raises(wa.NotConverged, match="step from t = 0 did not converge") as caught:
        wa.flow(wa.PowerLaw(1, 2), LINE, abs(X - 0.5) < 0.1, [0, 1], max_iter=1, tol=1e-6, output=output)
    kept = wa.load(output) if streamed else caught.value.solution
    assert (kept.times.tolist(), kept.converged) == ([0], False)
    assert l1(kept.mass[0], unit(abs(X - 0.5) < 0.1)) < 1e-15


def test_an_error_leaves_the_snapshots_in_a_partial_file(tmp_path):
    breaks = wa.Potential.varying(lambda t, density, x: x * (np.nan if t > 0.6 and density[0] > 0.01 else 0))
    with pytest.raises(wa.InputError, match=r"V\(t=.* is NaN"):
        wa.flow([breaks, wa.Entropy(0.01)], LINE, X, [0, 0.5, 1], output=tmp_path / "path.h5")
    assert wa.load(tmp_path / "path.partial.h5").times.tolist() == [0, 0.5]


def test_a_pool_gives_the_same_flow(pool, tmp_path):
    arguments = chiplet.chiplets(), chiplet.GRID, chiplet.start, [0.5]
    assert (
        l1(wa.flow(*arguments, ranks=pool, output=tmp_path / "path.h5").mass, wa.flow(*arguments).mass) < 3e-4
    )


def test_plots(tmp_path):
    path = wa.flow(wa.Entropy(0.01), LINE, bell(0.3, 0.002), np.linspace(0, 1, 8))
    *panels, energy = path.plot(tmp_path / "path.png").axes
    assert np.array_equal(panels[-1].lines[0].get_ydata(), path.density[-1])
    assert np.array_equal(energy.lines[0].get_ydata(), path.energy)
    path.plot(tmp_path / "path.gif")
    with Image.open(tmp_path / "path.gif") as film:
        assert film.n_frames == 8


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"times": [-1, 1]}, "times is negative"),
        ({"times": [2, 1]}, "times is out of order"),
        ({"times": []}, "times must be"),
        ({"times": [np.inf]}, "times is NaN or infinite"),
        ({"times": np.zeros(10**7)}, "give output="),
        ({"tol": 0}, "tol must be greater"),
        ({"space": wa.Cloud(X)}, "must be a Grid"),
        ({"summands": wa.Congestion(1.5)}, "initial is denser than the cap"),
        (
            {"summands": wa.Potential(np.where(X > 0.1, np.inf, 0)), "initial": X > 0.5},
            "100.0% of its mass on obstacles",
        ),
        ({"output": "absent/path.h5"}, "no folder"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(wa.InputError, match=message):
        wa.flow(**{"summands": wa.Entropy(1), "space": LINE, "initial": X, "times": 1} | changes)


def test_solve_refuses_a_varying_potential():
    with pytest.raises(wa.InputError, match="only flow"):
        wa.solve(wa.Potential.varying(lambda t, density, x: x), LINE)


def test_a_start_that_lies_mostly_on_an_obstacle_is_refused():
    grid, wall = wa.Grid((-3, 3), 60), wa.Potential(lambda x: np.where(x > -1, np.inf, 0))
    with pytest.raises(wa.InputError, match=r"initial has 9\d\.\d% of its mass on obstacles"):
        wa.flow([wall, wa.Entropy(1)], grid, lambda x: np.exp(-(x**2)), [0.1])
    assert wa.flow([wall, wa.Entropy(1)], grid, 1.0, [0.1]).mass[0, :20] == pytest.approx(1 / 20)
