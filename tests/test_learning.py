import csv
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from launching import ROOT
from oracles import twonorm
from scipy import optimize, special
from sklearn import datasets
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import wadmm as wa
from wadmm.cli import main
from wadmm.learn import MeanFieldClassifier, MeanFieldRegressor
from wadmm.learn.shard import Shard
from wadmm.learn.weights import proximal_masses
from wadmm.runtime.communicator import ALONE
from wadmm.runtime.driver import Driver
from wadmm.runtime.watching import Watcher
from wadmm.spec.problem import read_problem

X, Y = twonorm(3700)
UNSEEN, UNKNOWN = twonorm(5000, seed=1)


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples" / "problems", tmp_path / "problems"))


def hidden(z):
    return z + np.hypot(z, 0.5)


def rows_of(path):
    with open(path, newline="") as file:
        return list(csv.reader(file))


@parametrize_with_checks([MeanFieldClassifier(n_steps=100), MeanFieldRegressor(n_steps=100)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_gradient_matches_differences():
    rng = np.random.default_rng(0)
    design, targets = (rng.standard_normal((700, width), np.float32) for width in (4, 2))
    position, mass = rng.standard_normal(30), rng.dirichlet(np.ones(5))

    def risk(flat):
        outputs = hidden(design @ flat[:20].reshape(5, 4).T) * mass @ flat[20:].reshape(5, 2)
        return ((outputs - targets) ** 2).sum() / 1400

    found = Shard(design, targets, 700).gradient(
        position[:20].reshape(5, 4), position[20:].reshape(5, 2), mass
    )
    expected = optimize.approx_fprime(position, risk) / np.concatenate([mass.repeat(4), mass.repeat(2)])
    np.testing.assert_allclose(found, [*expected, 2 * risk(position)], atol=1e-4)


@pytest.mark.parametrize("weighting", ["consensus", "proxlearn"])
def test_twonorm_nears_the_bayes_rule(weighting):
    model = MeanFieldClassifier(weighting=weighting, n_steps=100, random_state=0).fit(X, Y)
    assert model.score(UNSEEN, UNKNOWN) > special.ndtr(2) - 0.01
    exact = special.expit(4 * UNSEEN.sum(1) / np.sqrt(20))
    assert np.abs(model.predict_proba(UNSEEN)[:, 1] - exact).mean() < 0.12
    assert model.weights_.sum() == pytest.approx(1)
    assert np.ptp(model.weights_) > 0


@pytest.mark.parametrize("ranks", [None, 3])
def test_frozen_cloud_matches_a_pooled_solve(ranks, pool):
    model = MeanFieldClassifier(256, n_steps=1, learning_rate=0, random_state=0, ranks=ranks and pool).fit(
        X, Y
    )
    neurons, standard = model.network_.space.points, (X - X.mean(0)) / X.std(0)
    design, target = (part.astype(np.float32).astype(float) for part in (standard, (Y - Y.mean()) / Y.std()))
    basis = hidden(design @ neurons[:, :20].T + neurons[:, 20]) * neurons[:, 21]
    decay = 0.3 * np.sqrt(2 * model.risk_curve_[0] * 20 / len(X))

    def stationarity(log):
        slope = basis.T @ (basis @ special.softmax(log) - target) / len(X) / decay + (neurons**2).sum(1) / 2
        return log + slope / 2

    pooled = optimize.root(stationarity, np.zeros(256), tol=1e-13)
    assert np.abs(pooled.fun).max() < 1e-9
    assert np.abs(model.weights_ - special.softmax(pooled.x)).sum() < 1e-7
    assert model.score(UNSEEN, UNKNOWN) > 0.95
    assert model.set_params(weighted=False).score(UNSEEN, UNKNOWN) < 0.75


def test_proxlearn_step_matches_its_fixed_point():
    rng = np.random.default_rng(0)
    old, mass, slope = rng.standard_normal((30, 3)), rng.dirichlet(np.ones(30)), rng.standard_normal(30)
    new, step, temperature, epsilon = old + 0.1 * rng.standard_normal(old.shape), 0.3, 0.5, 0.2
    kernel, right = np.exp(-((old[:, None] - new) ** 2).sum(2) / (2 * epsilon)), np.ones(30)
    for _ in range(3000):
        pushed = kernel.T @ (mass / (kernel @ right))
        right = (np.exp(-slope / temperature) / pushed) ** (1 / (1 + epsilon / (step * temperature)))
    found = proximal_masses(Driver(ALONE, Watcher()), old, new, mass, slope, step, temperature, epsilon)
    assert np.abs(found.best()[1] - right * pushed).sum() < 1e-6


def test_pipelines():
    model = make_pipeline(StandardScaler(), MeanFieldClassifier(random_state=0))
    assert cross_val_score(model, *datasets.load_wine(return_X_y=True), cv=3).mean() > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_units_and_constant_features_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    rows = np.c_[rng.uniform(-2, 2, (300, 2)), np.full(300, 0.1)]
    values, units = np.c_[np.sin(rows[:, 0]), rows[:, 0] * rows[:, 1]], 10 ** rng.uniform(-6, 6, 3)
    model = MeanFieldRegressor(random_state=0).fit((rows[:200] + 50) * units, values[:200] * 1e5)
    assert model.score(np.add(rows[200:], [50, 50, 90]) * units, values[200:] * 1e5) > 0.99


def test_frames_and_text_labels_survive_saving():
    frame, names = pd.DataFrame(X).add_prefix("é"), np.array(["no", "yes"])[Y]
    model = MeanFieldClassifier(random_state=0, weighted=False).fit(frame, names)
    model.save("model.h5")
    again = MeanFieldClassifier.load("model.h5")
    assert again.get_params() == model.get_params()
    assert np.array_equal(again.predict_proba(frame), model.predict_proba(frame))
    assert again.score(frame, names) > 0.97
    assert np.array_equal(again.plot("risk.png").axes[0].lines[0].get_ydata(), model.risk_curve_)
    with pytest.raises(wa.InputError, match="same order"):
        again.predict(frame.iloc[:, ::-1])
    with pytest.raises(wa.InputError, match="does not hold a MeanFieldRegressor"):
        MeanFieldRegressor.load("model.h5")


def test_an_unseeded_regressor_survives_saving():
    model = MeanFieldRegressor(n_steps=20).fit(X, Y)
    model.save("model.h5")
    assert np.array_equal(MeanFieldRegressor.load("model.h5").predict(X), model.predict(X))


def test_version_1_networks_open():
    network = wa.load(ROOT / "tests" / "stored" / "network-1.h5")
    assert network.predict([[0, 0], [1, -1]]).tolist() == ["inside", "outside"]


def test_training_resumes():
    model = MeanFieldRegressor(n_steps=50, weight_steps=5, random_state=0)
    whole = model.fit(X, Y).predict(X)
    assert len(model.fit(X, Y, checkpoint="state.h5", callback=lambda s: s.iteration == 25).risk_curve_) == 25
    seen = []
    model.fit(X, Y, checkpoint="state.h5", callback=lambda state: seen.append(state.iteration))
    assert seen[0] == 26
    assert np.array_equal(model.predict(X), whole)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda model: model.fit(X * np.nan, Y), "NaN"),
        (lambda model: model.fit(X, 0 * Y), "only one class"),
        (lambda model: model.fit(X, Y).predict(X[:, :3]), "3 features.*20"),
        (lambda model: model.set_params(n_neurons=10**6).fit(X, Y), "limit"),
    ],
)
def test_bad_input(attempt, message):
    with pytest.raises(wa.InputError, match=message):
        attempt(MeanFieldClassifier(n_steps=5))


