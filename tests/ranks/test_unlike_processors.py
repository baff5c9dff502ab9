"""Every solver, with one rank that rounds differently. A rank that decided alone would hang the others."""

import numpy as np
import pytest
from mpi4py import MPI
from oracles import blurred_counts, l1
from released import CASES, answers
from rounding import rounding_upwards

import wadmm as wa

pytestmark = pytest.mark.mpi
WORLD = MPI.COMM_WORLD
SHARED = [name for name, case in CASES.items() if case.halt and "streamed" not in name]


@pytest.mark.parametrize("name", SHARED)
def test_a_solver_gives_its_usual_answer(name):
    case = CASES[name]
    usual = answers(case.solve())
    with rounding_upwards(WORLD.rank == 1):
        result = case.solve()
    assert result.converged
    for question, answer in answers(result).items():
        allowed = max(10 * case.agreement, 1e-6) * np.abs(usual[question]).max()
        assert np.abs(np.subtract(answer, usual[question])).max() <= allowed, question


@pytest.mark.parametrize("odd", [0, 1])
def test_newton_steps_at_the_level_of_rounding_error(odd):
    grid = wa.Grid((-2, 2), 60)
    matrix, counts = blurred_counts(grid)
    summands = [*map(wa.Likelihood, np.split(matrix, 3), np.split(counts, 3)), wa.Entropy(50)]
    with rounding_upwards(WORLD.rank == odd):
        solution = wa.solve(summands, grid, tol=0, max_iter=150)
    assert l1(solution.mass, wa.solve(summands, grid, tol=1e-10, comm=MPI.COMM_SELF).mass) < 1e-8


def test_a_flow_at_rest():
    grid, well = wa.Grid((-3, 3), 40), wa.Potential(lambda x: x**2)
    with rounding_upwards(WORLD.rank == 1):
        path = wa.flow([well, wa.Entropy(1)], grid, lambda x: np.exp(-(x**2)), np.arange(1, 30))
    assert l1(path.mass[-1], path.mass[0]) < 1e-3
