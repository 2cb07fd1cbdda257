"""Algorithm 2 of Huang & Huang: cross-learning on a graph when the distribution of contexts is unknown.

Time is cut into epochs of L rounds. Epoch e has a snapshot s_e of the policy, taken two epochs before, and it thins
what it observes until arm a is kept at the fixed rate w_e(a) = E_c[s_e(c, N_in(a))] / 2. That rate can be estimated
during the epoch before. Rounds come in pairs: a coin picks one to estimate the next rates, the other the losses.

The paper proves regret Õ(√(αT)) for `theory` tuning. The `practical` tuning, the exact form of the correction for
loopless arms, and features are ours, and have no proof: see docs/algorithms.md.
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit, draws
from crossbandit.checks import whole_number
from crossbandit.errors import InputError
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.graphs.wiring import Wiring
from crossbandit.learners import maths, tickets
from crossbandit.learners.base import FIRST_HORIZON, Learner, wiring_of
from crossbandit.learners.sums import LossSums, contexts_of, loss_sums, table
from crossbandit.learners.tickets import Floats, Mask

Tuning = Literal["practical", "theory"]
LIVE = 0  # the copy of L̂ that learns; copies 1 and 2 hold snapshots


@_jit.inline
def confidence(arms: int, horizon: int) -> float:
    """The proof's logarithmic term ι."""
    return 2 * math.log(8.0 * arms * horizon * horizon)


@_jit.inline
def constants(arms: int, alpha: int, horizon: int, theory: bool) -> tuple[int, float, float]:
    """The epoch length L, the implicit exploration γ and the learning rate η."""
    scale = math.sqrt(alpha * float(horizon) / maths.log_arms(arms))
    if not theory:
        return 2 * max(1, int(scale / 8 + 0.5)), 0.5 / scale, 1 / scale
    iota = confidence(arms, horizon)
    length = 2 * max(1, int(math.sqrt(iota) * scale / 2 + 0.5))
    gamma = 16 * iota / length
    # The first term is the paper's η, and the second is the bound that its Lemma 10 needs.
    return length, gamma, min(gamma / (2 * (2 * length * gamma + iota)), math.log(2) / (5 * length))


