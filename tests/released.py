"""A problem for every solver, and the questions that its result must answer alike in every release.

``python tests/released.py FOLDER`` stores them with the installed wadmm: each result, a checkpoint from
part of the way, the answers, and a service's queue. `test_released.py` reads every such folder.
"""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import wadmm as wa
from wadmm.learn import MeanFieldClassifier, MeanFieldRegressor, fit_sde

LINE, PLANE = wa.Grid((-3, 3), 60), wa.Grid([(-2, 2), (-2, 2)], (14, 12))
(X,) = LINE.coords
SPIRAL = (
    np.sqrt(np.arange(1, 41) / 40)[:, None] * np.c_[np.cos(2.4 * np.arange(40)), np.sin(2.4 * np.arange(40))]
)
BLUR = 1 / (1 + 4 * (X[::3, None] - X) ** 2) ** 2
COUNTS = np.arange(20.0) * (19 - np.arange(20))


def bump(centre, width):
    return lambda *x: np.exp(
        -sum((each - at) ** 2 for each, at in zip(x, centre, strict=True)) / width**2 / 2
    )


class Variance(wa.Summand):
    def value(self, mass, space):
        return mass @ X**2 - (mass @ X) ** 2

    def first_variation(self, mass, space):
        return X**2 - 2 * X * (mass @ X)


def train(estimator, targets, ranks=None, **options):
    return estimator(8, n_steps=40, random_state=0, ranks=ranks).fit(SPIRAL, targets, **options).network_


def learn_an_equation():
    rng = np.random.default_rng(0)
    controls, states = rng.uniform(-1, 1, (12, 40)), np.zeros((12, 40))
    for k in range(39):
        states[:, k + 1] = 0.9 * states[:, k] + 0.1 * controls[:, k] + 0.1 * rng.standard_normal(12)
    return fit_sde(np.arange(40) / 10, states, controls, steps=50)


class Case(NamedTuple):
    solve: object
    halt: int | None
    """The iteration at which the checkpoint is taken."""
    agreement: float
    """Between the stored answers, and those of a run that resumes from the checkpoint."""


WELL = wa.Potential(lambda x: x**4 / 4 - x**2 / 2 + x / 5)
ENDS = bump([-1], 0.5), bump([1], 0.4), 1
FLOW = partial(wa.flow, [WELL, wa.Entropy(0.5)], LINE, ENDS[0], [0, 0.1, 0.5, 1], tol=1e-5)
CASES = {
    "solve": Case(
        partial(
            wa.solve,
            [WELL + wa.PowerLaw(0.2, 2), wa.Interaction(lambda x: x**2 / 4), wa.Entropy(0.3), Variance()],
            LINE,
            tol=1e-10,
        ),
        6,
        1e-8,
    ),
    "solve-likelihood": Case(
        partial(
            wa.solve,
            [*map(wa.Likelihood, np.split(BLUR, 2), np.split(COUNTS, 2)), wa.Entropy(40), wa.Congestion(0.5)],
            LINE,
            tol=1e-10,
        ),
        4,
        1e-7,
    ),
    "solve-cloud": Case(
        partial(
            wa.solve, [wa.Potential(lambda x, y: x + y**2), wa.Entropy(0.5)], wa.Cloud(SPIRAL), tol=1e-10
        ),
        3,
        1e-8,
    ),
    "barycenter": Case(
        partial(wa.barycenter, [bump([-1, 0], 0.4), bump([0.8, 0.5], 0.6)], [1, 2], PLANE, tol=1e-10), 3, 1e-7
    ),
    "barycenter-cost": Case(
        partial(wa.barycenter, BLUR[[4, 15]], space=wa.Cost((X[:, None] - X) ** 2), epsilon=0.05, tol=1e-10),
        3,
        1e-7,
    ),
    "flow": Case(FLOW, 12, 2e-5),
    "flow-streamed": Case(partial(FLOW, output="streamed.h5"), 12, 2e-5),
    "flow-varying": Case(
        partial(
            wa.flow,
            [wa.Potential.varying(lambda t, _, x: (x - np.sin(3 * t)) ** 2), wa.Entropy(0.4)],
            LINE,
            ENDS[0],
            [0.2, 1],
            tol=1e-5,
        ),
        25,
        2e-5,
    ),
    "propagate": Case(
        partial(wa.propagate, LINE, ENDS[0], [0, 0.2, 1], drift=lambda t, x: t - x, diffusion=0.3, tol=1e-5),
        30,
        1e-8,
    ),
    "bridge-classical": Case(partial(wa.bridge, LINE, *ENDS, noise=0.1, tol=1e-10), 2, 1e-6),
    "bridge-drift": Case(
        partial(
            wa.bridge, LINE, *ENDS, noise=0.5, drift=lambda t, x: np.sin(x + t), cap=0.55 + X**2, tol=1e-10
        ),
        2,
        1e-6,
    ),
    "bridge-obstacle": Case(
        partial(
            wa.bridge,
            wa.Grid(PLANE.bounds, 20),
            bump([-1.2, 0], 0.3),
            bump([1.2, 0], 0.3),
            1,
            noise=0.5,
            state_cost=lambda x, y: np.where(np.hypot(x, y) < 0.3, np.inf, 0),
            tol=1e-10,
        ),
        1,
        1e-6,
    ),
    "bridge-torus": Case(
        partial(wa.bridge, wa.Torus(1), wa.VonMises(0, 1), wa.VonMises(2, 3), 1, noise=1, tol=1e-5), 2, 1e-3
    ),
    "steer": Case(
        partial(
            wa.steer,
            wa.Grid((-3, 3), 40),
            *ENDS,
            drift=lambda t, x, u: u + np.sin(u),
            diffusion=0.5,
            controls=(-8, 8),
            tol=2e-3,
        ),
        3,
        1e-3,
    ),
    "classifier": Case(
        partial(train, MeanFieldClassifier, np.where(SPIRAL[:, 0] > 0, "east", "west")), 20, 1e-4
    ),
    "regressor": Case(partial(train, MeanFieldRegressor, SPIRAL[:, 0] * SPIRAL[:, 1]), 20, 1e-4),
    "fit_sde": Case(learn_an_equation, None, 0),
}


