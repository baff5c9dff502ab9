"""What earlier releases stored opens whole, and answers as it did."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from launching import ROOT, serving
from released import CASES, answers, job_answers

import wadmm as wa
from wadmm.spec.problem import read_problem

RELEASES = [path.parent for path in sorted((ROOT / "tests" / "stored").glob("*/answers.npz"))]
SINGLE_PRECISION = ("bridge-drift", "bridge-torus", "steer", "fit_sde")

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def assert_as_stored(found, release, name, tolerance):
    with np.load(release / "answers.npz") as stored:
        expected = {key.split("/")[1]: stored[key] for key in stored if key.startswith(f"{name}/")}
    assert found.keys() == expected.keys()
    for question, answer in expected.items():
        assert np.shape(found[question]) == answer.shape, question
        assert np.abs(found[question] - answer).max() <= tolerance * np.abs(answer).max(), question


@pytest.mark.parametrize("name", CASES)
def test_a_result_answers_as_it_did(release, name):
    result = wa.load(release / name / "result.h5")
    assert result.converged
    assert_as_stored(answers(result), release, name, 1e-5 if name in SINGLE_PRECISION else 1e-10)


@pytest.mark.parametrize("name", CASES)
def test_a_result_survives_being_saved_again(release, name):
    (result := wa.load(release / name / "result.h5")).save("again.h5")
    again = wa.load("again.h5")
    np.testing.assert_equal((again.problem, again.settings), (result.problem, result.settings))
    np.testing.assert_equal(answers(again), answers(result))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.halt])
def test_a_checkpoint_resumes_to_the_stored_answer(release, name):
    shutil.copytree(release / name, ".", dirs_exist_ok=True)
    case, seen = CASES[name], []
    result = case.solve(checkpoint="checkpoint.h5", callback=lambda state: seen.append(state.iteration))
    assert seen[0] == case.halt + 1
    assert_as_stored(answers(result), release, name, case.agreement)
    assert not Path("checkpoint.h5").exists()


def test_a_flow_that_was_cut_short_keeps_its_snapshots(release):
    whole, part = (wa.load(release / "flow-streamed" / name) for name in ("result.h5", "streamed.h5"))
    assert 0 < len(part.times) < len(whole.times)
    assert not part.converged
    np.testing.assert_array_equal(part.mass, whole.mass[: len(part.times)])


def test_problem_files_and_queued_jobs_give_their_answers(release):
    shutil.copytree(release / "service", "kept")
    Path("kept").chmod(0o700)
    with serving("kept", ranks=1), wa.Client("kept") as client:
        served = {job["name"]: client.result(job["id"]) for job in client.jobs()}
    problems = sorted((release / "problems").glob("*.toml"))
    assert sorted(served) == [path.name for path in problems] != []
    for path in problems:
        for result in (served[path.name], read_problem(path).run()):
            assert_as_stored(job_answers(result), release, path.name, 1e-4 if "rows" in path.name else 1e-7)
