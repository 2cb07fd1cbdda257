"""The paper's claims, each tested by an experiment that could have gone against it."""

from collections.abc import Callable

from crossbandit.experiments.studies import baselines, beyond, proof, scaling
from crossbandit.experiments.studies.lab import Lab, Study

STUDIES: dict[str, Callable[[Lab], Study]] = {
    "together": baselines.together,
    "horizon": scaling.horizon,
    "alpha": scaling.alpha,
    "arms": scaling.arms,
    "contexts": scaling.contexts,
    "loopless": proof.loopless,
    "conditions": proof.conditions,
    "tuning": baselines.tuning,
    "stress": baselines.stress,
    "weak": beyond.weak,
    "changing": beyond.changing,
}

__all__ = ["STUDIES", "Lab", "Study"]
