import json
import os
import pty
import re

import numpy as np
import pytest
from launching import ROOT, python, script, started

import wadmm as wa
from wadmm.cases import FLOWS
from wadmm.cli import main


def test_examples_are_listed(capsys):
    assert main(["example"]) == 0
    assert {"fokker-planck", "annulus"} <= {line.split()[0] for line in capsys.readouterr().out.splitlines()}


@pytest.mark.parametrize(("launched", "option"), [(None, ["--ranks", "3"]), (3, [])])
def test_fokker_planck_on_three_ranks(launched, option):
    done = python("-m", "wadmm", "example", "fokker-planck", *option, "--json", "-o", "a.h5", ranks=launched)
    summary = json.loads(done.stdout)
    assert (done.returncode, done.stderr, summary["ranks"]) == (0, "", 3)
    assert summary["l1_error"] < 1e-4
    assert wa.load("a.h5").objective == summary["objective"]
    assert main(["plot", "a.h5", "-o", "a.PNG"]) == 0
    assert sorted(os.listdir()) == ["a.PNG", "a.h5"]


def test_annulus_reports_four_groupings(capsys):
    assert main(["example", "annulus", "--json", "-o", "ring.png"]) == 0
    objectives = [row["objective"] for row in json.loads(capsys.readouterr().out)["groupings"]]
    assert len(objectives) == 4
    assert np.ptp(objectives) < 1e-6
    assert os.path.getsize("ring.png") > 10_000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("example annulus -o absent/a.h5", "no folder absent"),
        ("example annulus -o a.docx", "must end in"),
        ("example annulus --ranks 0", "ranks must be"),
        ("plot absent.h5 -o a.png", "no file absent.h5"),
    ],
)
def test_bad_input_exits_with_2(arguments, message, capsys):
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err


def test_shapes_draws_four_barycenters(capsys):
    assert main(["example", "shapes", "--json", "-o", "shapes.png"]) == 0
    *pairs, all_three = (row["objective"] for row in json.loads(capsys.readouterr().out)["barycenters"])
    assert all_three >= 4 / 9 * sum(pairs)  # each pair's distance bounds the spread of all three from below
    assert os.path.getsize("shapes.png") > 10_000


@pytest.mark.parametrize("name", FLOWS)
def test_flow_examples_lose_energy(name):
    assert main(["example", name, "-o", "path.h5", "-o", "path.png"]) == 0
    energy = wa.load("path.h5").energy
    assert (np.diff(energy) < 0).all()


def test_doctor_tries_two_ranks(capsys):
    assert main(["doctor"]) == 0
    assert re.search(r"BLAS.*launcher.*MPI.*2 ranks answered", capsys.readouterr().out, re.DOTALL)


def test_a_terminal_gets_a_progress_bar():
    reader, terminal = pty.openpty()
    body = "wa.solve(gibbs, grid, callback=lambda state: time.sleep(0.1))"
    with started(*script(body), stderr=terminal, env={"TQDM_NCOLS": "100", "TQDM_NROWS": "20"}) as process:
        assert process.wait(60) == 0
    os.set_blocking(reader, False)
    assert b"residual" in os.read(reader, 10_000)
    os.close(reader)
    os.close(terminal)


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_example_scripts_run(path):
    done = python(path)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout


@pytest.mark.parametrize(
    "path", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda p: p.name
)
def test_documented_code_runs_and_links_resolve(path):
    text = path.read_text()
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (path.parent / target).exists(), target
    if blocks := re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        done = python("-c", "\n".join(blocks))
        assert done.returncode == 0, done.stderr
