import json
import random
from pathlib import Path

import numpy as np
import pytest
import yaml
from launching import ROOT, python
from oracles import gibbs, l1, well

import wadmm as wa
from wadmm.cases.fokker_planck import GRID
from wadmm.cli import main
from wadmm.spec.formula import Formula
from wadmm.spec.problem import read_problem

EXAMPLES = ROOT / "examples" / "problems"
GIBBS = (EXAMPLES / "gibbs.toml").read_text()
FORMULA = 'formula = "(1 + x**4)/4 + (y**2 - x**2)/2"'
EXACT = gibbs(well(*GRID.coords))


def solved(text):
    Path("problem.toml").write_text(text)
    return read_problem("problem.toml").run()


@pytest.mark.parametrize(("launched", "option"), [(None, []), (None, ["--ranks", "3"]), (3, [])])
def test_run(launched, option):
    arguments = ["run", EXAMPLES / "gibbs.toml", "--json", "--checkpoint", "state.h5", *option]
    done = python("-m", "wadmm", *arguments, ranks=launched)
    assert json.loads(done.stdout)["files"] == ["gibbs.h5"]
    assert l1(wa.load("gibbs.h5").mass, EXACT) < 1e-5


def test_the_other_examples():
    assert main(["run", str(EXAMPLES / "histograms.toml")]) == 0
    assert wa.load("histograms.h5").mean == pytest.approx((7 + 3 * 21) / 4, abs=0.02)
    assert main(["run", str(EXAMPLES / "stirring.toml"), "-o", "path.h5"]) == 0
    centre = 2 * (np.exp(3j) - np.exp(-6)) / (2 + 1j)  # the solution of z' = 2(exp(it) − z)
    np.testing.assert_allclose(wa.load("path.h5").mean[-1], [centre.real, centre.imag], atol=0.01)


def test_every_kind_and_files_beside_the_problem(tmp_path):
    grid, rng, folder = wa.Grid((0, 1), 12), np.random.default_rng(0), tmp_path / "with space [1]"
    data = {"v": rng.random(12), "u": rng.random((12, 12)) / 9, "a": rng.random((3, 12)), "t": rng.random(12)}
    folder.mkdir()
    for name, values in data.items():
        np.savetxt(folder / f"{name}.csv", values, delimiter=";")
    (folder / "problem.toml").write_text("""
        space = {bounds = [0, 1], shape = 12}
        summand = [
            {kind = "potential", file = "v.csv", group = "first"},
            {kind = "interaction", file = "u.csv"},
            {kind = "Power-Law", weight = 0.1, m = 2, group = "first"},
            {kind = "congestion", cap = "1.2 + x"},
            {kind = "likelihood", matrix = "a.csv", counts = [1, 2, 3]},
            {kind = "transport", target = "t.csv", weight = 2, debias = "none"},
        ]
    """)
    summands = [
        wa.Potential(data["v"]) + wa.PowerLaw(0.1, 2),
        wa.Interaction(data["u"]),
        wa.Congestion(lambda x: 1.2 + x),
    ]
    summands += [wa.Likelihood(data["a"], [1, 2, 3]), wa.Transport(data["t"], 2, debias="none")]
    assert l1(read_problem(folder / "problem.toml").run().mass, wa.solve(summands, grid).mass) < 1e-12


def test_patterns_count_naturally_and_other_spaces_work():
    for number in (1, 2, 10):
        np.save(f"bin{number}.npy", np.eye(13)[number])
    np.save("points.npy", np.arange(13.0))
    text = '[space]\npoints = "points.npy"\n[barycenter]\ninputs = "bin*.npy"\nweights = [0, 1, 1]'
    assert solved(text).mean == pytest.approx(6, abs=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + GIBBS.replace("\n", "\r\n"),
        GIBBS.upper(),
        GIBBS.replace("**", "^"),
        GIBBS.replace("**2", "²").replace(" - ", " − "),
        GIBBS.replace("[41, 41]", "41") + "max-iter = 1e3",
    ],
)
def test_files_as_people_type_them(text):
    assert l1(solved(text).mass, EXACT) < 1e-5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[solver]", "[solvr]", "unknown table 'solvr'. Did you mean 'solver'?"),
        ("weight", "wieght", "[[summand]] 2: unknown key 'wieght'. Did you mean 'weight'?"),
        ('"entropy"', '"entrophy"', "Did you mean 'entropy'?"),
        ("1.0", '"one"', "[[summand]] 2: weight: it must be a number"),
        ("1.0", "-1.0", "[[summand]] 2: weight must be at least 0"),
        ("1.0", "1,0", "line 13"),
        ("1e-6", "-1", "tol must be at least 0"),
        ("[41, 41]", "[41]", "[space]: shape has 1 entries"),
        ("y**2", "z**2", "[[summand]] 1: formula: unknown name 'z'"),
        ("y**2", "2y", "write 2*x"),
        ("y**2", "sqr(y)", "Did you mean 'sqrt'?"),
        ("y**2", "sqrt(y)", "V is NaN"),
        (FORMULA, "", "give either formula or file"),
        (FORMULA, 'file = "absent.npy"', "[[summand]] 1: file: there is no file"),
        ("[solver]", "[flow]\ninitial = 1\n[solver]", "[flow]: times is missing"),
        ("[solver]", '[[summand]]\nkind = "congestion"\ncap = 0.01\n[solver]', "cap is infeasible"),
    ],
)
@pytest.mark.parametrize("option", [[], ["--dry-run"]])
def test_errors_name_the_file_and_the_key(old, new, message, option, capsys):
    Path("problem.toml").write_text(GIBBS.replace(old, new))
    assert main(["run", "problem.toml", *option]) == 2
    error = capsys.readouterr().err
    assert "problem.toml" in error
    assert message in error


