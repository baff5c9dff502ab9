import json

import numpy as np
import pytest
from gaussians import gaussian, gaussian_bridge
from oracles import l1
from scipy.optimize import linprog
from scipy.sparse import bmat, eye, kron
from scipy.special import ndtri

import wadmm as wa
from wadmm.bridges.strips import Strip
from wadmm.cases import assembly
from wadmm.cli import main
from wadmm.dynamics.plant import Plant
from wadmm.dynamics.policy import combinations
from wadmm.runtime.communicator import ALONE

LINE, LEFT, RIGHT = wa.Grid((-5, 5), 200), gaussian(-1, 0.5), gaussian(1.5, 0.3)
AFFINE = {"drift": lambda t, x, u: u - x / 2, "diffusion": 0.25}


@pytest.mark.parametrize("most", [15, 60])
def test_an_affine_problem_costs_what_its_bridge_does(most):
    steered = wa.steer(LINE, LEFT, RIGHT, 1, **AFFINE, controls=[(-most, most)])
    bridge = wa.bridge(LINE, LEFT, RIGHT, 1, noise=0.25, drift=lambda t, x: -x / 2)
    assert steered.cost == pytest.approx(bridge.cost, rel=0.02)
    assert steered.lower_bound == pytest.approx(steered.cost, rel=0.01)
    assert l1(steered.mass(0.5), bridge.mass(0.5)) < 0.05
    assert steered.control(0.5, [0, 0.5]) == pytest.approx(bridge.control(0.5, [0, 0.5]), rel=0.05)
    assert np.ptp((steered.value(0.5) - bridge.value(0.5))[90:120]) < 0.1
    assert not steered.bound_active


def test_two_states_and_two_inputs():
    start, end = gaussian([-1, 0], 0.5), gaussian([1, 0.5], 0.4)
    steered = wa.steer(
        wa.Grid([(-3, 3)] * 2, (40, 36)),
        start,
        end,
        1,
        drift=lambda t, x, y, a, b: (a, b),
        diffusion=0.25,
        controls=[(-6, 6)] * 2,
    )
    assert steered.cost == pytest.approx(
        gaussian_bridge(start, end, np.zeros((2, 2)), np.eye(2), 0.25, 1)[0], rel=0.02
    )
    paths = steered.simulate(5000, 0)
    assert paths.states[-1].mean(0) == pytest.approx(end.mean, abs=0.03)
    assert paths.cost == pytest.approx(steered.cost, rel=0.02)


def test_a_circle_is_crossed_the_short_way():
    circle, ends = wa.Grid((0, 2 * np.pi), 96, True), (wa.VonMises(0.5, 6), wa.VonMises(-0.7, 8))
    steered = wa.steer(circle, *ends, 1, drift=lambda t, x, u: u + t, diffusion=0.2, controls=(-9, 9))
    assert steered.cost == pytest.approx(
        wa.bridge(circle, *ends, 1, noise=0.2, drift=lambda t, x: t).cost, rel=0.02
    )


def test_the_bound_and_the_cost_bracket_the_linear_programme():
    """Over the chain's occupation measures, written out in full."""
    grid, start, end = wa.Grid((-1, 1), 12), gaussian(-0.3, 0.4), gaussian(0.3, 0.4)
    model = {"drift": lambda t, x, u: np.sin(2 * u) - x / 2, "diffusion": lambda t, x, u: 0.1 + 0.05 * u**2}
    steered = wa.steer(grid, start, end, 1.5, **model, controls=(-1, 1), tol=3e-3)
    (u,), steps, cells = steered.levels, steered.settings["steps"], steered.values.shape[1]
    fine, u = wa.Grid((-1, 1), cells), u[::4]
    x, h, step = fine.coords[0][:, None], 2 / cells, 1.5 / steps
    speed = model["drift"](0, x, u) / h
    spread = np.maximum(2 * model["diffusion"](0, x, u) / h**2, abs(speed))
    after, before = np.zeros((cells, cells, len(u))), kron(eye(cells), np.ones((1, len(u))))
    for cell in range(cells):
        for move, chance in ((-1, (spread - speed) / 2), (1, (spread + speed) / 2), (0, 1 / step - spread)):
            after[np.clip(cell + move, 0, cells - 1), cell] += step * chance[cell]
    balance = kron(eye(steps + 1, steps), before) - kron(
        eye(steps + 1, steps, k=-1), after.reshape(cells, -1)
    )
    ends = np.concatenate([start.on(fine), np.zeros((steps - 1) * cells), -end.on(fine)])
    best = linprog(
        np.tile(step * u**2 / 2, steps * cells), A_eq=bmat([[balance]]), b_eq=ends, method="highs-ipm"
    ).fun
    assert steered.lower_bound <= best
    assert steered.cost == pytest.approx(best, rel=0.02)


