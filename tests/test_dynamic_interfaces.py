"""Bridges, steering and propagation, through files, checkpoints, pools and the service."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gaussians import gaussian
from launching import ROOT, serving
from oracles import l1
from PIL import Image

import wadmm as wa
from wadmm.cli import main
from wadmm.spec.problem import read_problem

EXAMPLES, STORED = ROOT / "examples" / "problems", ROOT / "tests" / "stored"
LINE, ENDS = wa.Grid((-3, 3), 50), (gaussian(-1, 0.5), gaussian(1, 0.4), 1)
SOLVERS = {
    "bridge": partial(
        wa.bridge,
        LINE,
        *ENDS,
        noise=0.5,
        drift=lambda t, x: np.sin(x + t),
        cap=lambda x: 0.55 + x**2,
        tol=1e-9,
    ),
    "torus": partial(wa.bridge, wa.Torus(1), wa.VonMises(0, 1), wa.VonMises(2, 3), 1, noise=1, tol=1e-4),
    "steer": partial(
        wa.steer, LINE, *ENDS, drift=lambda t, x, u: u + np.sin(u), diffusion=0.5, controls=(-8, 8), tol=2e-3
    ),
    "propagate": partial(wa.propagate, LINE, ENDS[0], [0.1, 1], drift=lambda t, x: t - x, diffusion=0.3),
}
AGREEMENT = {"bridge": 1e-6, "torus": 5e-3, "steer": 5e-3, "propagate": 1e-12}


def middle(result):
    return result.mass(result.horizon / 2) if isinstance(result, wa.Bridge) else result.mass[-1]


@pytest.mark.parametrize("name", SOLVERS)
def test_a_stopped_run_resumes_on_other_ranks(name, pool):
    solver, seen = SOLVERS[name], []
    assert not solver(checkpoint="state.h5", callback=lambda state: state.iteration == 2).converged
    resumed = solver(
        checkpoint="state.h5",
        ranks=pool,
        callback=lambda state: seen.append((state.iteration, len(state.copies))),
    )
    assert seen[0][0] == 3
    assert seen[0][1] >= 1 + (name != "propagate")
    assert l1(middle(resumed), middle(solver())) < AGREEMENT[name]
    assert not Path("state.h5").exists()


@pytest.mark.parametrize("name", ["bridge", "torus", "steer"])
def test_a_loaded_bridge_still_simulates_and_draws(name):
    (bridge := SOLVERS[name]()).save("bridge.h5")
    loaded = wa.load("bridge.h5")
    assert repr(loaded) == repr(bridge)
    assert np.array_equal(loaded.simulate(50, 1).states, bridge.simulate(50, 1).states)
    assert main(["plot", "bridge.h5", "-o", "bridge.png"]) == 0


@pytest.mark.parametrize(("name", "mean"), [("bridge", 1), ("torus", 2), ("steer", 1)])
def test_bridges_of_format_1_still_reach_their_targets(name, mean):
    ends = wa.load(STORED / f"{name}-1.h5").simulate(3000, 0).states[-1]
    assert np.angle(np.exp(1j * ends).mean()) == pytest.approx(mean, abs=0.05)


def test_a_fitted_equation_of_format_1_still_answers():
    assert wa.load(STORED / "sde-1.h5").drift(1, [0, 1], 0.5)[0] == pytest.approx([1, 0], abs=0.2)


def test_problem_files_mean_what_the_calls_do():
    detour, splitting, pendulum = (
        read_problem(EXAMPLES / f"{name}.toml").run() for name in ("detour", "splitting", "pendulum")
    )
    x, y = detour.space.coords
    wall = np.where((abs(x) < 0.1) & (abs(y - 0.2) < 0.8), np.inf, 0)
    ends = gaussian([-1.5, 0], 0.3), gaussian([1.5, 0], 0.3)
    assert detour.cost == pytest.approx(wa.bridge(detour.space, *ends, 1, noise=0.2, state_cost=wall).cost)
    model = {"drift": lambda t, x, u: 2 * np.tanh(u) - x / 2, "diffusion": lambda t, x, u: 0.05 + 0.01 * u**2}
    steered = wa.steer(splitting.space, gaussian(0, 0.3), splitting.mass(2), 2, **model, controls=(-2, 2))
    assert splitting.cost == pytest.approx(steered.cost, rel=0.02)
    swung = wa.propagate(
        pendulum.space,
        pendulum.mass[0],
        8,
        drift=lambda t, x, y: (y, -np.sin(x) - 0.3 * y),
        diffusion=[0, 0.05],
    )
    assert l1(pendulum.mass[-1], swung.mass[0]) < 2e-3


def test_a_torus_in_a_problem_file():
    ends = 'initial = "exp(cos(x))", final = "exp(3*cos(x - 2))"'
    Path("a.toml").write_text(f"space.angles = 1\nbridge = {{ {ends}, horizon = 1, noise = 1 }}")
    assert read_problem("a.toml").run().cost == pytest.approx(SOLVERS["torus"]().cost, rel=0.02)


@pytest.mark.parametrize("name", ["detour", "splitting", "pendulum"])
def test_dry_runs(name, capsys):
    assert main(["run", str(EXAMPLES / f"{name}.toml"), "--dry-run", "--ranks", "2", "--json"]) == 0
    assert [len(row["summands"]) for row in json.loads(capsys.readouterr().out)["ranks"]] == [1, 1]


def test_a_film():
    assert main(["run", str(EXAMPLES / "splitting.toml"), "-o", "a.gif"]) == 0
    with Image.open("a.gif") as film:
        assert film.n_frames > 30


def test_the_service_runs_them(tmp_path):
    with serving(tmp_path / "service"), wa.Client(tmp_path / "service") as client:
        for name in ("detour", "splitting", "pendulum"):
            served = client.result(client.submit(EXAMPLES / f"{name}.toml"))
            assert l1(middle(served), middle(read_problem(EXAMPLES / f"{name}.toml").run())) < 1e-3
