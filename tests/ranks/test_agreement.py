"""These run on every rank of an mpiexec launch."""

from functools import partial

import numpy as np
import pytest
from mpi4py import MPI
from oracles import blurred_counts, gibbs, l1, random_local_problem, well

import wadmm as wa
from wadmm.cases import annulus, chiplet
from wadmm.cases.fokker_planck import GRID
from wadmm.cases.shapes import SHAPES

pytestmark = pytest.mark.mpi
WORLD = MPI.COMM_WORLD
GIBBS = [wa.Potential(well), wa.Entropy(1)]


def assert_as_alone(solver, tolerance):
    shared = solver()
    assert shared.settings["ranks"] == WORLD.size
    assert l1(shared.mass, solver(comm=MPI.COMM_SELF).mass) < tolerance
    assert all(np.array_equal(mass, shared.mass) for mass in WORLD.allgather(shared.mass))
    return shared


@pytest.mark.parametrize("inner", ["newton", "scaling"])
def test_gibbs(inner):
    solution = assert_as_alone(partial(wa.solve, GIBBS, GRID, inner=inner), 1e-5)
    assert l1(solution.mass, gibbs(well(*GRID.coords))) < 1e-5
    assert [summand[0]["kind"] for summand in solution.problem] == ["Potential", "Entropy"]


def test_annulus():
    *_, split = annulus.GROUPINGS.values()
    assert_as_alone(partial(wa.solve, split, annulus.GRID), 3e-5)


def test_printed_scheme():
    assert_as_alone(partial(wa.solve, GIBBS, GRID, scheme="printed", tol=0, max_iter=20), 1e-10)


@pytest.mark.parametrize("seed", [1, 5, 8, 194, 725])
def test_random_problems(seed):
    summands, grid, exact, _ = random_local_problem(seed)
    assert l1(wa.solve(summands, grid).mass, exact) < 2e-4


def test_observations_spread_over_ranks():
    grid = wa.Grid((-2, 2), 60)
    matrix, counts = blurred_counts(grid)
    shards = [wa.Likelihood(matrix[rows], counts[rows]) for rows in np.split(np.arange(60), 3)]
    summands = [shards[0] + wa.Entropy(3), *shards[1:], wa.Congestion(1.0)]
    assert_as_alone(partial(wa.solve, summands, grid, tol=1e-7), 1e-4)


@pytest.mark.parametrize("inner", ["scaling", "newton"])
@pytest.mark.parametrize("debias", ["none", "local"])
def test_barycenter(inner, debias):
    grid = wa.Grid([(0, 1), (0, 1)], (33, 28))
    options = {"inner": inner, "debias": debias, "tol": 1e-6}
    assert_as_alone(partial(wa.barycenter, SHAPES.values(), (1, 2, 3), grid, **options), 1e-5)


@pytest.mark.parametrize("inner", ["scaling", "newton"])
def test_penalised_barycenter(inner):
    heart, donut, _ = SHAPES.values()
    summands = [
        wa.Transport(heart) + wa.Entropy(0.01),
        wa.Transport(donut, 2, 0.01, "none"),
        wa.Congestion(1.5),
    ]
    assert_as_alone(partial(wa.solve, summands, wa.Grid([(0, 1), (0, 1)], 16), inner=inner), 1e-4)


@pytest.mark.parametrize("inner", ["scaling", "newton"])
def test_flow(inner):
    arguments = chiplet.chiplets(), chiplet.GRID, chiplet.start, [0.3]
    assert_as_alone(partial(wa.flow, *arguments, inner=inner), 3e-4)


def test_flow_past_an_obstacle_into_a_shared_file(tmp_path):
    grid, output = wa.Grid([(0, 1), (0, 1)], 12), WORLD.bcast(tmp_path / "path.h5")
    slope = wa.Potential(lambda x, y: np.where(np.hypot(x - 0.5, y - 0.5) < 0.15, np.inf, x))
    arguments = (
        [slope + wa.Entropy(0.2), wa.Congestion(1.5), wa.Transport(np.ones((12, 12)))],
        grid,
        1.0,
        [0, 0.1],
    )
    assert l1(wa.flow(*arguments, output=output).mass, wa.flow(*arguments, comm=MPI.COMM_SELF).mass) < 1e-3


def test_each_input_is_read_once_by_its_own_rank():
    seen = []
    solution = wa.barycenter(
        [wa.Lazy(lambda k: seen.append(k) or np.eye(21)[5 + 2 * k], k) for k in range(6)]
    )
    assert solution.mean == pytest.approx(10)
    assert sorted(k for own in WORLD.allgather(seen) for k in own) == list(range(6))
    assert 0 < len(seen) <= -(-6 // WORLD.size)
    with pytest.raises(wa.InputError, match=r"no file absent\.png"):
        wa.barycenter([np.ones(3), "absent.png"])


def test_each_summand_is_tabulated_on_one_rank():
    seen = []
    wa.solve([wa.Potential(lambda x, y, k=k: seen.append(k) or x) + wa.Entropy(1) for k in range(4)], GRID)
    everywhere = WORLD.allgather(seen)
    assert sorted(k for own in everywhere for k in own) == [0, 1, 2, 3]
    assert max(map(len, everywhere)) == -(-4 // WORLD.size)
    assert bool(everywhere[0]) == (WORLD.size <= 4)


def test_callback_runs_on_the_root_and_stops_all():
    copies = []
    solution = wa.solve(
        GIBBS, GRID, callback=lambda state: copies.append(state.copies) or state.iteration == 3
    )
    assert solution.iterations == 3
    assert [len(each) for each in copies] == ([2, 2, 2] if wa.is_root() else [])


def test_expected_errors_are_raised_on_every_rank():
    class FailsLate(wa.Summand):
        calls = 0

        def value(self, mass, space):
            return 0.0

        def first_variation(self, mass, space):
            self.calls += 1
            return np.nan if self.calls > 8 else 0.0

    with pytest.raises(wa.InputError, match="V is NaN"):
        wa.solve([wa.Entropy(1), wa.Potential(np.nan)], GRID)
    with pytest.raises(wa.InputError, match="cap is infeasible"):
        wa.solve([*GIBBS, wa.Congestion(0.01)], GRID)
    with pytest.raises(wa.InputError, match="FailsLate"):
        wa.solve([*GIBBS, FailsLate()], GRID)
    with pytest.raises(wa.NotConverged) as caught:
        wa.solve(GIBBS, GRID, max_iter=2)
    assert caught.value.solution.iterations == 2


def test_only_the_root_saves(tmp_path):
    path = tmp_path / f"rank-{WORLD.rank}.h5"
    wa.solve(GIBBS, GRID).save(path)
    assert path.exists() == wa.is_root() == (WORLD.rank == 0)


def test_groups_of_ranks_solve_different_problems():
    half, weight = WORLD.Split(WORLD.rank % 2), 1 + WORLD.rank % 2
    solution = wa.solve([wa.Potential(well), wa.Entropy(weight)], GRID, comm=half)
    half.Free()
    assert l1(solution.mass, gibbs(well(*GRID.coords), weight)) < 1e-5