def test_the_sweeps_derivatives_match_differences():
    grid, rng = wa.Grid([(0, 1), (0, 1)], (7, 6), (False, True)), np.random.default_rng(0)
    plant = Plant(
        lambda t, x, y, u: (np.sin(u + y), u * t - x),
        lambda t, x, y, u: 0.1 + u**2 / 9,
        np.array([[-1, 1]]),
        1,
    )
    strip = Strip(ALONE, grid, plant, combinations([np.linspace(-1, 1, 9)]), 3)
    start, (values, change) = rng.dirichlet(np.ones(42)), rng.normal(0, 0.1, (2, 42))
    duals, ends = zip(
        *(
            (start @ strip.backward(values + k * change, 0.2), strip.forward(start)[0])
            for k in (-0.004, 0.004, 0)
        ),
        strict=True,
    )
    assert (duals[1] - duals[0]) / 0.008 == pytest.approx(ends[2] @ change, rel=1e-3)
    assert strip.response(change, 0.2) == pytest.approx((ends[0] - ends[1]) / 0.008, abs=1e-5)


def test_colloid_in_an_independent_closed_loop():
    """The grid asked for is too coarse for this, so the solver must notice, and refine it."""
    steered, rng = assembly.steer_colloid(cells=150), np.random.default_rng(0)
    assert 0 <= steered.cost - steered.lower_bound < 0.02 * steered.cost
    assert steered.cost == pytest.approx(344, rel=0.01)
    assert steered.bound_active
    assert "at a control bound" in repr(steered)
    assert steered.mass(100).shape == (150,)
    x = abs(rng.normal(0, 0.2, 10_000))
    for t in np.arange(4000) * 0.05:
        (u,) = steered.control(t, x, rng=rng)
        x = abs(
            x
            + 0.05 * assembly.colloid_drift(t, x, u)
            + np.sqrt(0.1 * assembly.colloid_diffusion(t, x, u)) * rng.normal(size=len(x))
        )
    assert np.sqrt(np.mean((np.sort(x) - 5 - 0.1 * ndtri((np.arange(10_000) + 0.5) / 10_000)) ** 2)) < 0.01


def test_a_learnt_model_steers_the_true_system(capsys):
    assert main(["example", "synthetic-assembly", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["true_system_gaussian_w2"] < 0.015


def test_an_unreachable_target_reports_the_distance():
    with pytest.raises(
        wa.NotConverged, match=r"unreachable.*distance of \d.*high bound of input 0"
    ) as caught:
        wa.steer(LINE, LEFT, RIGHT, 1, **AFFINE, controls=[(-1, 1)])
    assert 1.2 < caught.value.solution.distance < 2.5  # full control brings the mean to 0.18


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"controls": [(1, -1)]}, "low < high"),
        ({"controls": [(0, 1)] * 3}, "one or two pairs"),
        ({"space": wa.Grid([(0, 1)] * 3, 5)}, "one or two axes"),
        ({"drift": lambda t, x: x}, "must take the time and 2 array"),
        ({"diffusion": lambda t, x, u: u}, "diffusion is negative"),
        ({"final": gaussian(1, 0.001)}, "narrower than the grid"),
        ({"diffusion": 1e5}, "time steps needs .* GiB"),
    ],
)
def test_bad_input_is_named(change, message):
    given = {"space": LINE, "initial": LEFT, "final": RIGHT, "horizon": 1, "controls": [(-9, 9)]} | AFFINE
    with pytest.raises(wa.InputError, match=message):
        wa.steer(**given | change)
