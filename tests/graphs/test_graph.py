import itertools

import networkx as nx
import numpy as np
import pytest

from crossbandit import FeedbackGraph, InputError
from crossbandit.graphs.cover import empty_cover
from crossbandit.graphs.independence import independence_bounds


def brute_force_alpha(adjacency):
    joined = (adjacency | adjacency.T) & ~np.eye(len(adjacency), dtype=bool)
    subsets = np.array(list(itertools.product([0, 1], repeat=len(adjacency))))
    return subsets[((subsets @ joined) * subsets).sum(axis=1) == 0].sum(axis=1).max()


def test_alpha_equals_brute_force_and_a_cut_search_brackets_it():
    generator = np.random.default_rng(0)
    inexact = 0
    for _ in range(300):
        arms = generator.integers(1, 13)
        adjacency = generator.random((arms, arms)) < generator.random() * 0.6
        alpha = brute_force_alpha(adjacency)
        assert FeedbackGraph(adjacency).independence_bounds == (alpha, alpha)
        for work in (0, 8, 25):
            lower, upper = independence_bounds(adjacency, work)
            assert lower <= alpha <= upper
            inexact += lower < upper
    assert inexact > 10


@pytest.mark.parametrize("density", [0.03, 0.1, 0.4])
def test_alpha_equals_the_largest_clique_of_the_complement(density):
    graph = FeedbackGraph.random(45, density)
    complement = nx.complement(nx.Graph(graph.adjacency | graph.adjacency.T))
    assert graph.independence_bounds == (nx.max_weight_clique(complement, weight=None)[1],) * 2


@pytest.mark.parametrize(
    ("graph", "alpha"),
    [
        (FeedbackGraph.bandit(1000), 1000),
        (FeedbackGraph.complete(1000), 1),
        (FeedbackGraph.cliques(1000, 7), 7),
        (FeedbackGraph.ordered_up(1000), 1),
        (FeedbackGraph.ordered_down(1000), 1),
        (FeedbackGraph.loopless(1000), 1),
        (FeedbackGraph.apple_tasting(), 1),
        (FeedbackGraph.from_networkx(nx.petersen_graph(), self_loops=True), 4),
        (FeedbackGraph.from_networkx(nx.cycle_graph(301), self_loops=True), 150),
    ],
)
def test_known_graphs(graph, alpha):
    assert (graph.observability, graph.independence_number, graph.independence_is_exact) == ("strong", alpha, True)


def test_a_hard_graph_gets_a_bound_that_is_marked_as_one():
    graph = FeedbackGraph.random(400, 0.02)
    assert not graph.independence_is_exact
    assert graph.independence_bounds[0] < graph.independence_number < graph.arms / 2


def test_edges_point_from_the_arm_played_to_the_arm_revealed():
    directed = nx.DiGraph([("a", "b"), ("b", "b")])
    assert FeedbackGraph.from_networkx(directed) == FeedbackGraph.from_edges([(0, 1), (1, 1)])
    assert FeedbackGraph.from_edges([(0, 1), (1, 1)]).adjacency.tolist() == [[False, True], [False, True]]
    assert FeedbackGraph.ordered_up(4).revealed(2).tolist() == [2, 3]
    assert FeedbackGraph.ordered_down(4).revealed(2).tolist() == [0, 1, 2]


def test_observability():
    revealing_action = FeedbackGraph([[1, 1, 1], [0, 0, 0], [0, 0, 0]])
    assert (revealing_action.observability, revealing_action.poorly_observed_arms) == ("weak", [1, 2])
    assert FeedbackGraph([[1, 0], [0, 0]]).observability == "none"
    assert FeedbackGraph.random(9, 0.2, loopless=3).loopless_arms == [0, 1, 2]
    assert revealing_action == FeedbackGraph.revealing_action(3)


def test_a_cover_reveals_every_arm_that_can_be_and_is_nearly_the_smallest():
    generator = np.random.default_rng(0)
    for _ in range(100):
        graph, cover = FeedbackGraph(generator.random((6, 6)) < generator.random()), empty_cover(6)
        size, adjacency = cover.find(graph.adjacency), graph.adjacency
        seen = adjacency.any(axis=0)
        assert np.array_equal(cover.revealer >= 0, seen)
        assert adjacency[cover.revealer[seen], seen.nonzero()[0]].all()
        assert cover.weak.nonzero()[0].tolist() == graph.poorly_observed_arms
        sets = np.array(list(np.ndindex((2,) * 6)))
        smallest = sets[((sets @ adjacency > 0) == seen).all(axis=1)].sum(axis=1).min()
        assert size <= max(len(set(cover.revealer[seen])), 1) <= smallest + 1


@pytest.mark.parametrize(
    ("graph", "most_runs"),
    [
        (FeedbackGraph.cliques(40, 3), 40),
        (FeedbackGraph.ordered_up(40), 40),
        (FeedbackGraph.loopless(40), 80),
        (FeedbackGraph.random(40, 0.05, loopless=2), 180),
        (FeedbackGraph.random(40, 0.5), 0),
        (FeedbackGraph([[0]]), 0),
    ],
)
def test_the_compiled_form_agrees_with_the_matrix(graph, most_runs):
    compiled, observed = graph.compiled(), np.empty(graph.arms)
    play = np.random.default_rng(0).dirichlet(np.ones(graph.arms))
    compiled.observation_probabilities(play, observed)
    assert observed == pytest.approx(play @ graph.adjacency)
    assert len(compiled.runs) <= most_runs
    for arm in range(graph.arms):
        assert compiled.targets[compiled.span(arm)].tolist() == graph.revealed(arm).tolist()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: FeedbackGraph([[1, 0]]), "square"),
        (lambda: FeedbackGraph([[1, 0], [1]]), "square"),
        (lambda: FeedbackGraph([[np.nan]]), "0 and 1"),
        (lambda: FeedbackGraph([["1"]]), "0 and 1"),
        (lambda: FeedbackGraph(np.zeros((0, 0))), "number of arms"),
        (lambda: FeedbackGraph.complete(10**9), "10,000"),
        (lambda: FeedbackGraph.cliques(4, 5), "groups"),
        (lambda: FeedbackGraph.random(4, 1.5), "density"),
        (lambda: FeedbackGraph.from_edges([(0, -1)]), "edge's arm"),
        (lambda: FeedbackGraph.from_edges([(0, 2)], arms=2), "edge's arm"),
        (lambda: FeedbackGraph.from_edges([0, 2]), "pairs"),
    ],
)
def test_bad_graphs(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
