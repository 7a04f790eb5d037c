import numpy as np
import pytest

from intervalq.models.errors import InputError
from intervalq.models.files.csv_input import read_table

FORMS = {
    "clean": "a,b\n1.5,-2\n0.25,3e2\n",
    "bom and crlf": "\ufeffa,b\r\n1.5,-2\r\n0.25,3e2\r\n",
    "cr": "a,b\r1.5,-2\r0.25,3e2",
    "decimal commas": "a;b\n1,5;-2\n0,25;3,0e2\n",
    "quoted decimal commas": 'a,b\n"1,5",-2\n"0,25",300\n',
    "tabs": "a\tb\n1.5\t-2\n0.25\t300\n",
    "pipes": "\n   a |    b | \n 1.5 |   -2 | \n0.25 |  300 | \n",
    "spaces": "   a     b\n 1.5    -2 \n0.25   300\n",
    "case, spaces and order": " B , A \n-2, 1.5 \n300, 0.25\n",
    "title and blank rows": "Flight 7, a test\n\na,b\n\n1.5,-2\n  \n0.25,300\n,\n",
    "other columns": 'a,note,b\n1.5,"x,\ny",-2\n0.25,,300\n',
    "trailing separators": "a,b\n1.5,\N{MINUS SIGN}2,\n0.25,300,\n",
}

FAULTS = {
    "": "empty",
    "a,b\n": "no rows",
    "x,y\n1,2\n": "no line near the top",
    "a,c\n1,2\n": "line 1: the header lacks b",
    "a,b,a\n1,2,3\n": 'which column is "a"',
    "a,b\ndeg,deg\n1,2\n": 'line 2, column a: "deg" is not a number',
    "a,b\n1,2\n\n3,\n": 'line 4, column b: "" is not a number',
    "a,b\n1,nan\n": "not finite",
    "a,b\n1,5,2,5\n": "line 2: it has 4 cells",
    "a,b,c\n1,2\n": "line 2: it has 2 cells",
    "a;b\n1.234;0,5\n": "one decimal mark",
    'a,b,c\n1,2,"open\n3,4,x\n': "quotes",
}


def table(tmp_path, text, *arguments, encoding="utf-8", **options):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode(encoding))
    return read_table(path, *arguments, **options)


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_clean_numbers(tmp_path, form):
    assert table(tmp_path, FORMS[form], ["a", "b"]).matrix(["a", "b"]).tolist() == [[1.5, -2], [0.25, 300]]


@pytest.mark.parametrize("text", FAULTS)
def test_a_fault_is_named(tmp_path, text):
    with pytest.raises(InputError, match=f"table.csv: .*{FAULTS[text]}"):
        table(tmp_path, text, ["a", "b"])


def test_names_that_differ_only_in_case_are_kept_apart(tmp_path):
    assert table(tmp_path, "V,v\n1,2\n", ["v", "V"]).matrix(["v", "V"]).tolist() == [[2, 1]]
    with pytest.raises(InputError, match="lacks v"):
        table(tmp_path, "V,w\n1,2\n", ["v", "V"])


def test_gaps_and_optional_columns(tmp_path):
    columns = table(tmp_path, "20 °C\nt,b\n0,\n\n1,n/a\n2,4\n", ["t"], ["a", "b"], gaps=True, encoding="cp1252")
    assert list(columns.values) == ["t", "b"]
    np.testing.assert_array_equal(columns.values["b"], [np.nan, np.nan, 4])
    assert columns.lines.tolist() == [3, 5, 6]


def test_a_long_table_keeps_every_digit(tmp_path):
    values = np.random.default_rng(0).normal(size=25_000).tolist()
    assert table(tmp_path, "a\n" + "\n".join(map(repr, values)), ["a"]).values["a"].tolist() == values
