"""Other bandit libraries set up as bidders, and the settings to search for each.

Each sees a band of value as its context and chooses among the first `arms` levels of bid, which are those under the
value. A bidder here is a function of (band, arms, payoff) that plays one round: it calls `payoff(arm)` once, and learns
from the answer, which is surplus over value.
"""

import itertools
import random
from collections import defaultdict
from functools import cache

import gittins
import vowpalwabbit
from mabwiser.mab import MAB, LearningPolicy
from river import bandit


def river(levels, seed, policy, **settings):
    """It has no contexts but linear ones, so each band gets a policy of its own."""
    policies = defaultdict(lambda: getattr(bandit, policy)(seed=seed, **settings))
    allowed = [list(range(arms)) for arms in range(levels + 1)]

    def play(band, arms, payoff):
        arm = policies[band].pull(allowed[arms])
        policies[band].update(arm, payoff(arm))

    return play


def mabwiser(levels, seed, policy, **settings):
    """A bandit for each band. It cannot mask arms or favour untried ones, so both are done here, on its scores."""
    bandits = defaultdict(lambda: MAB(list(range(levels)), getattr(LearningPolicy, policy)(**settings), seed=seed))
    tried = defaultdict(int)

    def play(band, arms, payoff):
        if tried[band] < arms:
            arm, tried[band] = tried[band], tried[band] + 1
        else:
            arm = max(range(arms), key=bandits[band].predict_expectations().get)
        bandits[band].partial_fit([arm], [payoff(arm)])

    return play


def gittins_bidder(levels, seed, **settings):
    state, clock = gittins.create(bits=14, horizon=10.0, **settings), itertools.count()
    allowed = [[(str(arm), {}) for arm in range(arms)] for arms in range(levels + 1)]
    salt = f"benchmark{seed or ''}"
    context = cache(lambda band: {"band": str(band)})

    def play(band, arms, payoff):
        now = float(next(clock))
        record = gittins.decide(state, context(band), allowed[arms], now, salt)
        gittins.learn(state, record.decision_id, payoff(record.chosen), now)

    return play


def vowpal_wabbit(levels, seed, explore):
    """Examples are parsed once and reused, which gives the same bids as passing text, several times faster."""
    workspace = vowpalwabbit.Workspace(f"--cb_explore_adf -q UA {explore} --quiet")
    rng = random.Random(seed)

    @cache
    def examples(band, arms):
        return workspace.parse([f"shared |U band{band}", *(f"|A bid{arm}" for arm in range(arms))])

    def play(band, arms, payoff):
        offer = examples(band, arms)
        chances = workspace.predict(offer)
        (arm,) = rng.choices(range(arms), chances)
        labelled = workspace.parse(["shared |U", f"0:{-payoff(arm)}:{chances[arm]} |A bid{arm}"])
        workspace.learn([*offer[: arm + 1], labelled[1], *offer[arm + 2 :]])
        workspace.finish_example(labelled)

    return play


def grid(**choices):
    return [dict(zip(choices, chosen, strict=True)) for chosen in itertools.product(*choices.values())]


LEVELS = (20, 48)
_EXPLORERS = [
    *(f"--squarecb --gamma_scale {scale}" for scale in (3, 10, 30, 100, 300, 1000)),
    "--squarecb --gamma_scale 100 --learning_rate 0.1",
    "--epsilon 0.02",
    "--softmax --lambda 100",
]
# By the name of the package. MABWiser gets fewer settings because each takes ten times as long.
PEERS = {
    "river": (
        river,
        grid(levels=LEVELS, policy=["UCB"], delta=[0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2])
        + grid(levels=LEVELS, policy=["EpsilonGreedy"], epsilon=[0.01, 0.03], burn_in=[1, 20]),
    ),
    "gittins": (
        gittins_bidder,
        grid(levels=LEVELS, epsilon=[0.01, 0.05, 0.15], forgetfulness=[0.999, 0.9999, 0.99999]),
    ),
    "vowpalwabbit": (vowpal_wabbit, grid(levels=LEVELS, explore=_EXPLORERS)),
    "mabwiser": (
        mabwiser,
        grid(levels=LEVELS, policy=["UCB1"], alpha=[0.02, 0.05])
        + grid(levels=[20], policy=["EpsilonGreedy"], epsilon=[0.03]),
    ),
}
