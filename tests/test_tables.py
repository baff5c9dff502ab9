"""Tables of numbers. Each is read rightly, or refused with the option that settles it."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wadmm as wa
from wadmm.cli import main
from wadmm.files import sheets

TABLE = [[0, 1.5, 2], [3, 0.25, 1000]]
BINS = [5, 9, 3, 1]


def read(text, encoded="utf-8", **options):
    Path("table.csv").write_bytes(text.encode(encoded))
    return wa.File("table.csv", **options).read().values.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "0,1.5,2\n3,0.25,1000",
        "\ufeff0,1.5,2\r\n3,0.25,1e3\r\n\r\n",
        "0;1,5;2\n3;0,25;1000\n",
        "0, 1.5, 2\n3, 0.25, 1000\n",
        "0;1,5;2\n3;0,25;1.000\n",
        "0;1,5;2\n3;0,25;1\u00a0000\n",
        '0,1.5,2\n3,0.25,"1,000"\n',
        "0\t1.5\t2\n3\t.25\t1000\n",
        "  0   1.5  2\n  3  0.25  1000\n",
        "0 1,5 2\n3 0,25 1000\n",
        "# 2 rows of 3\n0 1.5 2\n# 1 more here\n3 0.25 1000\n",
        'Survey of 2026, north field\n\nA,B,C\n"0","1.5","2"\n,,\n3, 0.25, 1000\n',
        "Run,7\nA,B,C\n0,1.5,2\n3,0.25,1000\n",
        "Survey,,\nRun,7,\n,,\n0,1.5,2\n3,0.25,1000\n",
        "# counts\n,0,1.5,2,\n,3,0.25,1000,\n",
        ",0,1,2\n0,0,1.5,2\n1,3,0.25,1000\n",
        "0,1,2\n0.0,1.5,2.0\n3.0,0.25,1000.0\n",
        '"","V1","V2","V3"\n"1",0,1.5,2\n"2",3,0.25,1000\n',
        '"V1" "V2" "V3"\n"4" 0 1.5 2\n"9" 3 0.25 1000\n',
        "0,1.5,2,checked\n3,0.25,1000,\n",
        '0,1.5,2,"checked,\ntwice; today"\n3,0.25,1000,\n',
        "site,a,b,c\nnorth,0,1.5,2\nsouth,3,0.25,1000\n",
        "site,a,b,c\n#1,0,1.5,2\n#2,3,0.25,1000\n",
        "age,a,b,c\n<5,0,1.5,2\n5-10,3,0.25,1000\n",
        "plot 1 of 2,0,1.5,2\nplot 2 of 2,3,0.25,1000\n",
    ],
)
def test_tables_as_people_save_them(text):
    assert read(text) == TABLE


@pytest.mark.parametrize(
    "text",
    [
        "5,9,3,1",
        "5,9,3,1,\n",
        "5, 9, 3, 1\n",
        'Survey\n""\ncount\n5\n9\n3\n1\n',
        "Survey\na,5\nb,9\nc,3\nd,1\n",
        "5\n9\n3\n1\n",
        "5\r\r\n9\r\r\n3\r\r\n1\r\r\n",
        "Survey 2026\n\ncount\n5\n9\n3\n1\n",
        "<5,5-10,10-20,more\n5,9,3,1\n",
        "bin,count\na,5\nb,9\nc,3\nd,1\n",
        "name,a,b,c,d\nnorth,5,9,3,1\n",
        pd.Series(BINS).to_csv(),
        pd.Series(BINS, [2.5, 7.5, 12.5, 17.5], name="count").to_csv(sep=";", decimal=","),
        '"x"\n"1" 5\n"2" 9\n"3" 3\n"4" 1\n',
    ],
)
def test_vectors_as_people_save_them(text):
    assert read(text) == BINS


@pytest.mark.parametrize("encoded", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_encodings_of_excel(encoded):
    text = "Größe in µm\tPreis €\r\n" + "5\t1\r\n9\t7\r\n" * 2000
    assert read(text, encoded, columns="größe in µm") == [5, 9] * 2000


def test_another_encoding_is_named():
    assert read("высота;вес\n5;1\n9;7\n", "cp1251", encoding="cp1251", columns="вес") == [1, 7]


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        ("x,n\n2.5,5\n7.5,9\n12.5,3\n", ({"index": True}, [5, 9, 3]), [[2.5, 5], [7.5, 9], [12.5, 3]]),
        ("100,5\n1.5,9\n10,3\n", ({"index": True}, [5, 9, 3]), [[100, 5], [1.5, 9], [10, 3]]),
        (
            "1,5,2\n2,9,4\n3,3,1\n",
            ({"index": True}, [[5, 2], [9, 4], [3, 1]]),
            [[1, 5, 2], [2, 9, 4], [3, 3, 1]],
        ),
        ("10,20,30\n5,9,3\n", ({"header": True}, [5, 9, 3]), [[10, 20, 30], [5, 9, 3]]),
        (
            "1,2,5,10,20\n5,9,3,1,2\n",
            ({"header": True}, [5, 9, 3, 1, 2]),
            [[1, 2, 5, 10, 20], [5, 9, 3, 1, 2]],
        ),
        ("0,1,2\n5,9,3\n", ({"header": True}, [5, 9, 3]), [[0, 1, 2], [5, 9, 3]]),
        ("0\n0.5\n0.25\n", ({"header": True}, [0.5, 0.25]), [0, 0.5, 0.25]),
        ("2024\n5\n9\n", ({"header": True}, [5, 9]), [2024, 5, 9]),
        ("site,1,5\nnorth,7,3\n", ({"header": True}, [7, 3]), [[1, 5], [7, 3]]),
        ("bin,n\na,5\nb,9\nTotal,14\n", ({"totals": True}, [5, 9]), [5, 9, 14]),
        ("bin,n\na,5\nb,9\nc,3\nYhteensä,17\n", ({"totals": True}, [5, 9, 3]), [5, 9, 3, 17]),
        ("33.3,33.3,33.3,100\n", ({"totals": True}, [33.3] * 3), [33.3, 33.3, 33.3, 100]),
        ("5,2,7\n9,4,13\n", ({"totals": True}, [[5, 2], [9, 4]]), [[5, 2, 7], [9, 4, 13]]),
        (
            "Anzahl\n0,5\n1,25\n",
            ({"separator": "none"}, [0.5, 1.25]),
            ({"separator": ","}, [[0, 5], [1, 25]]),
        ),
        (
            "7 500\n2 250\n",
            ({"separator": "none"}, [7500, 2250]),
            ({"separator": "space"}, [[7, 500], [2, 250]]),
        ),
        ("950;1.073\n", ({"decimal": "."}, [950, 1.073]), ({"decimal": ","}, [950, 1073])),
        ("950\n1.073\n", ({"decimal": "."}, [950, 1.073]), ({"decimal": ","}, [950, 1073])),
        ("950;1,073\n", ({"decimal": ","}, [950, 1.073]), ({"decimal": "."}, [950, 1073])),
        ("5,9,,,3,1\n", ({"blanks": "zero"}, [5, 9, 0, 0, 3, 1]), ({"blanks": "skip"}, BINS)),
        (",5,9,3,1\n", ({"blanks": "zero"}, [0, *BINS]), ({"blanks": "skip"}, BINS)),
        ("5,9,3,1,,\n", ({"blanks": "zero"}, [*BINS, 0]), ({"blanks": "skip"}, BINS)),
        ("5\n9\n\n3\n1\n", ({"blanks": "zero"}, [5, 9, 0, 3, 1]), ({"blanks": "skip"}, BINS)),
        ('n\n""\n5\n9\n3\n1\n', ({"blanks": "zero"}, [0, *BINS]), ({"blanks": "skip"}, BINS)),
        ("a,5\n# b,9\nc,3\n", ({"comments": True}, [5, 3]), [5, 9, 3]),
    ],
)
def test_two_readings_are_refused_until_an_option_picks_one(text, first, second):
    with pytest.raises(
        wa.InputError, match=r"could be .*, or .* for the first, or .* for the second"
    ) as caught:
        read(text)
    second = second if isinstance(second, tuple) else (dict.fromkeys(first[0], False), second)
    for (options, expected), place in ((first, "first"), (second, "second")):
        ((name, value),) = options.items()
        assert f"{name}={json.dumps(value)} for the {place}" in str(caught.value)
        assert read(text, **options) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("12,<5,30,<5,8\n", "line 1: value 2 '<5' is not a number"),
        ("<5,12,30\n", "line 1: value 1 '<5' is not a number"),
        ("12,five,30\n", "'five' is not a number"),
        ("<5\n12\n30\n", "line 1: value 1 '<5' is not a number"),
        ("NA\n12\n30\n", "line 1: value 1 'NA' is not a number"),
        ("n\nabout 5\n9\n", "line 2: value 1 'about 5' is not a number"),
        ("bin,n\nlow,n/a\nmid,9\ntop,3\n", "line 2: value 2 'n/a' is not a number"),
        ("bin,n\nlow,\nmid,9\ntop,3\n", "line 2: value 2 is missing"),
        ("bin,n\nlow\nmid,9\ntop,3\n", "line 2: value 2 is missing"),
        ("5,9,2\n3,1,7\nSource: a survey\n", "line 3 holds only 'Source: a survey'"),
        ("0,5\n1\n2,25\n", "could be one number"),
        ("12\n#N/A\n30\n", "line 2: value 1 '#N/A' is not a number"),
        ("12\n#####\n30\n", "line 2: value 1 '#####' is not a number"),
        ("12,<5,7\n30,<5,2\n", "line 1: value 2 '<5'"),
        ("n/a,12,7\nn/a,30,2\n", "line 1: value 1 'n/a'"),
        ("a,b,c\n12,,7\n30,,2\n", "line 2: value 2 is missing"),
        ("a,b,c\n12,7,\n30,2,\n", "line 2: value 3 is missing"),
        ("5,9\n1,2,3\n7,1,4\n", "line 1: value 3 is missing"),
        ("north,5,\nsouth,1,2\neast,7,4\n", "line 1: value 3 is missing"),
        (",7,2\n3,4,5\n", "line 1: value 1 is missing"),
        ("bin,mass\n1,5 kg\n2,9 kg\n", "'5 kg' is not a number"),
        ("5\n10²\n", "'10²' is not a number"),
        ("5\n1_0\n", "'1_0' is not a number"),
        ("0,5;0.25\n", "'0.25' is not a number with the decimal comma of the others"),
        ("age,n\n1,5\n2,9\n3+,4\n", "index=true"),
        ('5,9,"about\n3,1,ok\n7,2,ok\n', "opens a quote"),
        ('5,9,"\n3,1,ok\n7,2,"\n', "opens a quote"),
    ],
)
def test_no_value_is_dropped_or_retyped(text, message):
    with pytest.raises(wa.InputError, match=re.escape(message)):
        read(text)


@pytest.mark.parametrize("seed", range(40))
def test_what_pandas_and_numpy_write_is_read_or_refused_and_the_options_settle_it(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 3, 8, 30]), rng.choice([1, 2, 3, 12])
    values = (rng.random(shape) * 10.0 ** rng.integers(1, 5) + 1).round(rng.integers(0, 5))
    values = values if (values % 1).any() else values.astype(int)
    separator, decimal = [(",", "."), (";", ","), ("\t", "."), ("\t", ",")][rng.integers(4)]
    header, index, names = (bool(each) for each in rng.integers(2, size=3))
    frame = pd.DataFrame(values).add_prefix("c" * names)
    text = frame.to_csv(sep=separator, decimal=decimal, header=header, index=index)
    options = {"separator": separator, "decimal": decimal, "header": header, "index": index, "totals": False}
    assert read(text, **options) == values.squeeze().tolist()
    if min(shape) > 2:  # fewer numbers than that can show nothing
        try:
            found = read(text)
        except wa.InputError as error:
            found = "could be" in str(error) and values.tolist()
        assert found == values.tolist()


def test_the_shape_of_the_space_settles_a_doubt():
    grid, ramp = wa.Grid([(0, 1), (0, 1)], (6, 2)), np.c_[np.arange(6.0), np.ones(6)]
    np.savetxt("ramp.csv", ramp, delimiter=",")
    mass = wa.solve([wa.Potential("ramp.csv"), wa.Entropy(1)], grid, tol=1e-9).mass
    np.testing.assert_allclose(mass, np.exp(-ramp) / np.exp(-ramp).sum(), atol=1e-8)
    with pytest.raises(wa.InputError, match="could be coordinates"):
        wa.solve([wa.Potential("ramp.csv"), wa.Entropy(1)], wa.Grid((0, 1), 6))


def test_points_and_costs_are_not_taken_for_coordinates():
    x = np.arange(7.0)
    np.savetxt("cost.csv", abs(x - x[:, None]), "%d", ",")
    np.savetxt("points.csv", np.c_[x / 2, np.sin(x)], delimiter=",", header="x,y", comments="")
    for key in ("cost", "points"):
        Path("a.toml").write_text(f'space.{key} = "{key}.csv"\nsummand = [{{ kind = "entropy" }}]')
        assert main(["run", "a.toml"]) == 0
        assert wa.load("a.h5").mass.shape == (7,)


@pytest.mark.parametrize("ranks", ["1", "2"])
def test_commands_take_the_options_and_say_what_they_read(ranks, capsys):
    Path("a.csv").write_text("Survey\nsize;count\n2,5;5\n7,5;9\n12,5;3\n17,5;1\nTotal;18\n")
    Path("a.toml").write_text(
        '[barycenter]\ninputs = ["a.csv", { file = "a.csv", columns = 2 }]\nindex = true\ntotals = true'
    )
    for command in (
        ["barycenter", "a.csv", "a.csv", "--index", "true", "--totals", "true"],
        ["run", "a.toml"],
    ):
        assert main([*command, "--json", "--ranks", ranks, "-o", "out.h5"]) == 0
        (row,) = json.loads(capsys.readouterr().out)["read"]
        assert row["file"].endswith("a.csv")
        assert (
            row["read_as"]
            == "4 values; a header on line 2; titles on line 1; column 'size' left out; a total in line 7"
        )
        np.testing.assert_allclose(wa.load("out.h5").mass, wa.barycenter([BINS]).mass, atol=1e-4)


def test_a_long_row_and_the_limit(monkeypatch):
    values = np.random.default_rng(0).random(30_000).tolist()
    assert read(",".join(map(str, values))) == values
    monkeypatch.setattr(sheets, "MOST_BYTES", 1000)
    with pytest.raises(wa.InputError, match="over the limit of 1,000 bytes"):
        wa.File("table.csv").read()


@pytest.mark.parametrize(
    "options", [{"header": "yes"}, {"decimal": ";"}, {"skip": -1}, {"encoding": "morse"}]
)
def test_bad_options(options):
    with pytest.raises(wa.InputError, match=next(iter(options))):
        wa.File("table.csv", **options)
