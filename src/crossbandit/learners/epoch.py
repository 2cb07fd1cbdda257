"""Algorithm 2 of Huang & Huang: cross-learning on a graph when the distribution of contexts is unknown.

Time is cut into epochs of L rounds. Epoch e has a snapshot s_e of the policy, taken two epochs before, and it thins
what it observes until arm a is kept at the fixed rate w_e(a) = E_c[s_e(c, N_in(a))] / 2. That rate can be estimated
during the epoch before. Rounds come in pairs: a coin picks one to estimate the next rates, the other the losses.

The paper proves regret Õ(√(αT)) for `theory` tuning. The `practical` tuning, the exact form of the correction for
loopless arms, features, and late or missing outcomes are ours, and have no proof: see docs/algorithms.md.
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit, draws
from crossbandit.checks import whole_number
from crossbandit.errors import InputError
from crossbandit.graphs.compiled import CompiledGraph
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.learners import maths, tickets
from crossbandit.learners.base import FIRST_HORIZON, Learner, strongly_observable
from crossbandit.learners.inputs import DEFAULT, override
from crossbandit.learners.sums import LossSums, contexts_of, loss_sums, table
from crossbandit.learners.tickets import Arms, Floats, Mask

Tuning = Literal["practical", "theory"]
LIVE = 0  # the copy of L̂ that learns; copies 1 and 2 hold snapshots
FREQUENCY_ROUND = tickets.FLAG
_LEAST_RATE = 1e-15  # keeps a weight finite when the user sets γ to 0


@_jit.inline
def confidence(arms: int, horizon: int) -> float:
    """The proof's logarithmic term ι."""
    return 2 * math.log(8.0 * arms * horizon * horizon)


@_jit.inline
def constants(arms: int, alpha: int, horizon: int, theory: bool) -> tuple[int, float, float]:
    """The epoch length L, the implicit exploration γ and the learning rate η."""
    scale = math.sqrt(alpha * float(horizon) / maths.log_arms(arms))
    if not theory:  # L is a quarter of the scale, so that the policy moves little within an epoch
        return 2 * max(1, int(scale / 8 + 0.5)), 0.5 / scale, 1 / scale
    iota = confidence(arms, horizon)
    length = 2 * max(1, int(math.sqrt(iota) * scale / 2 + 0.5))
    gamma = 16 * iota / length
    # The first term is the paper's η, and the second is the bound that its Lemma 10 needs.
    return length, gamma, min(gamma / (2 * (2 * length * gamma + iota)), math.log(2) / (5 * length))


class EpochTuning(NamedTuple):
    alpha: int
    theory: bool
    corrects: bool
    doubles: bool
    learning_rate: float  # these three are DEFAULT unless the user set them
    implicit_exploration: float
    epoch_length: int


