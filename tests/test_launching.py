"""Which processes are ranks, and how many cores they may use."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from launching import python, script

from wadmm.runtime.launcher import find_launcher, launch_environment
from wadmm.runtime.quotas import cpu_quota

COUNTS_RANKS = script("""sys.stdout.write(f"{wa.solve(gibbs, grid).settings['ranks']} {wa.is_root()}\\n")""")
HYDRA = "HYDRA" in subprocess.run([find_launcher(), "--version"], capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    "parent",
    [
        "import wadmm",
        "import wadmm; wadmm.is_root()",
        "from mpi4py import MPI",
    ],
)
@pytest.mark.parametrize("close_fds", [True, False])
def test_a_subprocess_of_a_rank_solves_alone(parent, close_fds):
    run = f"subprocess.run([sys.executable, *{COUNTS_RANKS!r}], close_fds={close_fds}, check=True)"
    done = python(
        "-c", f"import subprocess, sys; {parent}; {run}; from mpi4py import MPI", ranks=2, timeout=60
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("1 True") == 2


def test_a_forked_child_of_a_rank_solves_alone():
    body = """
        import multiprocessing
        def ranks(_):
            return wa.solve(gibbs, grid).settings["ranks"]
        before = ranks(0)
        with multiprocessing.get_context("fork").Pool(1) as workers:
            sys.stdout.write(f"{before} {workers.map(ranks, [0])} {ranks(0)}\\n")
    """
    assert python(*script(body), ranks=2, timeout=60).stdout == "2 [1] 2\n" * 2


def test_a_rank_behind_a_shell_is_still_a_rank():
    wrapped = ["sh", "-c", '"$@"; true', "sh", sys.executable, *COUNTS_RANKS]
    done = python("-c", f"import os; os.execvp('sh', {wrapped!r})", ranks=2, timeout=60)
    assert (done.stdout.count("2"), done.stdout.count("True")) == (2, 1), done.stderr


@pytest.mark.skipif(not HYDRA, reason="only MPICH's launcher has this option")
def test_ranks_that_find_their_launcher_by_a_port():
    command = [find_launcher(), "-pmi-port", "-n", "2", sys.executable, *COUNTS_RANKS]
    done = subprocess.run(command, env=launch_environment(), capture_output=True, text=True, timeout=60)
    assert (done.stdout.count("2"), done.stdout.count("True")) == (2, 1), done.stderr


def test_launched_processes_can_be_told_to_solve_alone():
    assert python(*COUNTS_RANKS, ranks=2, env={"WADMM_ALONE": "1"}).stdout.count("1 True") == 2


@pytest.mark.parametrize("task", ["0", "2"])
def test_the_tasks_of_a_farm_solve_alone_and_the_first_says_so(task):
    done = python(*COUNTS_RANKS, env={"SLURM_STEP_NUM_TASKS": "3", "SLURM_PROCID": task})
    assert done.stdout == "1 True\n"
    assert done.stderr.count("3 tasks without MPI") == (task == "0")


def test_a_farm_cannot_pass_for_training_on_everyones_rows():
    body = "wa.learn.MeanFieldRegressor().fit(np.eye(9), np.arange(9), local=True)"
    assert "LaunchError: local=True" in python(*script(body), env={"SLURM_STEP_NUM_TASKS": "3"}).stderr


def test_ranks_with_different_commands_are_refused():
    body = "import wadmm.cli; sys.exit(wadmm.cli.main(['run', f'{wa.is_root()}.toml']))"
    assert "different commands" in python(*script(body), ranks=2, timeout=60).stderr


def test_doctor_reports_a_foreign_launcher_with_its_findings():
    done = python("-m", "wadmm", "doctor", env={"PMI_SIZE": "3"})
    assert done.returncode == 1
    assert "mpiexec" in done.stdout
    assert "belongs to another MPI" in done.stderr


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/pod/app", {"pod/cpu.max": "200000 100000\n", "pod/app/cpu.max": "max 100000\n"}, 2),
        ("0::/pod/app", {"pod/app/cpu.max": "max 100000\n"}, float("inf")),
        (
            "5:memory:/box\n3:cpu,cpuacct:/box",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"},
            0.5,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, float("inf")),
    ],
)
def test_cpu_quotas_are_read(groups, files, cores, tmp_path):
    for name, text in (files | {"groups": groups}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    assert cpu_quota(tmp_path / "groups", tmp_path).cores == cores


@pytest.mark.skipif(os.cpu_count() < 2, reason="one core cannot be limited further")
def test_a_quota_limits_the_threads_of_a_plain_call():
    body = """
        from threadpoolctl import threadpool_info
        from wadmm.runtime import quotas, threads
        threads.cpu_quota = lambda: quotas.Quota(1.5)
        blas = wa.Potential(lambda x: max(pool["num_threads"] for pool in threadpool_info()))
        print(threads.thread_count(), round(wa.solve(blas, grid).objective))
    """
    unset = dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), ""
    )
    assert python(*script(body), env=unset).stdout == "1 1\n"
