"""Tables with named columns, as [learn] reads them."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wadmm as wa
from wadmm.cli import main
from wadmm.learn import read_trajectories, records
from wadmm.service.uploads import packed
from wadmm.spec.problem import Problem
from wadmm.spec.schema import beside

X, Y = [0.5, 1.25, 7.0, 2.0], ["low", "high", "high", "low"]
FRAME = pd.DataFrame({"x": X, "y": Y})


def posed(text, encoded="utf-8", reading=None, **keys):
    Path("rows.csv").write_bytes(text.encode(encoded))
    table = {"train": {"file": "rows.csv"} | (reading or {}), "target": "y"} | keys
    return Problem({"learn": table}, "problem", beside(Path.cwd()))


@pytest.fixture
def learnt(monkeypatch):
    """The features and the targets with which training would begin."""
    monkeypatch.setattr(records, "fit", lambda rows, labels, *_, **__: (rows.T.tolist(), labels.tolist()))
    return lambda *arguments, **keys: posed(*arguments, **keys).run()


def with_targets(*labels):
    return "x;y\n" + "".join(f"{k * k % 7};{label}\n" for k, label in enumerate(labels))


@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_csv(),
        FRAME.to_csv(sep=";", decimal=",", index=False),
        FRAME.to_csv(sep=" ", index=False),
        FRAME[["y", "x"]].rename(columns=str.upper).to_csv(sep="\t", index=False),
        "Survey; north\nRows,4\n\n" + FRAME.to_csv(index=False) + ",\n\n",
        "measured,class\n" + FRAME.to_csv(index=False),
        "# " + FRAME.to_csv(index=False).replace("7.0", "# from here on, another day, 2026\n7.0"),
        '"x" "y"\n"1" 0.5 "low"\n"2" 1.25 "high"\n"5" 7 "high"\n"9" 2 "low"\n',
    ],
)
def test_records_as_people_save_them(text, learnt):
    assert learnt(text) == ([X], Y)


@pytest.mark.parametrize(
    "remarks",
    [
        ["", "", "", "ok; seen | twice\tnow"],
        ["#1", "#2", "A3", "#4"],
        ["1,5", "2.5", "n/a", "<5"],
        ['a 5" disk', "two\nlines, 3", "", "x" * 200_000],
        ["", "", "", ""],
    ],
)
@pytest.mark.parametrize("place", [0, 2])
def test_an_ignored_column_cannot_be_at_fault(remarks, place, learnt):
    (frame := FRAME.copy()).insert(place, "remarks", remarks)
    assert learnt(frame.to_csv(index=False), ignore=["Remarks"]) == ([X], Y)
    twice = pd.concat([frame, frame.remarks], axis=1)
    assert learnt(twice.to_csv(index=False), ignore=["remarks"]) == ([X], Y)


def test_an_ignored_column_is_not_uploaded():
    document, (array,) = packed(
        posed(FRAME.assign(patient=list("PQRS")).to_csv(index=False), ignore=["patient"])
    )
    assert array.shape == (4, 2)
    assert "patient" not in json.dumps(document)


@pytest.mark.parametrize("encoded", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_labels_keep_their_letters(encoded, learnt):
    labels = ["groß", "10² µm", "é", "groß"]
    assert learnt(with_targets(*labels), encoded)[1] == labels


def test_numbers_may_name_the_columns(learnt):
    assert learnt(pd.DataFrame({0: X, 1: Y}).to_csv(), target="1") == ([X], Y)
    assert learnt(pd.DataFrame({400.5: X, "y": Y}).to_csv(index=False)) == ([X], Y)


@pytest.mark.parametrize(
    ("labels", "keys", "expected"),
    [
        (["aabb", "AaBb", "AABB", "aabb"], {"labels": "exact"}, ["aabb", "AaBb", "AABB", "aabb"]),
        (["Yes.", "yes", "no", "yes"], {"labels": "merge"}, ["yes", "yes", "no", "yes"]),
        (["EU", "NA", "EU"], {"labels": "exact"}, ["EU", "NA", "EU"]),
        (["$5.50", "$1,200.00", "-$3"], {"task": "regress"}, [5.5, 1200, -3]),
        (["12,5 %", "7 %", "-1,25 %"], {"task": "regress"}, [12.5, 7, -1.25]),
        (["USD 5.50", "USD 7.25"], {"task": "regress"}, [5.5, 7.25]),
        (["10%", "20%", "10%"], {"task": "classify"}, ["10%", "20%", "10%"]),
        (["007", "008", "007"], {"task": "classify"}, ["007", "008", "007"]),
        (["-1", "+1", "-1"], {"task": "classify"}, [-1, 1, -1]),
        (["1", "2", "3+", "2"], {"task": "classify"}, ["1", "2", "3+", "2"]),
        (["950", "1.073"], {"reading": {"decimal": ","}, "task": "regress"}, [950, 1073]),
    ],
)
def test_a_doubtful_target_is_refused_until_a_key_settles_it(labels, keys, expected, learnt):
    with pytest.raises(wa.InputError, match=r"for the first, or|is not a number"):
        learnt(with_targets(*labels))
    assert learnt(with_targets(*labels), **keys)[1] == expected


def test_classes_that_are_equal_as_numbers_are_not_merged(learnt):
    text = with_targets("1.1", "1.10", "2.5")
    with pytest.raises(wa.InputError, match="different classes"):
        learnt(text, task="classify")
    assert learnt(text, task="classify", labels="exact")[1] == ["1.1", "1.10", "2.5"]


@pytest.mark.parametrize(
    "labels", [["a", "A", "a"], ["C1", "C2", "C1"], ["none", "some", "none"], [0.5, 2.25, 7]]
)
def test_a_plain_target_needs_no_key(labels, learnt):
    assert learnt(with_targets(*labels))[1] == labels


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("x,z,y\n1,,a\n2,,b\n", {}, "line 2: z is missing"),
        ("x,,y\n1,5,a\n2,3,b\n", {}, "column 2 has values, but no name"),
        ("x,x,y\n1,5,a\n2,3,b\n", {}, "2 columns are called 'x'"),
        ("x,y\n1,a\n2,\n3,b\n", {}, "line 3: y is missing"),
        ("x,y\n1,a\n2,5,b\n3,b\n", {}, "line 3 has 3 cells, and the header has 2"),
        ("x,y\n0,5,a\n2,5,b\n", {}, "line 2 has 3 cells"),
        ("x,y\n1,a\n#2,b\n3,b\n", {}, "line 3: x '#2' is not a number"),
        ("x,y\n1,0.5\n2,<5\n3,1.5\n", {}, "line 3: y '<5' is not a number"),
        ("x,y\n1,$5\n2,€7\n", {"task": "regress"}, "line 3: y '€7"),
        ("x,y\n1,$5\n2,7\n", {"task": "regress"}, "line 3: y '7"),
        ("x,y\n1,0\n2,NA\n3,1\n", {"task": "classify"}, "holds 'NA'"),
        ("1,2.5\nx,y\n1,0.5\n2,1.5\n", {}, "line 1 looks like a record above the header"),
        ("id,x,y\na,1,0.5\nb,2,1.5\nMean,1.5,1\n", {"ignore": ["id"]}, "line 4 could be a total"),
        ("x,y\n1,0.5\n2,1.5\n4,0.25\n7,2.25\n", {}, "line 5 could be a total"),
    ],
)
def test_no_record_is_dropped_or_retyped(text, keys, message, learnt):
    with pytest.raises(wa.InputError, match=re.escape(message)):
        learnt(text, **keys)


def test_a_total_is_left_out_when_that_is_asked(learnt):
    text = "id,x,y\na,1,0.5\nb,2,1.5\nTotal,3,\n"
    assert learnt(text, ignore=["id"], reading={"totals": True}) == ([[1, 2]], [0.5, 1.5])


def test_predict_reads_only_the_features_and_says_so(capsys):
    (network := posed(FRAME.to_csv(), n_steps=5).run()).save("network.h5")
    Path("new.csv").write_text("id;X;y\n#1;0,5;\n#2;7;?\n")
    assert main(["predict", "network.h5", "new.csv", "-o", "out.csv", "--json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["read"]
    assert row["read_as"] == "2 rows of X; 2 rows start with #; columns 'id', 'y' left out; decimal commas"
    np.testing.assert_allclose(
        pd.read_csv("out.csv").iloc[:, 1:], network.probabilities(network.outputs([[0.5], [7]]))
    )


def test_runs_whose_names_are_equal_as_numbers_stay_apart():
    rows = [f"{run},{t},{k + t / 8},?" for k, run in enumerate(["1.1", "1.10", "02", "10"]) for t in range(3)]
    Path("runs.csv").write_text("\n".join(["run,t,x,note", *rows]))
    assert read_trajectories("runs.csv", "x", run="run").states[:, 0, 0].tolist() == [0, 1, 2, 3]