@_jit.state
class EpochState(NamedTuple):
    graph: CompiledGraph
    sums: LossSums
    tuning: EpochTuning
    key: int
    clock: NDArray[Any]  # one record: see `epoch_state`
    rates: Floats  # ŵ_e
    next_play: Floats  # this epoch's estimate of E_c[s_{e+1}(c, ·)] / 2
    held_ticket: Floats  # an outcome that waits for the end of its pair
    held_losses: Floats
    scratch: Floats

    def policy(self, context: Floats, available: Mask, ticket: Floats) -> None:
        clock, play = self.clock[0], tickets.parts(ticket, self.graph.arms)[0]
        if self.horizon_is_over():
            maths.uniform(available, play)
        else:
            self.follow_or_fall_back(
                clock.next_snapshot if self.epoch_is_over() else clock.snapshot, context, available, play
            )

    def follow_or_fall_back(self, copy: int, context: Floats, available: Mask, play: Floats) -> bool:
        """Write q, leave the snapshot's policy in `scratch[0]`, and say whether q fell back to it."""
        clock, snapshot = self.clock[0], self.scratch[0]
        self.sums.policy(LIVE, clock.learning_rate, context, available, play)
        self.sums.policy(copy, clock.learning_rate, context, available, snapshot)
        strayed = False
        for arm in range(len(play)):
            strayed |= 2 * play[arm] < snapshot[arm]
        if strayed:
            maths.copy(snapshot, play)
        return strayed

    def choose(self, context: Floats, available: Mask, ticket: Floats) -> int:
        """Play a round, and fill in its ticket. At least one arm must be available."""
        clock, arms = self.clock[0], self.graph.arms
        if self.horizon_is_over():
            self.restart(2 * clock.horizon)
        if self.epoch_is_over():
            self.next_epoch()
        clock.fallbacks += self.follow_or_fall_back(clock.snapshot, context, available, tickets.parts(ticket, arms)[0])

        counter = clock.rounds * (arms + 2)
        arm = tickets.issue(ticket, arms, context, clock.rounds, draws.uniform(self.key, counter))
        first_of_pair = clock.step % 2 == 0
        if first_of_pair:
            clock.loss_round_first = draws.uniform(self.key, counter + 1) < 0.5
        if clock.epoch > 1 and first_of_pair == clock.loss_round_first:
            self.weigh(ticket, self.scratch[0], counter + 2)
        else:
            ticket[FREQUENCY_ROUND] = 1.0
        clock.rounds += 1
        clock.step += 1
        return arm

    def horizon_is_over(self) -> bool:
        clock = self.clock[0]
        return bool(self.tuning.doubles and clock.rounds - clock.started >= clock.horizon)

    def epoch_is_over(self) -> bool:
        """After L rounds, unless outcomes are late or missing: it then lasts until as many have come."""
        clock = self.clock[0]
        if clock.step < clock.epoch_length or clock.step % 2:
            return False
        return bool(maths.total(self.next_play) > 0.5 - 0.25 / clock.epoch_length)  # half a round's share, for rounding

    def count_frequency(self, ticket: Floats) -> None:
        """Done when the outcome comes, so that ŵ describes the contexts that are learned from, and no others.

        In the first epoch every round is a frequency round, so each counts for half as much.
        """
        clock, upcoming = self.clock[0], self.scratch[0]
        play, _, context = tickets.parts(ticket, self.graph.arms)
        self.sums.read(clock.next_snapshot, context[: self.sums.contexts.length()], upcoming)
        maths.exponential_weights(upcoming, clock.learning_rate, play)
        share = (1.0 if clock.epoch > 1 else 0.5) / clock.epoch_length
        for arm in range(self.graph.arms):
            self.next_play[arm] += share * upcoming[arm]

    def weigh(self, ticket: Floats, snapshot: Floats, counter: int) -> None:
        """A loss round: keep each revealed arm with probability s_e(N_in) / 2q(N_in), and weigh those kept."""
        clock, arms = self.clock[0], self.graph.arms
        play, weights, _ = tickets.parts(ticket, arms)
        target, actual = self.scratch[1], self.scratch[2]
        self.graph.observation_probabilities(snapshot, target)
        self.graph.observation_probabilities(play, actual)
        # Ours: counting this round's own context keeps noise in ŵ from inflating an arm that only rare contexts play.
        own_share = 0.0 if self.tuning.theory else 1 / clock.epoch_length
        gamma = clock.exploration
        revealed = self.revealed(ticket)[0]
        for row in range(len(revealed)):
            arm = np.uint64(revealed[row])
            kept = 2 * actual[arm] * draws.uniform(self.key, counter + row) < target[arm]
            weights[arm] = 2.0 * kept / max(self.rates[arm] + 1.5 * gamma + own_share * target[arm], _LEAST_RATE)
        favourite = self.graph.rarely_observed_arm(self.rates, 0.25)
        if self.tuning.corrects and favourite >= 0:
            ticket[tickets.SHIFTED_ARM] = favourite
            ticket[tickets.SHIFT] = 3 * gamma / max(self.rates[favourite] + 1.5 * gamma, _LEAST_RATE)

    def next_epoch(self) -> None:
        clock = self.clock[0]
        self.graph.observation_probabilities(self.next_play, self.rates)
        scale = 0.5 / maths.total(self.next_play)  # 1, unless a batch of outcomes came at once
        for arm in range(self.graph.arms):
            self.rates[arm] *= scale
            self.next_play[arm] = 0.0
        # The new snapshot shares the live sums until they next change, so that no decision pays for copying a table.
        clock.snapshot, clock.next_snapshot = clock.next_snapshot, LIVE
        clock.epoch += 1
        clock.step = 0

    def restart(self, horizon: int) -> None:
        clock, tuning = self.clock[0], self.tuning
        length, gamma, eta = constants(self.graph.arms, tuning.alpha, horizon, tuning.theory)
        clock.epoch_length = length if tuning.epoch_length == DEFAULT else tuning.epoch_length
        clock.exploration = gamma if tuning.implicit_exploration == DEFAULT else tuning.implicit_exploration
        clock.learning_rate = eta if tuning.learning_rate == DEFAULT else tuning.learning_rate
        clock.horizon, clock.started, clock.epoch, clock.step = horizon, clock.rounds, 1, 0
        clock.snapshot = clock.next_snapshot = LIVE
        clock.holding = False
        if clock.rounds:
            self.sums.scale_into(LIVE, 0.0)
            maths.fill(self.next_play, 0.0)

    def revealed(self, ticket: Floats) -> tuple[Arms, Floats]:
        return tickets.revealed_by(self.graph, ticket)

    def learn(self, ticket: Floats, losses: Floats) -> None:
        """Learn from a ticket, once. `losses` has a row for each revealed arm, and any further rows are ignored."""
        clock, arms = self.clock[0], self.graph.arms
        open_pair = clock.rounds - 1 if clock.step % 2 else -1
        if clock.holding and self.held_ticket[tickets.ROUND] != open_pair:
            clock.holding = False
            self.update(self.held_ticket, self.held_losses)

        if ticket[FREQUENCY_ROUND]:
            self.count_frequency(ticket)
            return
        _, weights, _ = tickets.parts(ticket, arms)
        informative = ticket[tickets.SHIFT] != 0
        for arm in range(arms):
            informative |= weights[arm] != 0
        if not informative or ticket[tickets.ROUND] < clock.started:
            return
        if ticket[tickets.ROUND] != open_pair or clock.holding:
            self.update(ticket, losses)
            return
        # The policy must be the same in both rounds of a pair.
        clock.holding = True
        maths.copy(ticket, self.held_ticket)
        for row in range(len(self.revealed(ticket)[0])):
            for column in range(losses.shape[1]):
                self.held_losses[row, column] = losses[row, column]

    def update(self, ticket: Floats, losses: Floats) -> None:
        clock = self.clock[0]
        if clock.next_snapshot == LIVE:
            clock.next_snapshot = 2 if clock.snapshot == 1 else 1
            clock.snapshot = clock.next_snapshot if clock.snapshot == LIVE else clock.snapshot
            self.sums.scale_into(clock.next_snapshot, 1.0)
        self.sums.add(self.revealed(ticket)[0], ticket, losses)

    def saved(self) -> dict[str, NDArray[Any]]:
        return self.sums.saved() | {
            "observation_rates": self.rates,
            "next_mean_play": self.next_play,
            "held_ticket": self.held_ticket,
            "held_losses": self.held_losses,
        }

    def ticket_width(self) -> int:
        return len(self.held_ticket)

    def check(self) -> None:
        """Raise ValueError if arrays read from a file would send compiled code out of bounds."""
        clock = self.clock[0]
        self.graph.check()
        self.check_ticket(self.held_ticket)
        if not ({clock.snapshot, clock.next_snapshot} <= {0, 1, 2} and clock.epoch_length >= 2 and clock.horizon >= 1):
            raise ValueError("the epoch is out of range")

    def check_ticket(self, ticket: Floats) -> None:
        """Likewise for a ticket, or for a stack of them. A ticket of zeros is valid."""
        named = ticket[..., [tickets.ARM, tickets.SHIFTED_ARM]]
        if not ((named >= 0) & (named < self.graph.arms)).all():
            raise ValueError("a ticket names an arm that the graph does not have")