def answers(result):
    """What a user would ask of this result. Nothing here is drawn at random."""
    if isinstance(result, wa.Network):
        return {"outputs": result.outputs(SPIRAL[::4] / 2), "mass": result.mass, "risks": result.risks}
    if isinstance(result, wa.Solution):
        moments = {} if isinstance(result.space, wa.Cost) else {"mean": result.mean, "cov": result.covariance}
        return {"mass": result.mass, "density": result.density, "objective": result.objective} | moments
    if isinstance(result, wa.Trajectory):
        return {"times": result.times, "mass": result.mass, "energy": result.energy, "mean": result.mean}
    if not isinstance(result, wa.Bridge):
        where = 1.0, np.linspace(-0.3, 0.3, 5), 0.5
        return {"drift": result.drift(*where), "diffusion": result.diffusion(*where)}
    points = np.linspace(-0.6, 0.6, 5)[:, None] + np.arange(len(result.grid.shape))
    found = {"cost": result.cost, "control": [result.control(t, *points.T) for t in (0.3, 0.6)]}
    if hasattr(result, "log_factor"):
        return found | {"log factor": np.diff(result.log_factor(0.5, points))}
    masses = [result.mass(t) for t in (0, 0.3, 0.6, 1)]
    value = np.where(masses[1] > 1e-4, result.value(0.3), 0)
    return found | {"mass": masses, "value": (masses[1] > 1e-4) * (value - np.vdot(value, masses[1]))}


def write_problem_files(folder):
    """Problem files with every kind of input that the service takes."""
    import nibabel

    folder.mkdir()
    place = np.array([[-2, 0, 0, 40], [0, 1, 0, -10], [0, 0, 1.5, 5], [0, 0, 0, 1]])
    for name, centre in (("a", [2, 2, 3]), ("b", [4, 3, 2])):
        volume = bump(centre, 1)(*np.indices((7, 6, 6))).astype(np.float32)
        nibabel.Nifti1Image(volume, place).to_filename(folder / f"{name}.nii.gz")
        np.savetxt(folder / f"{name}.csv", BLUR[3 * centre[0]], delimiter=",", header="weight")
    rows = "".join(f"r{k};{x:.2f};{y:.2f};{'east' if x > 0 else 'west'}\n" for k, (x, y) in enumerate(SPIRAL))
    (folder / "rows.csv").write_text(f"Survey\n\nid;x;y;side\n{rows}".replace(".", ","))
    problems = {
        "volumes": 'solver.tol = 1e-10\nbarycenter.inputs = ["*.nii.gz"]',
        "histograms": 'solver.tol = 1e-10\nbarycenter = { inputs = ["a.csv", "b.csv"], spacing = 0.1 }',
        "rows": '[learn]\ntrain = "rows.csv"\npredict = "rows.csv"\ntarget = "side"\nignore = ["id"]\n'
        "n_neurons = 8\nn_steps = 40\nrandom_state = 0",
    }
    for name, text in problems.items():
        (folder / f"{name}.toml").write_text(text + "\n")
    return sorted(folder.glob("*.toml"))


def job_answers(result):
    return {"predictions": result.predictions} if isinstance(result, wa.Network) else {"mass": result.mass}


def store(folder):
    from contextlib import chdir, closing

    from wadmm.service.store import Store
    from wadmm.service.uploads import packed
    from wadmm.spec.problem import read_problem

    found = {}
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            (result := case.solve()).save("result.h5")
            found |= {f"{name}/{question}": np.array(answer) for question, answer in answers(result).items()}
            if case.halt:
                case.solve(checkpoint="checkpoint.h5", callback=lambda s, case=case: s.iteration == case.halt)
            shutil.copytree(".", folder / name)
    (folder / "service").mkdir()
    with closing(Store(folder / "service")) as jobs:
        for path in write_problem_files(folder / "problems"):
            problem = read_problem(path)
            jobs.add(path.name, *packed(problem))
            found |= {f"{path.name}/{key}": answer for key, answer in job_answers(problem.run()).items()}
    np.savez_compressed(folder / "answers.npz", **found)


if __name__ == "__main__":
    store(Path(sys.argv[1]).absolute())
