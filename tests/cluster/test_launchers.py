"""The launchers, on real hosts and a real Slurm. `make test-cluster` runs these, as root."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil
import pytest
from launching import ROOT
from oracles import l1

import wadmm as wa
from wadmm.spec.problem import read_problem

HERE, LAUNCHERS = Path(__file__).parent, ROOT / "launchers"
PROBLEM = "a problem; with $odd words.toml"
NAMES = f"wadmm{os.getpid()}h"


@pytest.fixture(autouse=True)
def problem(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}")
    monkeypatch.setenv("HOSTS", NAMES)
    Path(PROBLEM).write_text((ROOT / "examples" / "problems" / "gibbs.toml").read_text())


@pytest.fixture
def hosts():
    try:
        run(HERE / "hosts.sh", "up")
        yield [f"{NAMES}{number}" for number in (1, 2, 3)]
    finally:
        run(HERE / "hosts.sh", "down")


def run(*command, **environment):
    limited = ["timeout", "--kill-after=10", "200", *command]
    return subprocess.run(
        limited, check=True, env=os.environ | environment, stdout=subprocess.PIPE, text=True
    ).stdout


def assert_local_answer(ranks):
    result = wa.load("result.h5")
    assert result.settings["ranks"] == ranks
    assert l1(result.mass, read_problem(PROBLEM).run().mass) < 1e-9
    assert not Path("result.h5.checkpoint").exists()


def test_local():
    run(LAUNCHERS / "local.sh", "3", PROBLEM, "result.h5")
    assert_local_answer(3)


def test_pbs_script_with_the_variables_that_pbs_sets():
    Path("nodes").write_text("localhost\nlocalhost\n")
    run(LAUNCHERS / "pbs.sh", PBS_O_WORKDIR=".", PBS_NODEFILE="nodes", PROBLEM=PROBLEM, RESULT="result.h5")
    assert_local_answer(2)


def test_three_hosts_over_tcp(hosts):
    Path("hosts").write_text("\n".join(hosts) + "\n")
    launch = (
        f"{LAUNCHERS}/hostfile.sh hosts 3 '{PROBLEM}' result.h5 -launcher ssh -launcher-exec {HERE}/hosts.sh"
    )
    run(HERE / "hosts.sh", hosts[0], launch, UCX_TLS="tcp,self")
    assert_local_answer(3)
    received = run(HERE / "hosts.sh", hosts[2], "cat /sys/class/net/eth0/statistics/rx_bytes")
    assert int(received) > 10 * 8 * 41**2, "the consensus must have crossed the network"


def test_slurm():
    run(HERE / "slurm.sh", "sbatch", "--wait", "--ntasks=3", LAUNCHERS / "slurm.sh", PROBLEM, "result.h5")
    assert_local_answer(3)


def in_allocation(story, *arguments, tasks=2):
    """What a job prints. Afterwards the job must have no launcher left."""
    Path("job.sh").write_text(f"#!/bin/bash\nset -e\n{story}\n")
    run(HERE / "slurm.sh", "sbatch", "--wait", f"--ntasks={tasks}", "-o", "out", "job.sh", *arguments)
    here = [
        each.info["name"] for each in psutil.process_iter(["cwd", "name"]) if each.info["cwd"] == os.getcwd()
    ]
    assert not [name for name in here if name.startswith(("mpiexec", "hydra", "srun"))]
    return Path("out").read_text()


@pytest.mark.parametrize("step", ["", "srun -n 1", "srun -n 1 --mpi=pmi2"])
def test_ranks_and_doctor_start_inside_a_job(step):
    story = f'{step} wadmm run --ranks 3 -o result.h5 "$1"; {step} wadmm doctor'
    assert "2 ranks answered" in in_allocation(story, PROBLEM)
    assert_local_answer(3)


def test_the_service_starts_inside_a_job():
    story = """
        srun -n 1 wadmm serve --dir kept --ranks 2 2> log &
        until grep -q serving log; do sleep 0.1; done
        wadmm submit --service kept --wait -o result.h5 "$1"
        scancel --signal=TERM "$SLURM_JOB_ID.0"; wait
    """
    in_allocation(story, PROBLEM)
    assert_local_answer(2)


@pytest.mark.parametrize("step", ["srun", "WADMM_ALONE=1 srun --mpi=pmi2"])
def test_each_task_of_a_farm_solves_alone(step):
    task = 'wadmm doctor && wadmm run -o "$SLURM_PROCID.h5" "$0"'
    assert in_allocation(f"{step} bash -c '{task}' \"$1\"", PROBLEM).count("2 ranks answered") == 2
    assert [wa.load(f"{task}.h5").settings["ranks"] for task in (0, 1)] == [1, 1]


def test_an_interactive_shell_solves_alone():
    Path("typed.sh").write_text('if [ -t 0 ]; then wadmm run -o result.h5 "$1" && wadmm doctor; fi')
    shell = ["srun", "-n", "2", "--mpi=pmi2", "--pty", "bash", "typed.sh", PROBLEM]
    terminal = f"import pty; pty.spawn({shell!r})"
    assert "2 ranks answered" in run(HERE / "slurm.sh", sys.executable, "-c", terminal)
    assert_local_answer(1)


def test_slurm_saves_and_requeues_when_warned_of_its_time_limit():
    Path(PROBLEM).write_text(Path(PROBLEM).read_text().replace("1e-6", "0\nmax_iter = 8000"))
    story = """
        job=$(sbatch --parsable --ntasks=2 "$0" "$1" result.h5)
        until [ -e result.h5.checkpoint ]; do sleep 0.1; done
        scancel --batch --signal=USR1 "$job"
        until scontrol show job "$job" | grep -q Restarts=1; do sleep 0.2; done
        [ -e result.h5 ] || echo requeued
        until scontrol show job "$job" | grep -q JobState=COMPLETED; do sleep 0.5; done
    """
    assert run(HERE / "slurm.sh", "bash", "-c", story, LAUNCHERS / "slurm.sh", PROBLEM) == "requeued\n"
    assert wa.load("result.h5").iterations == 8000
    assert_local_answer(2)