def epoch_state(
    graph: FeedbackGraph,
    *,
    contexts: int | None = None,
    features: int | None = None,
    horizon: int | None = None,
    tuning: Tuning = "practical",
    correction: bool = True,
    learning_rate: float | None = None,
    implicit_exploration: float | None = None,
    epoch_length: int | None = None,
    seed: int = 0,
) -> EpochState:
    """A fresh state, for `EpochLearner` or for other compiled code."""
    if tuning not in ("practical", "theory"):
        raise InputError(f"tuning must be 'practical' or 'theory', not {tuning!r}")
    if epoch_length is not None and whole_number("epoch_length", epoch_length, least=2) % 2:
        raise InputError(f"epoch_length must be even, since rounds come in pairs, not {epoch_length}")
    compiled, space = strongly_observable(graph), contexts_of(contexts, features)
    counts = "rounds started horizon epoch epoch_length step snapshot next_snapshot fallbacks"
    state = EpochState(
        graph=compiled,
        sums=loss_sums(graph.arms, space, copies=3),
        key=draws.stream(seed, "learner"),
        tuning=EpochTuning(
            alpha=graph.independence_number,
            theory=tuning == "theory",
            corrects=bool(correction),
            doubles=horizon is None,
            learning_rate=override("learning_rate", learning_rate),
            implicit_exploration=override("implicit_exploration", implicit_exploration),
            epoch_length=DEFAULT if epoch_length is None else int(epoch_length),
        ),
        clock=_jit.record(whole=counts, real="learning_rate exploration", flags="loss_round_first holding"),
        rates=np.zeros(graph.arms),
        next_play=np.zeros(graph.arms),
        held_ticket=np.zeros(space.ticket_width(graph.arms)),
        held_losses=table(graph.arms, space.width),
        scratch=np.zeros((3, graph.arms)),
    )
    state.restart(FIRST_HORIZON if horizon is None else whole_number("horizon", horizon))
    return state


