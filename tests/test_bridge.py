from functools import partial

import numpy as np
import pytest
from gaussians import gaussian, gaussian_bridge, linear
from oracles import l1
from scipy.linalg import expm

import wadmm as wa
from wadmm.dynamics.factors import Factors, chain_of
from wadmm.dynamics.shifts import Shift
from wadmm.dynamics.system import System

LINE, PLANE = wa.Grid((-5, 5), 400), wa.Grid([(-3, 3)] * 2, 64)
LEFT, RIGHT = gaussian(-1, 0.5), gaussian(1.5, 0.3)
WEST, EAST = gaussian([-1.5, 0], 0.3), gaussian([1.5, 0], 0.3)


def wall(x, y):
    return np.where((abs(x) < 0.1) & (abs(y - 0.2) < 0.8), np.inf, 0)


def assert_closed_loop(bridge, cost=0.02, place=0.06):
    """Paths cost what was promised, and have the promised means and deviations on the way and at the end."""
    paths = bridge.simulate(8000, 0, times=bridge.horizon * np.array([0.37, 1]))
    assert paths.cost == pytest.approx(bridge.cost, rel=cost)
    for t, states in zip(paths.times, paths.states, strict=True):
        mass, points = bridge.mass(t).ravel(), bridge.space.points
        deviations = np.sqrt(mass @ (points - mass @ points) ** 2)
        assert (abs(states.mean(0) - mass @ points) < place * deviations).all()
        assert states.std(0) == pytest.approx(deviations, rel=place)


def test_gaussian_closed_form():
    cost, at = gaussian_bridge(LEFT, RIGHT, 0, 1, 0.25, 1)
    assert (cost, at(0.5).covariance[0, 0]) == pytest.approx((3.452108, 0.230774), abs=1e-6)
    bridge = wa.bridge(LINE, LEFT, RIGHT, 1, noise=0.25)
    assert bridge.cost == pytest.approx(cost, rel=1e-7)
    for t in (0, 1e-4, 0.2, 0.5, 0.9999, 1):
        assert l1(bridge.mass(t), at(t).on(LINE)) < 1e-4
    forward, backward = bridge.log_factors(0.3)
    assert np.exp(forward + backward) == pytest.approx(bridge.density(0.3), abs=1e-6)


def test_short_steps_are_at_least_of_second_order():
    def error(cells):
        grid = wa.Grid((-5, 5), cells)
        chain = chain_of(System.of(grid, 1, 0.25, linear([[-0.5]]), None, None), "jumps", 1)
        start, last = LEFT.on(grid), np.log(end := RIGHT.on(grid))
        for _ in range(30):
            last = np.log(end) - Factors(chain, start, last, {}).forward(1)
        return abs(
            Factors(chain, start, last, {}).costs(end)[0] - gaussian_bridge(LEFT, RIGHT, -0.5, 1, 0.25, 1)[0]
        )

    assert error(100) > 3.5 * error(200) > 3.5**2 * error(400)


@pytest.mark.parametrize("noise", [1e-2, 1e-3, 1e-4, 1e-9])
def test_little_noise_gives_optimal_transport(noise):
    bridge = wa.bridge(LINE, LEFT, RIGHT, 1, noise=noise)
    assert bridge.cost == pytest.approx((2.5**2 + 0.2**2) / 2, abs=0.6 * noise + 1e-5)
    for t in (0.01, 0.5, 0.77):
        assert l1(bridge.mass(t), gaussian_bridge(LEFT, RIGHT, 0, 1, noise, 1)[1](t).on(LINE)) < 0.01


@pytest.mark.parametrize("noise", [0.1, 0.01, 0.004, 0.002])
def test_products_agree_with_logarithms(noise, monkeypatch):
    solver = partial(wa.bridge, PLANE, WEST, lambda x, y: np.hypot(x - 1, y) < 1, 1, noise=noise, tol=1e-8)
    quick = solver()
    monkeypatch.setattr("wadmm.dynamics.kick._LARGEST_MATRIX", 0)
    assert quick.cost == pytest.approx((plain := solver()).cost, rel=1e-8)
    assert l1(quick.mass(1), plain.mass(1)) < 1e-7


def test_feedback_is_the_linear_one():
    bridge, at = wa.bridge(LINE, LEFT, RIGHT, 1, noise=0.25), gaussian_bridge(LEFT, RIGHT, 0, 1, 0.25, 1)[1]
    x, variance = np.linspace(-1, 1, 6).reshape(2, 3), at(0.4).covariance[0, 0]
    growth = (at(0.401).covariance - at(0.399).covariance)[0, 0] / 0.002
    exact = 2.5 + (growth - 0.5) / (2 * variance) * (x - at(0.4).mean[0])
    assert bridge.control(0.4, x) == pytest.approx(exact[None], abs=1e-3)
    table = bridge.policy_table([0.4, 1])
    assert table.control.shape == (2, 1, 400)
    assert np.interp(x, *table.axes, table.control[0, 0]) == pytest.approx(exact, abs=1e-3)


