"""Ranks started from a script."""

import os
import signal
import sys
import threading

import numpy as np
import psutil
import pytest
from launching import family, python, script, started, survivors
from oracles import gibbs, l1, well

import wadmm as wa
from wadmm.cases.fokker_planck import GRID

GIBBS = [wa.Potential(lambda x, y: well(x, y)), wa.Entropy(1)]
EXACT = gibbs(well(*GRID.coords))


def rank_processes(pool):
    probes = [wa.Potential(lambda x: os.getpid())] * pool.size
    return {int(summand[0]["V"][0]) for summand in wa.solve(probes, wa.Grid((0, 1), 2), ranks=pool).problem}


@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_ranks_give_the_plain_answer_and_then_end(ranks):
    before = set(psutil.Process().children(recursive=True))
    solution = wa.solve(GIBBS, GRID, ranks=ranks)
    assert solution.settings["ranks"] == ranks
    assert l1(solution.mass, wa.solve(GIBBS, GRID).mass) < 1e-8
    assert not survivors(set(psutil.Process().children(recursive=True)) - before)


def test_a_pool_stays_warm_through_expected_errors(pool):
    processes = rank_processes(pool)
    assert len(processes - {os.getpid()}) == 3
    with pytest.raises(wa.InputError, match="V is NaN"):
        wa.solve([wa.Entropy(1), wa.Potential(np.nan)], GRID, ranks=pool)
    with pytest.raises(wa.InputError, match="cannot be sent"):
        wa.solve(wa.Potential(lambda x, y, lock=threading.Lock(): x), GRID, ranks=pool)  # noqa: B008
    with pytest.raises(wa.NotConverged) as caught:
        wa.solve(GIBBS, GRID, max_iter=2, ranks=pool)
    assert caught.value.solution.mass.shape == GRID.shape
    assert l1(wa.solve(GIBBS, GRID, ranks=pool).mass, EXACT) < 1e-5
    assert rank_processes(pool) == processes


def test_callback_and_progress_reach_the_caller(pool, capsys):
    def watch(states):
        return lambda state: states.append((state.mass, *state.copies)) or state.iteration == 5

    plain, pooled = [], []
    wa.solve(GIBBS, GRID, callback=watch(plain))
    assert wa.solve(GIBBS, GRID, callback=watch(pooled), ranks=pool).iterations == 5
    np.testing.assert_allclose(pooled, plain, atol=1e-8)
    assert capsys.readouterr().err == ""
    wa.solve(GIBBS, GRID, progress=True, ranks=pool)
    assert "100%" in capsys.readouterr().err


def test_a_failure_on_a_rank_reaches_the_caller_and_the_pool_recovers():
    with wa.Pool(2) as pool:
        processes = [psutil.Process(pid) for pid in rank_processes(pool)]
        with pytest.raises(ZeroDivisionError) as caught:
            wa.solve([wa.Potential(lambda x, y: 1 / 0), wa.Entropy(1)], GRID, ranks=pool)
        assert "in <lambda>" in str(caught.value.__cause__)
        assert not survivors(processes)
        with pytest.raises(wa.RankError, match="a rank died"):
            wa.solve([wa.Potential(lambda x, y: os.kill(os.getpid(), signal.SIGKILL))], GRID, ranks=pool)
        with pytest.raises(KeyError):
            wa.solve(GIBBS, GRID, ranks=pool, callback=lambda state: {}["absent"])
        assert l1(wa.solve(GIBBS, GRID, ranks=pool).mass, EXACT) < 1e-5


def test_a_summand_defined_in_the_script_travels(tmp_path):
    (tmp_path / "beside.py").write_text("STRENGTH = 3.0")
    (tmp_path / "main.py").write_text(
        script("""
        import beside
        class Tilt(wa.Summand):
            def value(self, mass, space):
                return beside.STRENGTH * mass @ space.coords[0]
            def first_variation(self, mass, space):
                return beside.STRENGTH * space.coords[0]
        print(*(wa.solve([*gibbs, Tilt()], grid, ranks=ranks).mean[0] for ranks in (None, 2)))
    """)[1]
    )
    plain, shared = map(float, python(tmp_path / "main.py").stdout.split())
    assert shared == pytest.approx(plain, abs=1e-6)
    assert plain < -1


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_rank_outlives_its_caller(ending, tmp_path_factory):
    folder = tmp_path_factory.mktemp("t")
    body = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        announce = lambda state: state.iteration == 2 and print("on")
        wa.solve(gibbs, grid, ranks=3, tol=0, max_iter=10**9, callback=announce)
    """
    with started(*script(body), env={"TMPDIR": str(folder)}) as process:
        assert process.stdout.readline() == "on\n"
        members = family(process)
        process.send_signal(ending)
        process.communicate(timeout=30)
    assert len(members) >= 4
    assert not survivors(members)
    assert not list(folder.glob("wadmm-*"))


def test_a_missing_launcher_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    monkeypatch.setattr("sysconfig.get_path", lambda name: str(tmp_path))
    with pytest.raises(wa.LaunchError, match=r"\[mpich\]"):
        wa.solve(GIBBS, GRID, ranks=2)