def test_a_dry_run_shows_each_rank_and_writes_nothing(capsys):
    assert main(["run", str(EXAMPLES / "gibbs.toml"), "--dry-run", "--ranks", "3", "--json"]) == 0
    ranks = json.loads(capsys.readouterr().out)["ranks"]
    assert [rank["summands"] for rank in ranks] == [["none"], ["Potential"], ["Entropy"]]
    assert not list(Path().iterdir())


def test_a_bad_output_is_found_first_and_a_shortfall_keeps_its_checkpoint(capsys):
    Path("slow.toml").write_text(GIBBS + "max_iter = 3")
    assert main(["run", "slow.toml", "-o", "absent/a.h5", "--checkpoint", "state.h5"]) == 2
    assert not Path("state.h5").exists()
    assert main(["run", "slow.toml", "--checkpoint", "state.h5"]) == 3
    assert not wa.load("slow.h5").converged
    assert main(["run", str(EXAMPLES / "gibbs.toml"), "--checkpoint", "state.h5"]) == 0
    assert np.array_equal(wa.load("gibbs.h5").history[:3], wa.load("slow.h5").history)
    assert not Path("state.h5").exists()


def random_formula(rng, x, y, depth):
    """A formula's text, and its value worked out alongside."""
    if depth == 0:
        return rng.choice(
            [("x", x), ("x2", y), ("r", np.sqrt(x * x + y * y)), ("pi", np.pi), ("2", 2.0), ("1e-1", 0.1)]
        )
    (a, u), (b, v) = (random_formula(rng, x, y, rng.randrange(depth)) for _ in range(2))
    forms = [
        (f"({a} + {b})", u + v),
        (f"({a} - {b})", u - v),
        (f"{a} * {b}", u * v),
        (f"(-({a})^2)", -(u**2)),
    ]
    forms += [
        (f"sin({a})", np.sin(u)),
        (f"max({a}, {b})", np.maximum(u, v)),
        (f"({a} / (1 + abs({b})))", u / (1 + abs(v))),
    ]
    return rng.choice(
        [
            *forms,
            (
                f"where(0.31 < x < 0.9 or not y > 0.2, {a}, {b})",
                np.where((abs(x - 0.605) < 0.295) | (y <= 0.2), u, v),
            ),
        ]
    )


@pytest.mark.parametrize("seed", range(5))
def test_formulas_evaluate_as_written_and_mangled_ones_fail_cleanly(seed):
    rng, (x, y) = random.Random(seed), np.random.default_rng(seed).random((2, 9))
    for _ in range(100):
        text, value = random_formula(rng, x, y, 4)
        np.testing.assert_allclose(Formula(text, 2)(x, y), value, rtol=1e-9, atol=1e-9)
        cut = rng.randrange(len(text))
        try:
            mangled = Formula(
                text[:cut] + rng.choice("().,[]_*'\\\0 e9j:=@") + text[cut + rng.randrange(2) :], 2
            )
        except wa.InputError:
            continue
        with np.errstate(all="ignore"):
            assert mangled(x, y).dtype == np.float64


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').system('touch ran')",
        "open('ran', 'w')",
        "x.__class__",
        "(lambda: 1)()",
        "[x for x in (1,)]",
        "(x := 1)",
        "exp(x, out=x)",
        "f'{x}'",
        "1" * 400,
        "-" * 5000 + "x",
        "(" * 500 + "x" + ")" * 500,
        "x+" * 9000 + "x",
    ],
    ids=range(12),
)
def test_formulas_run_no_code(text):
    with pytest.raises(wa.InputError):
        Formula(text, 1)
    assert not list(Path().iterdir())


def test_a_tower_of_powers_is_only_infinite():
    with np.errstate(over="ignore"):
        assert Formula("9**9**9**9", 1)(np.zeros(1)) == np.inf


def test_deployments_give_commands_that_exist(monkeypatch):
    job = yaml.safe_load((ROOT / "deploy" / "mpijob.yaml").read_text())["spec"]
    (launcher,) = job["mpiReplicaSpecs"]["Launcher"]["template"]["spec"]["containers"]
    assert int(launcher["command"][2]) == job["slotsPerWorker"] * job["mpiReplicaSpecs"]["Worker"]["replicas"]
    unit = dict(
        line.split("=", 1)
        for line in (ROOT / "deploy" / "wadmm.service").read_text().splitlines()
        if "=" in line
    )
    started = []
    monkeypatch.setattr("wadmm.cli.run.run", started.append)
    monkeypatch.setattr("wadmm.service.server.serve", lambda *arguments: started.append(arguments))
    monkeypatch.setattr("os.umask", int)
    assert main(launcher["args"]) == main(unit["ExecStart"].split()[1:]) == 0
    assert started[1][0] == Path("/var/lib", unit["StateDirectory"])
    copied = (ROOT / "deploy" / "wadmm.def").read_text().split("%files")[1].split("%")[0].split()[::2]
    assert all((ROOT / name).exists() for name in copied)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("+".join("x" * 5000), 10_000),
        ("x" + "-x+1" * 2000, -1998),
        ("x" + "*x/x" * 2000, 2),
        (" or ".join(f"x>{k}" for k in range(500, 0, -1)), 1),
    ],
    ids=["sum", "difference", "product", "or"],
)
def test_a_long_flat_formula_is_not_nested(text, expected):
    assert Formula(text, 1)(np.array([2.0])) == expected
