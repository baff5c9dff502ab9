import shutil
import signal
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
from launching import family, python, rank_processes, script, started, survivors, until
from oracles import blurred_counts, gibbs, l1

import wadmm as wa
from wadmm.cases import annulus
from wadmm.cases.shapes import SHAPES

LINE, SQUARE = wa.Grid((-2, 2), 60), wa.Grid([(0, 1), (0, 1)], 30)
MATRIX, COUNTS = blurred_counts(LINE)
GIBBS = [wa.Potential(lambda x: x**2), wa.Entropy(1)]
FLOW = partial(wa.flow, GIBBS, LINE, lambda x: np.exp(-9 * (x - 1) ** 2), np.linspace(0, 1, 6), tol=1e-4)
SOLVERS = {
    "annulus": partial(wa.solve, list(annulus.GROUPINGS.values())[-1], annulus.GRID),
    "printed": partial(wa.solve, GIBBS, LINE, scheme="printed", tol=1e-3),
    "semicircle": partial(wa.solve, [wa.Interaction(lambda x: -np.log(abs(x))), GIBBS[0]], LINE, tol=1e-9),
    "shards": partial(
        wa.solve,
        [*map(wa.Likelihood, np.split(MATRIX, 2), np.split(COUNTS, 2)), wa.Entropy(50)],
        LINE,
        tol=1e-7,
    ),
    "barycenter": partial(wa.barycenter, list(SHAPES.values()), space=SQUARE, tol=1e-7),
    "capped": partial(wa.solve, [*map(wa.Transport, SHAPES.values()), wa.Congestion(2)], SQUARE),
    "flow": FLOW,
}
ENDLESS = """
    import signal
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if {patient}:
        wa.runtime.checkpoints._LEAST_INTERVAL = 1e9
    def pace(state):
        state.iteration == 3 and print("on")
        time.sleep(0.005)
    wa.solve(gibbs, grid, tol=0, max_iter=10**8, checkpoint="state.h5", callback=pace, ranks={ranks})
"""


def saved_iterations():
    with h5py.File("state.h5", locking=False) as file:
        return len(file["state/history"])


def resumes_rightly():
    grid, saved, seen = wa.Grid((-2, 2), 30), saved_iterations(), []
    solution = wa.solve(GIBBS, grid, checkpoint="state.h5", callback=lambda s: seen.append(s.iteration))
    return seen[0] == saved + 1 and l1(solution.mass, gibbs(grid.coords[0] ** 2)) < 1e-4


@pytest.mark.parametrize("first_on_pool", [False, True])
@pytest.mark.parametrize("name", SOLVERS)
def test_a_run_resumes_on_another_number_of_ranks(name, first_on_pool, pool):
    solver, seen = SOLVERS[name], []
    whole = solver()
    halt = getattr(whole, "steps", whole.iterations) * 9 // 10
    first, second = (pool, None) if first_on_pool else (None, pool)
    assert not solver(checkpoint="state.h5", ranks=first, callback=lambda s: s.iteration == halt).converged
    resumed = solver(checkpoint="state.h5", ranks=second, callback=lambda s: seen.append(s.iteration))
    assert seen[0] == halt + 1
    assert len(seen) < 2 * halt
    assert l1(resumed.mass, whole.mass) < 1e-4
    assert not Path("state.h5").exists()


def test_a_streamed_flow_resumes_its_file():
    def crash(state):
        if state.time > 0.7:
            raise KeyError

    FLOW(checkpoint="state.h5", output="path.h5", callback=lambda state: state.time > 0.3)
    with pytest.raises(KeyError):
        FLOW(checkpoint="state.h5", output="path.h5", callback=crash)
    times = []
    resumed = FLOW(checkpoint="state.h5", output="path.h5", callback=lambda state: times.append(state.time))
    assert times[0] > 0.3
    assert l1(resumed.mass, FLOW().mass) < 1e-4
    assert [path.name for path in Path().iterdir()] == ["path.h5"]


