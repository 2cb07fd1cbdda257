"""A graph from the name of its family, or from an edge-list file."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from crossbandit.errors import InputError
from crossbandit.graphs.graph import MAX_ARMS, FeedbackGraph

_HEADERS = (("played", "revealed"), ("source", "target"), ("from", "to"))
_NUMBERED_EDGE = re.compile(r"(\d+)[\s,;]+(\d+)[\s,;]*(?:\{.*\})?")  # NetworkX writes attributes in braces


def find_graph(
    source: str, arms: int, groups: int, density: float, *, self_loops: bool = False, undirected: bool = False
) -> tuple[FeedbackGraph, list[str]]:
    """The graph, and its arms' names."""
    families: dict[str, Callable[[], FeedbackGraph]] = {
        "bandit": lambda: FeedbackGraph.bandit(arms),
        "complete": lambda: FeedbackGraph.complete(arms),
        "cliques": lambda: FeedbackGraph.cliques(arms, groups),
        "ordered-up": lambda: FeedbackGraph.ordered_up(arms),
        "ordered-down": lambda: FeedbackGraph.ordered_down(arms),
        "loopless": lambda: FeedbackGraph.loopless(arms),
        "apple-tasting": FeedbackGraph.apple_tasting,
        "revealing-action": lambda: FeedbackGraph.revealing_action(arms),
        "random": lambda: FeedbackGraph.random(arms, density),
    }
    if family := families.get(source.lower().replace("_", "-")):
        graph = family()
        names = [str(arm) for arm in range(graph.arms)]
    elif Path(source).is_file():
        graph, names = read_edge_list(Path(source))
    else:
        raise InputError(f"{source!r} is neither a file nor one of these graphs: {', '.join(families)}")
    adjacency = graph.adjacency | (graph.adjacency.T & undirected)
    adjacency.flat[:: graph.arms + 1] |= self_loops
    return FeedbackGraph(adjacency), names


def read_edge_list(path: Path) -> tuple[FeedbackGraph, list[str]]:
    """Bare pairs of numbers, or a table with a header. The arms are those that the edges name, in natural order."""
    edges = _numbered_edges(path) or _table_edges(path)
    names = sorted({name for edge in edges for name in edge}, key=lambda name: (len(name) * name.isdecimal(), name))
    if not 0 < len(names) <= MAX_ARMS:
        raise InputError(f"{path} names {len(names):,} arms, and a graph has from 1 to {MAX_ARMS:,}")
    _refuse_slips(path, names)
    arm = {name: index for index, name in enumerate(names)}
    return FeedbackGraph.from_edges([(arm[played], arm[revealed]) for played, revealed in edges]), names


def _spelling(cell: str) -> str:
    """One spelling for each name, and for each whole number, which a spreadsheet may write as 1.0."""
    name = unicodedata.normalize("NFKC", cell).strip()
    with suppress(ValueError):
        if float(name).is_integer() and 0 <= float(name) < 2**53:
            return str(int(float(name)))
    return name


def _refuse_slips(path: Path, names: list[str]) -> None:
    """A mistyped name would silently be a new arm."""
    words = [name for name in names if not name.replace(".", "", 1).lstrip("-").isdecimal()]
    if 0 < len(words) < len(names):
        raise InputError(f"{path} numbers its arms, but also has {words[0]!r}: use only numbers, or only names")
    first: dict[str, str] = {}
    for name in words:
        if (other := first.setdefault(name.casefold().rstrip("."), name)) != name:
            raise InputError(f"{path} has both {other!r} and {name!r}: spell them alike, or give them distinct names")


def _numbered_edges(path: Path) -> list[tuple[str, str]]:
    """Empty unless every line is a pair of numbers or a comment, since anything else might be a header."""
    edges = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in filter(None, (line.partition("#")[0].strip(" \t\n,;") for line in file)):
            if not (match := _NUMBERED_EDGE.fullmatch(line)):
                return []
            edges.append((_spelling(match[1]), _spelling(match[2])))
    return edges


def _table_edges(path: Path) -> list[tuple[str, str]]:
    from crossbandit.tables import Column, Table

    table = Table(path)
    header = next((pair for pair in _HEADERS if all(map(table.has, pair))), None)
    if header is None:
        raise InputError(
            f"{path} needs two arm numbers on every line, or a header that names the columns played and revealed "
            f"(or source and target, or from and to). Columns found: {', '.join(map(repr, table.columns))}"
        )
    edges: list[tuple[str, str]] = []
    for batch in table.batches([Column(name, "text") for name in header]):
        ends = [[_spelling(text.names[code]) for code in text.codes] for text in map(batch.text, header)]
        for column, names in zip(header, ends, strict=True):
            if "" in names:
                raise InputError(f"{batch.where(names.index(''))}: the column {column} is empty")
        edges += zip(*ends, strict=True)
    return edges