class EpochLearner(Learner):
    """The paper's main algorithm, Algorithm 2, for an unknown distribution of contexts.

    Args:
        graph: Which losses each arm reveals. It must be strongly observable.
        contexts: The number of contexts, if they are indices into a table.
        features: Or the length of a context, if each arm's loss is linear in it.
        horizon: The number of rounds T. Without it, the learner starts afresh on twice the horizon whenever one ends.
        tuning: "practical" (ours) or "theory" (the constants of the proof).
        correction: False drops the correction for loopless arms. That is for experiments: regret can then be linear.
        learning_rate: η, in place of the tuning's. Setting one of these three leaves the other two as they were.
        implicit_exploration: γ, likewise.
        epoch_length: L, likewise. It must be even.
        seed: Fixes every decision.

    >>> learner = EpochLearner(FeedbackGraph.ordered_up(3), contexts=2, horizon=1000, seed=0)
    >>> decision = learner.choose(1, available=[1])
    >>> decision.arm, decision.probability, decision.revealed
    (1, 1.0, array([1, 2]))
    >>> learner.learn(decision, [[0.2, 0.4], [0.9, 0.1]])
    """

    state: EpochState

    def __init__(
        self,
        graph: FeedbackGraph,
        *,
        contexts: int | None = None,
        features: int | None = None,
        horizon: int | None = None,
        tuning: Tuning = "practical",
        correction: bool = True,
        learning_rate: float | None = None,
        implicit_exploration: float | None = None,
        epoch_length: int | None = None,
        seed: int = 0,
    ) -> None:
        settings: dict[str, Any] = {"contexts": contexts, "features": features, "horizon": horizon, "seed": seed}
        settings |= {"tuning": tuning, "correction": correction, "epoch_length": epoch_length}
        settings |= {"learning_rate": learning_rate, "implicit_exploration": implicit_exploration}
        state = epoch_state(graph, **settings)
        super().__init__(graph, state.sums.contexts, state, settings)

    def _check_restored(self) -> None:
        self.state.check()