@_jit.state
class EpochState(NamedTuple):
    graph: Wiring
    sums: LossSums
    key: int
    alpha: int
    theory: bool
    corrects: bool
    doubles: bool
    clock: NDArray[Any]  # one record: see `epoch_state`
    rates: Floats  # ŵ_e
    next_play: Floats  # this epoch's estimate of E_c[s_{e+1}(c, ·)] / 2
    held_ticket: Floats  # an outcome that waits for the end of its pair
    held_losses: Floats
    scratch: Floats

    def choose(self, context: Floats, available: Mask, ticket: Floats) -> int:
        """Play a round, and fill in its ticket. At least one arm must be available."""
        now, arms = self.clock[0], self.graph.arms
        if self.doubles and now.rounds - now.started >= now.horizon:
            self.restart(2 * now.horizon)
        if now.step >= now.epoch_length:
            self.next_epoch()

        play, snapshot = tickets.parts(ticket, arms)[0], self.scratch[0]
        self.sums.policy(LIVE, now.learning_rate, context, available, play)
        self.sums.policy(now.snapshot, now.learning_rate, context, available, snapshot)
        strayed = False
        for arm in range(arms):
            strayed |= 2 * play[arm] < snapshot[arm]
        if strayed:
            maths.copy(snapshot, play)
            now.fallbacks += 1

        counter = now.rounds * (arms + 2)
        arm = tickets.issue(ticket, arms, context, now.rounds, draws.uniform(self.key, counter))
        first_of_pair = now.step % 2 == 0
        if first_of_pair:
            now.loss_round_first = draws.uniform(self.key, counter + 1) < 0.5
        if now.epoch > 1 and first_of_pair == now.loss_round_first:
            self.weigh(ticket, snapshot, counter + 2)
        else:
            self.count_frequency(context, available)
        now.rounds += 1
        now.step += 1
        return arm

    def count_frequency(self, context: Floats, available: Mask) -> None:
        """A frequency round. In the first epoch every round is one, so each counts for half as much."""
        now, upcoming = self.clock[0], self.scratch[0]
        self.sums.policy(now.next_snapshot, now.learning_rate, context, available, upcoming)
        share = (1.0 if now.epoch > 1 else 0.5) / now.epoch_length
        for arm in range(self.graph.arms):
            self.next_play[arm] += share * upcoming[arm]

    def weigh(self, ticket: Floats, snapshot: Floats, counter: int) -> None:
        """A loss round: keep each revealed arm with chance s_e(N_in) / 2q(N_in), and weigh those kept."""
        now, arms = self.clock[0], self.graph.arms
        play, weights, _ = tickets.parts(ticket, arms)
        target, actual = self.scratch[1], self.scratch[2]
        self.graph.observation_chances(snapshot, target)
        self.graph.observation_chances(play, actual)
        # Ours: counting this round's own context keeps noise in ŵ from inflating an arm that only rare contexts play.
        own_share = 0.0 if self.theory else 1 / now.epoch_length
        gamma = now.exploration
        revealed = self.graph.targets[self.graph.span(int(ticket[tickets.ARM]))]
        for row in range(len(revealed)):
            arm = np.uint64(revealed[row])
            kept = 2 * actual[arm] * draws.uniform(self.key, counter + row) < target[arm]
            weights[arm] = 2.0 * kept / (self.rates[arm] + 1.5 * gamma + own_share * target[arm])
        favourite = self.graph.hidden_favourite(self.rates, 0.25)
        if self.corrects and favourite >= 0:
            ticket[tickets.SHIFTED_ARM] = favourite
            ticket[tickets.SHIFT] = 3 * gamma / (self.rates[favourite] + 1.5 * gamma)

    def next_epoch(self) -> None:
        now = self.clock[0]
        self.graph.observation_chances(self.next_play, self.rates)
        for arm in range(self.graph.arms):
            self.next_play[arm] = 0.0
        # The new snapshot shares the live sums until they next change, so that no decision pays for copying a table.
        now.snapshot, now.next_snapshot = now.next_snapshot, LIVE
        now.epoch += 1
        now.step = 0

    def restart(self, horizon: int) -> None:
        now = self.clock[0]
        now.epoch_length, now.exploration, now.learning_rate = constants(
            self.graph.arms, self.alpha, horizon, self.theory
        )
        now.horizon, now.started, now.epoch, now.step = horizon, now.rounds, 1, 0
        now.snapshot = now.next_snapshot = LIVE
        now.holding = False
        if now.rounds:
            self.sums.scale_into(LIVE, 0.0)
            for arm in range(self.graph.arms):
                self.next_play[arm] = 0.0

    def learn(self, ticket: Floats, losses: Floats) -> None:
        """Learn from a ticket, once. `losses` has a row for each revealed arm, and any further rows are ignored."""
        now, arms = self.clock[0], self.graph.arms
        open_pair = now.rounds - 1 if now.step % 2 else -1
        if now.holding and self.held_ticket[tickets.ROUND] != open_pair:
            now.holding = False
            self.update(self.held_ticket, self.held_losses)

        _, weights, _ = tickets.parts(ticket, arms)
        teaches = ticket[tickets.SHIFT] != 0
        for arm in range(arms):
            teaches |= weights[arm] != 0
        if not teaches or ticket[tickets.ROUND] < now.started:
            return
        if ticket[tickets.ROUND] != open_pair:
            self.update(ticket, losses)
            return
        # The policy must be the same in both rounds of a pair.
        now.holding = True
        maths.copy(ticket, self.held_ticket)
        for row in range(len(self.graph.targets[self.graph.span(int(ticket[tickets.ARM]))])):
            for column in range(losses.shape[1]):
                self.held_losses[row, column] = losses[row, column]

    def update(self, ticket: Floats, losses: Floats) -> None:
        now = self.clock[0]
        if now.next_snapshot == LIVE:
            now.next_snapshot = 2 if now.snapshot == 1 else 1
            now.snapshot = now.next_snapshot if now.snapshot == LIVE else now.snapshot
            self.sums.scale_into(now.next_snapshot, 1.0)
        self.sums.add(self.graph, ticket, losses)

    def ticket_width(self) -> int:
        return len(self.held_ticket)

    def check(self) -> None:
        """Raise ValueError if arrays read from a file would send compiled code out of bounds."""
        now = self.clock[0]
        self.graph.check()
        self.check_ticket(self.held_ticket)
        if not ({now.snapshot, now.next_snapshot} <= {0, 1, 2} and now.epoch_length >= 2 and now.horizon >= 1):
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
    seed: int = 0,
) -> EpochState:
    """A fresh state, for `EpochLearner` or for other compiled code."""
    if tuning not in ("practical", "theory"):
        raise InputError(f"tuning must be 'practical' or 'theory', not {tuning!r}")
    wiring, space = wiring_of(graph), contexts_of(contexts, features)
    counts = "rounds started horizon epoch epoch_length step snapshot next_snapshot fallbacks"
    state = EpochState(
        graph=wiring,
        sums=loss_sums(graph.arms, space, copies=3),
        key=draws.stream(seed, "learner"),
        alpha=graph.independence_number,
        theory=tuning == "theory",
        corrects=bool(correction),
        doubles=horizon is None,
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
    """The paper's main algorithm. With no `horizon` it starts afresh, on twice the horizon, whenever one runs out.

    `correction=False` drops the correction for loopless arms. That is for experiments: regret can then be linear.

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
        seed: int = 0,
    ) -> None:
        settings: dict[str, Any] = {"contexts": contexts, "features": features, "horizon": horizon, "seed": seed}
        settings |= {"tuning": tuning, "correction": correction}
        state = epoch_state(graph, **settings)
        super().__init__(graph, state.sums.contexts, state, settings)
