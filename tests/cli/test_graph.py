import json

import networkx as nx
import pytest
from typer.testing import CliRunner

from crossbandit import InputError
from crossbandit.cli import app


def describe(*arguments):
    return CliRunner().invoke(app, ["graph", *map(str, arguments)], catch_exceptions=False).stdout


def test_a_named_graph():
    text = describe("cliques", "--arms", 32, "--groups", 4, "--horizon", 65536)
    assert "Independence number: 4\n" in text
    assert "= 953," in text
    assert json.loads(describe("apple-tasting", "--json"))["loopless_arms"] == ["1"]


@pytest.mark.parametrize(
    "text",
    [
        "1 2\n2 10\n10 10\n",
        "\ufeff# a path\r\n1,2\r\n\r\n2;10;\r\n10\t10",
        "played,revealed\n1,2\n2.0,10\n1E+1,10\n",
        "My graph\n\nTarget;Source;note\n2;1;a\n10;2;b\n10;10;c\n",
    ],
)
def test_edge_lists_as_people_write_them(tmp_path, text):
    (tmp_path / "edges.csv").write_bytes(text.encode())
    facts = json.loads(describe(tmp_path / "edges.csv", "--json"))
    assert (facts["arms"], facts["edges"], facts["independence_number"]) == (3, 3, 2)
    assert (facts["observability"], facts["poorly_observed_arms"], facts["regret_scale"]) == ("none", ["1", "2"], None)


def test_a_networkx_file(tmp_path):
    nx.write_edgelist(nx.petersen_graph(), tmp_path / "petersen.txt")
    assert "add --self-loops" in describe(tmp_path / "petersen.txt", "--undirected")
    facts = json.loads(describe(tmp_path / "petersen.txt", "--undirected", "--self-loops", "--json"))
    assert (facts["edges"], facts["observability"], facts["independence_number"]) == (40, "strong", 4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\nb,c\n", "header that names the columns"),
        ("1,0,0\n0,1,0\n0,0,1\n", "header"),
        ("from,to\na,b\nc,\n", "row 3: the column to is empty"),
        ("from,to\n1,2\n2,n/a\n", "also has 'n/a'"),
        ("from,to\nlow,high\nHigh,low\n", "both 'High' and 'high'"),
        ("from,to\n", "0 arms"),
        (None, "neither a file nor"),
    ],
)
def test_bad_edge_lists(tmp_path, text, cause):
    if text:
        (tmp_path / "edges.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        describe(tmp_path / "edges.csv")
