"""Decisions whose feedback is censored but reusable: cross-learning bandits on graphs, and first-price bidding."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crossbandit.checkpoint import load as load
    from crossbandit.errors import InputError as InputError

# Names load on first use, because importing Numba would make `crossbandit --help` slow.
_HOMES = {
    "AdaptiveLearner": "learners",
    "Bid": "auctions.bids",
    "Bidder": "auctions.bidder",
    "Budget": "auctions.budget",
    "CrossLearningUCB": "learners",
    "Decision": "learners",
    "EpochLearner": "learners",
    "FeedbackGraph": "graphs",
    "InputError": "errors",
    "KnownDistributionLearner": "learners",
    "PerContextLearner": "learners",
    "UniformLearner": "learners",
    "assess": "auctions.assessing",
    "suggest": "auctions.pricing",
    "fit": "auctions.fitting",
    "merge": "auctions.merging",
    "plot": "reports.regret",
    "replay": "experiments.replays",
    "simulate": "experiments",
    "load": "checkpoint",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'crossbandit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"crossbandit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
