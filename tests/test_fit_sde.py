from pathlib import Path

import numpy as np
import pytest
from launching import ROOT, python

import wadmm as wa
from wadmm.learn import fit_sde, read_trajectories, sde
from wadmm.spec.problem import read_problem


def runs(count=100, samples=300, unit=1.0):
    """dx = (2u − x)dt + √(2D) dw, with D = 0.1·exp(u), at uneven times."""
    rng = np.random.default_rng(0)
    times, u = (
        np.cumsum(rng.uniform(0.01, 0.03, samples)),
        rng.uniform(-1, 1, (count, samples // 20)).repeat(20, 1),
    )
    x = [rng.normal(0, 1, count)]
    for k, step in enumerate(np.diff(times)):
        x.append(
            x[-1]
            + (2 * u[:, k] - x[-1]) * step
            + np.sqrt(0.2 * np.exp(u[:, k]) * step) * rng.normal(size=count)
        )
    return times, unit * np.transpose(x), u


def write(name, rows, header="run,t,x,u", separator=","):
    Path(name).write_text(
        "\n".join([header, *(",".join(map(str, row)) for row in rows)]).replace(",", separator)
    )
    return name


def long_rows(times, x, u):
    return [(f"r{k:03}", *row) for k in range(len(x)) for row in zip(times, x[k], u[k], strict=True)]


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_drift_and_diffusion_are_recovered_in_any_units(unit):
    model, (x, u) = fit_sde(*runs(unit=unit), steps=500), np.mgrid[-1:1:5j, -0.8:0.8:5j]
    assert np.abs(model.drift(3, unit * x, u)[0] / unit - (2 * u - x)).mean() < 0.1
    assert model.diffusion(3, unit * x, u)[0] / unit**2 == pytest.approx(0.1 * np.exp(u), rel=0.15)
    assert model.controls == pytest.approx(np.array([[-1, 1]]), abs=0.01)
    assert model.validation_loss < -0.1
    model.save("model.h5")
    assert np.array_equal(wa.load("model.h5").drift(3, x, u), model.drift(3, x, u))
    model.plot("model.png")


def test_noise_is_not_learnt_as_drift():
    walks = np.random.default_rng(0).normal(0, 0.1, (10, 40)).cumsum(1)
    assert (
        fit_sde(np.arange(40), walks, steps=1000).drift(np.arange(40), walks).std() < 0.02
    )  # of moves of 0.1


def test_gradient_matches_differences():
    rng = np.random.default_rng(0)
    layers, cases = (
        [rng.normal(0, 0.4, shape) for shape in ((4, 5), (6, 5), (9, 4))],
        rng.normal(size=(30, 7)),
    )
    change = [rng.normal(size=layer.shape) for layer in layers]
    low, high = (
        sde._loss([a + k * b for a, b in zip(layers, change, strict=True)], cases)[0] for k in (-1e-6, 1e-6)
    )
    assert sum(map(np.vdot, sde._loss(layers, cases, True)[1], change)) == pytest.approx(
        (high - low) / 2e-6, rel=1e-6
    )


def test_bad_trajectories_are_named():
    times, x, u = runs(5, 40)
    for arguments, message in [
        ((times, [*x[:4], x[4, :30]], u), "states is ragged: trajectory 4 has 30 samples"),
        ((times, np.where(np.arange(40) == 7, np.nan, x), u), r"states is NaN or infinite.*\(0, 7\)"),
        ((times, x, u * np.inf), "controls is NaN or infinite"),
        ((times[::-1], x, u), "times does not rise"),
        ((times[:9], x, u), "times must have shape"),
        ((times, x, u[:3]), "controls must have shape"),
        ((times, 0 * x, u), "no noise"),
        ((times[:4], x[:, :4]), "50 steps or more"),
    ]:
        with pytest.raises(wa.InputError, match=message):
            fit_sde(*arguments)


def test_tables_are_read_however_they_are_saved():
    times, x, u = runs(3, 20)
    rows = long_rows(times, x, u)
    shuffled = [rows[k] for k in np.random.default_rng(0).permutation(60)]
    for files, run in [
        (write("a.csv", rows), "run"),
        (write("b.csv", shuffled, "Anneals\n\nRun,T,X,U", ";"), "run"),
        ([write(f"{k}.csv", rows[20 * k : 20 * k + 20]) for k in range(3)], None),
    ]:
        found = read_trajectories(files, ["x"], ["u"], run=run)
        assert np.array_equal(found.states[..., 0], x)
        assert np.array_equal(found.controls[..., 0], u)
        assert (found.times == times).all()
    for table, run, message in [
        (rows[:-1], "run", "ragged: c.csv, run r002 has 19 samples"),
        ([*rows[:-1], ("r002", 9, "nan", 0)], "run", "run r002: x is NaN or infinite at t = 9"),
        (rows, None, "twice: give run"),
        (rows, "batch", "no column 'batch'"),
    ]:
        with pytest.raises(wa.InputError, match=message):
            read_trajectories(write("c.csv", table), ["x"], ["u"], run=run)


def test_a_problem_file_learns_and_steers():
    write("runs.csv", long_rows(*runs(60, 200)))
    Path("learnt.toml").write_text("""
        space = { bounds = [[-2, 2]], shape = [60] }
        [steer]
        initial = "exp(-(x + 0.3)**2 / 0.18)"
        final = "exp(-(x - 0.5)**2 / 0.18)"
        horizon = 2
        trajectories = "runs.csv"
        states = ["x"]
        inputs = ["u"]
        run = "run"
    """)
    learnt = read_problem("learnt.toml").run()
    model = {"drift": lambda t, x, u: 2 * u - x, "diffusion": lambda t, x, u: 0.1 * np.exp(u)}
    true = wa.steer(learnt.space, learnt.mass(0), learnt.mass(2), 2, **model, controls=(-1, 1))
    assert learnt.cost == pytest.approx(true.cost, rel=0.25)


def test_the_steinhardt_recipe():
    """In a perfect BCC crystal, the Voronoi neighbours are the eight corners and the six next cubes."""
    from scipy.special import eval_legendre

    done = python(ROOT / "examples" / "steinhardt.py")
    assert (done.returncode, done.stderr) == (0, "")
    bonds = np.vstack([(np.indices((2, 2, 2)).reshape(3, 8).T * 2 - 1) / 3**0.5, np.eye(3), -np.eye(3)])
    perfect = [np.sqrt(eval_legendre(degree, bonds @ bonds.T).mean()) for degree in (10, 12)]
    states = read_trajectories("runs.csv", ["c10", "c12"], run="run").states
    assert states[0, 0] == pytest.approx(perfect, abs=0.02)
    assert states[-1, -1, 1] < states[0, -1, 1]