def test_drift_and_gain_that_vary_in_time():
    """A drift that is the same everywhere moves the target, and the gain changes the clock."""
    bridge = wa.bridge(
        LINE, LEFT, RIGHT, 1, noise=0.25, drift=lambda t, x: np.sin(7 * t), gain=lambda t: 1 + t
    )
    moved = gaussian(1.5 - (1 - np.cos(7)) / 7, 0.3)
    assert bridge.cost == pytest.approx(gaussian_bridge(LEFT, moved, 0, 1, 0.25, 7 / 3)[0], rel=1e-3)
    assert_closed_loop(bridge)


def test_a_short_pulse_is_not_missed():
    bridge = wa.bridge(
        LINE, LEFT, RIGHT, 1, noise=0.25, drift=lambda t, x: 10 * np.exp(-(((t - 0.3) / 0.02) ** 2))
    )
    moved = gaussian(1.5 - 0.2 * np.sqrt(np.pi), 0.3)
    assert bridge.cost == pytest.approx(gaussian_bridge(LEFT, moved, 0, 1, 0.25, 1)[0], rel=2e-3)


@pytest.mark.parametrize(("periodic", "drift"), [(False, 0), (False, 1), (True, 1)])
def test_walls_and_circles_against_a_matrix_exponential(periodic, drift):
    def start(x):
        return 1.5 + np.sin(2 * np.pi * x)

    def end(x):
        return 1.1 + np.cos(2 * np.pi * x)

    fine = wa.Grid((0, 1), 400)
    rates = (0.1 * 400**2 + 200 * drift) * np.roll(np.eye(400), 1, 1) + (
        0.1 * 400**2 - 200 * drift
    ) * np.roll(np.eye(400), -1, 1)
    rates[[0, -1], [-1, 0]] *= periodic
    kernel, (first, last) = (
        expm(0.5 * (rates - np.diag(rates.sum(1)))),
        (f(*fine.coords) / f(*fine.coords).sum() for f in (start, end)),
    )
    b = np.ones(400)
    for _ in range(200):
        b = last / (first / (kernel @ b) @ kernel)
    bridge = wa.bridge(wa.Grid((0, 1), 100, periodic), start, end, 0.5, noise=0.1, drift=drift)
    assert bridge.cost == pytest.approx(0.2 * (last @ np.log(b) - first @ np.log(kernel @ b)), rel=3e-3)
    assert_closed_loop(bridge, cost=0.04)


@pytest.mark.parametrize(
    "options",
    [
        {"noise": 0.003, "drift": lambda t, x: -x / 2},
        {"noise": 0.1, "drift": lambda t, x: -np.sign(x)},
        {"noise": 0.1, "state_cost": lambda x: 2 * x**2},
    ],
)
def test_boxes_in_closed_loop(options):
    assert_closed_loop(wa.bridge(LINE, lambda x: abs(x + 1) < 0.5, lambda x: abs(x - 1) < 0.4, 1, **options))


def test_cells_are_divided_if_the_noise_needs_it(tmp_path):
    solver = partial(
        wa.bridge, grid := wa.Grid((-4, 4), 60), LEFT, RIGHT, 1, noise=0.003, drift=linear([[-1]])
    )
    solver(checkpoint=tmp_path / "state.h5", callback=lambda state: True)
    bridge, (cost, at) = (
        solver(checkpoint=tmp_path / "state.h5"),
        gaussian_bridge(LEFT, RIGHT, -1, 1, 0.003, 1),
    )
    assert bridge.cost == pytest.approx(cost, rel=0.02)
    assert l1(bridge.mass(0.4), at(0.4).on(grid)) < 0.03
    assert bridge.value(0.4).shape == (60,)
    assert_closed_loop(bridge)


def test_a_quadratic_state_cost_is_a_restoring_drift_in_disguise():
    """By Girsanov's theorem, ½k²x² weighs paths as the drift −kx does, but for terms at the ends."""
    tolled = wa.bridge(LINE, LEFT, RIGHT, 1, noise=0.25, state_cost=lambda x: 2 * x**2)
    cost, at = gaussian_bridge(LEFT, RIGHT, -2, 1, 0.25, 1)
    assert l1(tolled.mass(0.4), at(0.4).on(LINE)) < 3e-3
    assert tolled.objective == pytest.approx(cost - (1.5**2 + 0.09 - 1.25) + 0.5, rel=2e-3)


def test_obstacles_are_avoided():
    bridge = wa.bridge(grid := wa.Grid(PLANE.bounds, 90), WEST, EAST, 1, noise=0.2, state_cost=wall)
    assert bridge.cost > 1.2 * wa.bridge(PLANE, WEST, EAST, 1, noise=0.2).cost
    assert not bridge.mass(0.51)[np.isinf(wall(*grid.coords))].any()
    x, y = bridge.simulate(300, 0).states.T
    assert not np.isinf(wall(1.6 * x, y * 1.1)).any()
    assert_closed_loop(bridge, cost=0.04)