def test_a_missed_tolerance_keeps_the_checkpoint_for_more_iterations():
    with pytest.raises(wa.NotConverged):
        wa.solve(GIBBS, wa.Grid((-2, 2), 30), checkpoint="state.h5", max_iter=4)
    assert saved_iterations() == 4
    assert resumes_rightly()


def test_format_version_1_still_resumes():
    shutil.copy(Path(__file__).parent / "stored" / "checkpoint-1.h5", "state.h5")
    assert resumes_rightly()


@pytest.mark.parametrize(
    "other",
    [
        partial(wa.solve, [wa.Potential(lambda x: x**2 + 1e-6 * x), GIBBS[1]], LINE),
        partial(wa.solve, [GIBBS[0], wa.Entropy(1.000001)], LINE),
        partial(wa.solve, [GIBBS[0] + GIBBS[1]], LINE),
        partial(wa.solve, GIBBS, wa.Grid((-2, 2), 60, periodic=True)),
        partial(wa.solve, GIBBS, LINE, scheme="printed"),
        FLOW,
    ],
)
def test_another_problems_checkpoint_is_refused_and_kept(other):
    wa.solve(GIBBS, LINE, checkpoint="state.h5", max_iter=2, strict=False)
    with pytest.raises(wa.InputError, match=r"state\.h5 belongs to a different problem"):
        other(checkpoint="state.h5")
    assert saved_iterations() == 2


def test_unusable_paths_are_refused():
    wa.solve(GIBBS, LINE).save("result.h5")
    for path, message in (("result.h5", "not a checkpoint"), ("absent/state.h5", "no folder")):
        with pytest.raises(wa.InputError, match=message):
            wa.solve(GIBBS, LINE, checkpoint=path)
    assert wa.load("result.h5").converged


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize(
    ("launched", "ranks"), [(None, None), (None, 2), (2, None)], ids=["plain", "pool", "mpirun"]
)
def test_signals_save(launched, ranks, ending):
    with started(*script(ENDLESS.format(patient=True, ranks=ranks)), ranks=launched) as process:
        assert process.stdout.readline().startswith("on")
        members = family(process)
        process.send_signal(signal.SIGUSR1)
        until(Path("state.h5").exists)
        assert process.poll() is None
        first = saved_iterations()
        if launched:  # as a scheduler does: some launchers would kill their ranks
            next(m for m in members if m.name().startswith("python")).send_signal(ending)
        else:
            process.send_signal(ending)
        process.communicate(timeout=30)
    assert process.returncode != 0
    assert not survivors(members)
    assert saved_iterations() > first
    assert resumes_rightly()


def test_ctrl_c_on_a_pool_can_be_caught():
    body = f"try:{ENDLESS.format(patient=False, ranks=2)}\nexcept KeyboardInterrupt:\n    print('alive')"
    with started(*script(body)) as process:
        until(Path("state.h5").exists)
        process.send_signal(signal.SIGINT)
        assert "alive" in process.communicate(timeout=30)[0]
    assert process.returncode == 0
    assert resumes_rightly()


def test_a_killed_run_resumes_from_its_periodic_checkpoint():
    with started(*script(ENDLESS.format(patient=False, ranks=2))) as process:
        until(Path("state.h5").exists)
        rank_processes(process)[0].kill()
        assert "a rank died" in process.communicate(timeout=30)[1]
    assert resumes_rightly()


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_full_disk_gives_an_error_and_keeps_the_last_checkpoint(ranks):
    body = """
        import resource
        solution = wa.solve(gibbs, grid, checkpoint="state.h5", max_iter=3, strict=False)
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
        resume = lambda: wa.solve(gibbs, grid, checkpoint="state.h5", max_iter=5)
        for write in (resume, lambda: solution.save("a.h5")):
            try:
                write()
            except wa.StorageError as error:
                sys.stdout.write(f"{error}\\n")
    """
    done = python(*script(body), ranks=ranks)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("state.h5: File too large") == (ranks or 1)
    assert done.stdout.count("a.h5: File too large") == 1
    assert [path.name for path in Path().iterdir()] == ["state.h5"]
    assert saved_iterations() == 3