@pytest.mark.parametrize(
    ("name", "figure", "low", "high"),
    [
        ("wdbc", "test_accuracy", 0.94, 1),
        ("digits", "test_accuracy", 0.96, 1),
        ("sinusoid", "test_mse", 0, 1e-3),
    ],
)
def test_examples(name, figure, low, high, capsys):
    assert main(["example", name, "--json", "-o", "risk.png"]) == 0
    assert low < json.loads(capsys.readouterr().out)[figure] <= high


def test_training_and_prediction_from_tables():
    assert main(["run", "spots.toml", "--dry-run", "--ranks", "2"]) == 0
    assert main(["run", "spots.toml", "-o", "spots.h5", "-o", "places.csv"]) == 0
    asked, (header, *answers) = pd.read_csv("new-spots.csv"), rows_of("places.csv")
    assert header == ["place", "P(inside)", "P(outside)"]
    assert [row[0] == "inside" for row in answers] == list(asked.x**2 + asked.y**2 < 0.6)
    asked[["y", "x"]].rename(columns=str.upper).to_csv("other.csv", sep=";", decimal=",")
    for source in ([], ["other.csv"]):
        assert main(["predict", "spots.h5", *source, "-o", "again.csv"]) == 0
        assert rows_of("again.csv") == [header, *answers]


@pytest.mark.parametrize("name", ["spots.csv", "new-spots.csv"])
def test_predictions_never_replace_an_input(name, capsys):
    before = rows_of(name)
    assert main(["run", "spots.toml", "-o", name]) == 2
    assert "would be overwritten" in capsys.readouterr().err
    assert rows_of(name) == before


def test_untidy_labels_and_ignored_columns():
    clean, table = read_problem("spots.toml").run(), pd.read_csv("spots.csv")
    table.loc[:3, "place"] = table.place[:4].str.upper() + "."
    table.assign(remarks="none").to_csv("spots.csv", index=False)
    with open("spots.toml", "a") as file:
        file.write('ignore = ["Remarks"]')
    with pytest.raises(wa.InputError, match=r"'(in|out)side', '(IN|OUT)SIDE\.' could be different classes"):
        read_problem("spots.toml").run()
    with open("spots.toml", "a") as file:
        file.write('\nlabels = "merge"')
    untidy = read_problem("spots.toml").run()
    assert untidy.labels == clean.labels
    assert np.array_equal(untidy.predictions, clean.predictions)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("x,y,place\n1,,a\n2,3,b\n", "line 2"),
        ("x,y,where\n1,2,a\n2,3,b\n", "no column 'place'"),
        ("x,y,place\n1,big,a\n2,3,b\n", "'big'"),
        ("x,y,place\n1,2,0\n2,3,1\n", "Give task"),
    ],
)
def test_bad_tables(table, message, capsys):
    with open("spots.csv", "w") as file:
        file.write(table)
    assert main(["run", "spots.toml"]) == 2
    assert message in capsys.readouterr().err