def test_a_cap_holds_between_the_steps_too():
    def cap(x):
        return np.where(abs(x) < 0.3, 0.5, np.inf)

    bridge, free = (wa.bridge(LINE, LEFT, RIGHT, 1, noise=0.1, cap=limit) for limit in (cap, None))
    for t in np.linspace(0.2, 0.7, 7):
        assert (bridge.density(t) - cap(*LINE.coords)).clip(0).sum() * LINE.cell_volume < 0.015
    assert free.density(0.4).max() > 0.9
    assert bridge.cost > 1.01 * free.cost
    assert_closed_loop(bridge)


@pytest.mark.parametrize(
    "options", [{}, {"drift": lambda t, x: np.sin(x + t)}, {"cap": lambda x: 0.6 + x**2}]
)
def test_slabs_agree(options):
    one, *others = (wa.bridge(LINE, LEFT, RIGHT, 1, noise=0.25, slabs=n, **options) for n in (1, 2, 5))
    for other in others:
        assert other.cost == pytest.approx(one.cost, rel=1e-5)
        assert l1(other.mass(0.5), one.mass(0.5)) < 1e-5
    assert others[-1].settings["slabs"] == 5


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"final": gaussian([1.5, 0], 0.02)}, wa.InputError, "narrower than the grid can hold"),
        ({"final": gaussian([1.5, 0], 1e-4)}, wa.InputError, "narrower than the grid can hold"),
        ({"final": np.eye(1, 64**2, 2000).reshape(64, 64)}, wa.InputError, "narrower than the grid can hold"),
        ({"state_cost": lambda x, y: np.where(abs(x) < 0.1, np.inf, 0)}, wa.InputError, "unreachable.*cross"),
        ({"cap": lambda x, y: np.where(abs(x) < 0.1, 0, 9)}, wa.InputError, "unreachable.*cross"),
        (
            {"state_cost": lambda x, y: np.where(x > 1.5, np.inf, 0)},
            wa.InputError,
            "unreachable.*on obstacles",
        ),
        ({"cap": 1}, wa.InputError, "unreachable.*over the cap"),
        ({"cap": 0.01}, wa.InputError, "unreachable.*room"),
        ({"gain": [[0], [1]]}, wa.InputError, "unreachable.*axis 0"),
        ({"gain": [[0], [1]], "drift": lambda t, x, y: (-x, 0)}, wa.NotConverged, "unreachable"),
        ({"noise": 1e-6, "drift": lambda t, x, y: (-x, -y)}, wa.InputError, "too coarse"),
        ({"space": wa.Grid(PLANE.bounds, 400), "slabs": 9999, "steps": 9999}, wa.InputError, "GiB"),
        ({"noise": 0}, wa.InputError, "noise must be greater"),
        ({"gain": np.eye(3)}, wa.InputError, "gain must have one row"),
        ({"drift": lambda t, x, y: x}, wa.InputError, "one array for each of the 2 axes"),
        ({"drift": lambda x, y: (x, y)}, wa.InputError, "must take the time"),
        ({"drift": lambda t, x, y: (np.log(x), y)}, wa.InputError, "drift is NaN"),
        ({"space": wa.Cloud([0, 1])}, wa.InputError, "Grid or a Torus"),
        ({"max_iter": 1, "tol": 1e-14}, wa.NotConverged, "Raise max_iter"),
    ],
)
def test_what_cannot_be_done_is_said(change, error, message):
    with pytest.raises(error, match=message):
        wa.bridge(**{"space": PLANE, "initial": WEST, "final": EAST, "horizon": 1, "noise": 0.2} | change)


def test_simulation_takes_its_options():
    bridge = wa.bridge(LINE, LEFT, RIGHT, 1, noise=0.25, drift=-1)
    free = partial(bridge.simulate, 5000, 3, start=[0.5], controlled=False, times=[0, 0.5])
    assert (free().states[0] == 0.5).all()
    assert (free().states[1].mean(), free().states[1].var(), free().cost) == pytest.approx(
        (0, 0.25, 0), abs=0.02
    )
    assert np.array_equal(free().states, free().states)
    assert bridge.simulate(7).states.shape == (101, 7, 1)
    for call in (
        partial(bridge.mass, 1.1),
        partial(bridge.control, 0.5, 0, 0),
        partial(bridge.simulate, 10**10),
    ):
        with pytest.raises(wa.InputError):
            call()


@pytest.mark.parametrize("seed", range(6))
def test_shifts_against_lagrange_interpolation(seed):
    rng = np.random.default_rng(seed)
    shape, axis, periodic = tuple(rng.integers(4, 13, 3)), seed % 3, seed > 2
    values, reach = rng.random(shape) / 3, rng.normal(0, 3, np.where(rng.random(3) < 0.6, shape, 1))
    cells, expected = shape[axis], np.empty(shape)
    for index in np.ndindex(shape):
        place = index[axis] + np.broadcast_to(reach, shape)[index]
        place = place if periodic else np.clip(place, 0, cells - 1)
        nodes = np.arange(4) + (
            int(np.floor(place)) - 1 if periodic else np.clip(int(place) - 1, 0, cells - 4)
        )
        line = values[(*index[:axis], nodes % cells, *index[axis + 1 :])]
        expected[index] = np.polyfit(nodes - place, line, 3)[-1]
    assert Shift(shape, axis, periodic, reach)(values) == pytest.approx(expected, abs=1e-6)
