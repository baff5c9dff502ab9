"""Whole programs under mpiexec."""

import os
import signal

import psutil
import pytest
from launching import ROOT, family, python, script, started, survivors

from wadmm.runtime.placement import place
from wadmm.runtime.threads import THREAD_VARIABLES, allowed_cores

RAISES_AT_STEP_FIVE = """
    class Fragile(wa.Summand):
        calls = 0
        def value(self, mass, space):
            return 0.0
        def first_variation(self, mass, space):
            self.calls += 1
            return 1 / (self.calls != 12)
    try:
        wa.solve([*gibbs, Fragile()], grid, tol=0)
    except ZeroDivisionError:
        time.sleep(600)
"""


@pytest.mark.parametrize("ranks", [1, 2, 3, 4, 5])
def test_marked_tests_pass_on_every_rank(ranks, tmp_path):
    arguments = ["-m", "mpi4py", "-m", "pytest", "--with-mpi", "-xq", "-p", "no:cacheprovider", "tests/ranks"]
    arguments += ["--ignore=tests/ranks/test_bridges.py"] * (ranks % 2)  # a pool of three runs bridges too
    arguments += ["--ignore=tests/ranks/test_unlike_processors.py"] * (ranks != 2)
    done = python(*arguments, ranks=ranks, cwd=ROOT, timeout=240, env={"TMPDIR": str(tmp_path)})
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(" passed") == ranks
    assert "skipped" not in done.stdout


def test_an_exception_in_a_solve_ends_all_ranks_with_its_traceback():
    done = python(*script(RAISES_AT_STEP_FIVE), ranks=3, timeout=30)
    assert done.returncode != 0
    assert "in first_variation" in done.stderr
    assert "ZeroDivisionError" in done.stderr


@pytest.mark.parametrize("first", ["", "wa.solve(gibbs, grid)"])
def test_an_exception_outside_a_solve_ends_all_ranks(first):
    body = f"{first}\nif not wa.is_root(): raise KeyError('mislaid')\nwa.solve(gibbs, grid)"
    done = python(*script(body), ranks=2, timeout=30)
    assert done.returncode != 0
    assert "mislaid" in done.stderr


def test_ctrl_c_leaves_no_rank():
    body = "wa.solve(gibbs, grid, tol=0, max_iter=10**9, callback=lambda s: s.iteration == 2 and print('on'))"
    with started(*script(body), ranks=3) as process:
        assert process.stdout.readline().startswith("on")
        members = family(process)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=30)
    assert not survivors(members)


@pytest.mark.parametrize("variable", ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"])
def test_a_foreign_launcher_is_refused_with_the_cure(variable):
    done = python(*script("wa.solve(gibbs, grid)"), env={variable: "3"})
    assert done.returncode != 0
    assert "belongs to another MPI. Use the mpiexec" in done.stderr


def test_a_plain_call_loads_neither_mpi_nor_numba():
    body = (
        "wa.solve(gibbs, grid); print({'mpi4py', 'numba', 'scipy', 'matplotlib', 'zmq'} & set(sys.modules))"
    )
    assert python(*script(body), env={"SLURM_NTASKS": "4"}).stdout == "set()\n"


@pytest.mark.parametrize("launched", [2, None])
@pytest.mark.parametrize("chosen", [None, 2])
def test_ranks_share_the_cores_unless_the_user_chose(launched, chosen, monkeypatch):
    for name in THREAD_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    body = """
        from threadpoolctl import threadpool_info
        threads = wa.Potential(lambda x: max(pool["num_threads"] for pool in threadpool_info()))
        solution = wa.solve([threads, threads], grid, ranks=2)
        wa.is_root() and print(round(solution.objective / 2))
    """
    done = python(*script(body), ranks=launched, env=chosen and {"OPENBLAS_NUM_THREADS": str(chosen)})
    assert int(done.stdout) == (min(chosen, os.cpu_count()) if chosen else max(1, allowed_cores() // 2))


@pytest.mark.skipif(psutil.virtual_memory().available < 16 * 2**30, reason="it needs 16 GiB")
def test_messages_over_two_gibibytes():
    body = """
        comm = wa.runtime.world.everyone()
        large = np.ones(2**28 + 9)
        assert comm.sum(large)[-1] == 2
        assert comm.broadcast(np.add(large, comm.rank, out=large))[-1] == 2
        assert [len(each) for each in comm.gather(large[: None if comm.rank else 1])] == [1, len(large)]
        sys.stdout.write(f"{[each[-1].item() for each in comm.collect([large])]}\\n")
    """
    done = python(*script(body), ranks=2, timeout=300)
    assert sorted(done.stdout.splitlines()) == ["[2.0, 2.0]", "[]"], done.stderr


def test_placement():
    assert place([1, 1], 4) == [[], [0], [1], []]
    assert place([1, 1], 2) == [[1], [0]]
    assert place([5, 1, 1, 1, 2], 2) == [[1, 2, 3, 4], [0]]
