"""Decisions whose feedback is censored but reusable: cross-learning bandits on graphs, and first-price bidding."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crossbandit.auctions.bidder import Bidder as Bidder
    from crossbandit.auctions.bids import Bid as Bid
    from crossbandit.auctions.live.campaigns.budget import Budget as Budget
    from crossbandit.auctions.merging import merge as merge
    from crossbandit.auctions.offline.assess import assess as assess
    from crossbandit.auctions.offline.fit import fit as fit
    from crossbandit.auctions.offline.predict import suggest as suggest
    from crossbandit.auctions.quantities import Landscape as Landscape
    from crossbandit.checkpoint import load as load
    from crossbandit.errors import InputError as InputError
    from crossbandit.experiments import simulate as simulate
    from crossbandit.experiments.replays import replay as replay
    from crossbandit.graphs import FeedbackGraph as FeedbackGraph
    from crossbandit.learners import AdaptiveLearner as AdaptiveLearner
    from crossbandit.learners import ArmElimination as ArmElimination
    from crossbandit.learners import CrossLearningUCB as CrossLearningUCB
    from crossbandit.learners import Decision as Decision
    from crossbandit.learners import EpochLearner as EpochLearner
    from crossbandit.learners import Exp3G as Exp3G
    from crossbandit.learners import KnownDistributionLearner as KnownDistributionLearner
    from crossbandit.learners import PerContextLearner as PerContextLearner
    from crossbandit.learners import RegressionLearner as RegressionLearner
    from crossbandit.learners import TsallisINF as TsallisINF
    from crossbandit.learners import UniformLearner as UniformLearner
    from crossbandit.reports.regret import plot as plot

# Names load on first use, because importing Numba would make `crossbandit --help` slow.
_HOMES = {
    "AdaptiveLearner": "learners",
    "ArmElimination": "learners",
    "Bid": "auctions.bids",
    "Bidder": "auctions.bidder",
    "Budget": "auctions.live.campaigns.budget",
    "CrossLearningUCB": "learners",
    "Decision": "learners",
    "EpochLearner": "learners",
    "Exp3G": "learners",
    "FeedbackGraph": "graphs",
    "InputError": "errors",
    "KnownDistributionLearner": "learners",
    "Landscape": "auctions.quantities",
    "PerContextLearner": "learners",
    "RegressionLearner": "learners",
    "TsallisINF": "learners",
    "UniformLearner": "learners",
    "assess": "auctions.offline.assess",
    "fit": "auctions.offline.fit",
    "load": "checkpoint",
    "merge": "auctions.merging",
    "plot": "reports.regret",
    "replay": "experiments.replays",
    "simulate": "experiments",
    "suggest": "auctions.offline.predict",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'crossbandit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"crossbandit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
