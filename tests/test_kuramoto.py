import json

import numpy as np
import pytest
from oracles import l1

import wadmm as wa
from wadmm.cases import oscillators
from wadmm.cases.oscillators import SHARP, START, network, paired, steer_angles
from wadmm.cli import main


@pytest.fixture(scope="module")
def two():
    return steer_angles(wa.Torus(2), network(), SHARP), steer_angles(network().grid(64), network(), SHARP)


@pytest.mark.parametrize(
    ("name", "cost"), [("kuramoto", 0.17838), ("kuramoto-sharp", 3.0194), ("kuramoto-inertial", 10.14)]
)
def test_costs_and_closed_loops(name, cost, capsys):
    assert main(["example", name, "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["cost"] == pytest.approx(cost, rel=0.01)
    assert summary["closed_loop_cost"] == pytest.approx(cost, rel=0.02)
    assert summary["closed_loop_tv"] < 1.5 * summary["sampling_floor"]


def test_four_oscillators(tmp_path):
    report = oscillators.four(None)
    assert report.summary["closed_loop_tv"] < 0.025
    report.draw(tmp_path / "four.png")
    assert (tmp_path / "four.png").stat().st_size > 10_000


def test_mesh_free_agrees_with_the_grid(two):
    free, gridded = two
    assert free.cost == pytest.approx(gridded.cost, rel=0.01)
    points = gridded.sample(0.5, 500, 0)
    assert np.abs(free.control(0.5, *points.T) - gridded.control(0.5, *points.T)).mean() < 0.05
    assert l1(free.mass(0.5), gridded.mass(0.5).reshape(32, 2, 32, 2).sum((1, 3))) < 0.16


def test_feynman_kac_gives_the_grids_backward_factor(two):
    free, gridded = two
    estimate = free.feynman_kac(gridded.space.points[::199], paths=400, seed=0)
    assert np.std(estimate.value - gridded.log_factors(0)[1].ravel()[::199]) < 0.03
    assert estimate.error.max() < 0.05


def test_an_independent_euler_loop_reaches_the_target(two):
    model, rng = network(), np.random.default_rng(0)
    x = two[1].sample(0, 20_000, rng).T
    for t in np.arange(400) / 400:
        push = two[1].control(t + 1 / 800, *x) / 400 + rng.normal(0, np.sqrt(2 / 400), x.shape)
        x = x + np.array(model.drift(t, *x)) / 400 + model.gain @ push
    reached, floor = oscillators.variation(x.T % (2 * np.pi), SHARP, 2)
    assert reached < 1.5 * floor


def test_order_parameter(two):
    model = network()
    assert model.order_parameter([[1, 1], [0, np.pi], [0, np.pi / 2]]) == pytest.approx([1, 0, 0.5**0.5])
    density, edges = model.order_density(two[1], 1, bins=200)
    a, b = two[1].space.coords
    assert density @ (edges[1:] - 1 / 400) / 200 == pytest.approx(
        np.sum(two[1].mass(1) * abs(np.cos((a - b) / 2))), abs=3e-3
    )


def test_samples_serve_as_ends():
    rng = np.random.default_rng(0)
    ends = (wa.Samples(rng.vonmises(mean, 2, (20_000, 3))) for mean in (0, 2))
    bridge = wa.bridge(wa.Torus(3, order=3), *ends, 1, noise=0.5)
    line = wa.bridge(wa.Grid((0, 2 * np.pi), 64, True), wa.VonMises(0, 2), wa.VonMises(2, 2), 1, noise=0.5)
    assert bridge.cost == pytest.approx(3 * line.cost, rel=0.05)


def test_failures_are_reported():
    with pytest.raises(wa.NotConverged, match="blew up") as caught:
        steer_angles(wa.Torus(6), network(6, 0.7), SHARP)
    assert not caught.value.solution.converged
    with pytest.raises(wa.NotConverged, match="mesh-free solver"):
        steer_angles(wa.Torus(2, order=2), network(), (0, 60, 0))
    with pytest.raises(wa.InputError, match="over the limit"):
        wa.Torus(16, order=12)
    with pytest.raises(wa.InputError, match="at most two angles"):
        wa.bridge(wa.Torus(4), *[paired(START, 4)] * 2, 1, noise=1, drift=lambda t, *x: [np.sin(sum(x))] * 4)
