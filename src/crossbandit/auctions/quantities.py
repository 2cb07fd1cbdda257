"""`Landscape`: the price model on its own, for any quantity that is seen only through censoring."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbandit import _jit, checkpoint
from crossbandit.auctions.arguments import column, money_column
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.features.columns import count_rows, keys_of_many
from crossbandit.auctions.features.keys import MOST_KEYS, REFUSED, Keys, Request, count_keys
from crossbandit.auctions.features.requests import UNPACKABLE, Features, pack, plain, read
from crossbandit.auctions.formats import UNBOUNDED
from crossbandit.auctions.landscape import storage
from crossbandit.auctions.landscape.axis import Interval
from crossbandit.auctions.landscape.model import PriceModel, Tuning, model
from crossbandit.auctions.live.lock import Lock, watch_forks
from crossbandit.auctions.ticks import MOST_TICKS, Tick, tick_of
from crossbandit.checks import is_number, whole_number
from crossbandit.errors import InputError

_QUANTILE, _CDF, _OBSERVE = range(3)
_POINT_MASS = 3.0  # times all the probability below it
_OPTIMISM = 4  # one in this many sell-outs that the model puts down to a point mass is learned as a tick more


@_jit.state
class Quantity(NamedTuple):
    tick: Tick
    model: PriceModel
    counters: NDArray[Any]  # one record: the `ambiguous` sell-outs
    keys: Keys  # scratch

    @_jit.outline
    def answer(self, question: int, features: Keys, first: float, second: float) -> float:
        request = Request(math.nan, 0, features)
        self.model.predict(request)
        if question == _QUANTILE:
            return float(self.tick.money(self.quantile(first)))
        if question == _CDF:
            return self.model.cells.cdf(math.floor(self.tick.ticks(first)))
        above = -1 if math.isnan(first) else math.ceil(self.tick.ticks(first)) - 1
        at_most = UNBOUNDED if math.isnan(second) else math.ceil(self.tick.ticks(second))
        if at_most == UNBOUNDED and not math.isnan(first) and self.is_hopeful(above):
            above += 1
        self.model.update(request, Interval(above if above >= 0 else -UNBOUNDED, at_most), 0, 0.0)
        return 0.0

    def quantile(self, probability: float) -> int:
        under, enough = -1, 1
        while enough < MOST_TICKS and self.model.cells.cdf(enough) < probability:
            under, enough = enough, min(4 * enough, MOST_TICKS)
        while enough - under > 1:
            middle = (under + enough) // 2
            under, enough = (middle, enough) if self.model.cells.cdf(middle) < probability else (under, middle)
        return enough

    def is_hopeful(self, above: int) -> bool:
        """Selling out at 0, or at the first price with much mass, is no surprise, so a stock there would never rise."""
        under = self.model.cells.cdf(above) if above >= 0 else 0.0
        if self.model.cells.cdf(above + 1) - under < _POINT_MASS * under:
            return False
        self.counters[0].ambiguous += 1
        return bool(self.counters[0].ambiguous % _OPTIMISM == 0)


def _answer_one(quantity: Quantity, question: int, packed: bytes, first: float, second: float) -> float:
    count, _ = read(packed, 0, quantity.keys)
    return math.nan if count == REFUSED else quantity.answer(question, quantity.keys[:count], first, second)


def _answer_many(quantity: Quantity, question: int, keys: Keys, first: Floats, second: Floats, answers: Floats) -> None:
    for row in range(len(answers)):
        answers[row] = quantity.answer(question, keys[row, : count_keys(keys[row])], first[row], second[row])


class Landscape(checkpoint.Saveable):
    """The distribution of a quantity given some features, learned online from observations that may be censored.

    It suits demand that stock can hide, a customer's willingness to pay, or a wait that is cut short. It needs no
    range and no tuning, and answers from the first call. Any number of threads may share one.

    Parameters
    ----------
    tick : The step between amounts, which run from 0 to 10^12 ticks. One between ticks counts as the tick above.
    max_values : How many feature values it holds. Rare ones give way to busy ones.

    Features are a dict of names and values. Text is a category, a number serves both as a category and by its size,
    and any of them may be missing or new at any time.

    >>> demand = Landscape(tick=1)
    >>> for day in range(300):
    ...     stock = demand.quantile(0.7, {"weekday": "Fri"})
    ...     sold = min(stock, 40 + day % 10)
    ...     demand.observe({"weekday": "Fri"}, at_least=sold, at_most=None if sold == stock else sold)
    >>> 44 <= demand.quantile(0.7, {"weekday": "Fri"}) <= 49
    True
    """

    def __init__(self, tick: float = 1.0, *, max_values: int = 250_000) -> None:
        self.max_values = whole_number("max_values", max_values, least=0, most=10**7)
        self._hold(tick_of(tick), model(1, self.max_values, Tuning()))
        self.tick = float(self._state.tick.money(1))
        self.lock = Lock()
        watch_forks(self)

    def _hold(self, tick: Tick, held: PriceModel) -> None:
        self._state = Quantity(tick, held, _jit.record(whole="ambiguous"), np.zeros(MOST_KEYS, np.int64))

    def quantile(self, probability: float, features: Features = None) -> float:
        """The least amount on the tick that the quantity stays at or under with this `probability`.

        >>> Landscape().quantile(0.5) > 0
        True
        """
        if not (is_number(probability) and 0 < probability < 1):
            raise InputError(f"the probability must be above 0 and under 1, not {probability!r}")
        return self._ask(_QUANTILE, features, float(probability))

    def cdf(self, amount: float, features: Features = None) -> float:
        """The probability that the quantity is `amount` or less.

        >>> 0 < Landscape().cdf(20) < 1
        True
        """
        return self._ask(_CDF, features, self._amount("the amount", amount))

    def observe(self, features: Features = None, at_least: float | None = None, at_most: float | None = None) -> None:
        """Learn that the quantity lay from `at_least` to `at_most`, both included. None leaves a side open.

        >>> Landscape().observe({"weekday": "Fri"}, at_least=30)  # sold out
        """
        low = math.nan if at_least is None else self._amount("at_least", at_least)
        high = math.nan if at_most is None else self._amount("at_most", at_most)
        if low > high:
            raise InputError(f"at_least {at_least} is above at_most {at_most}")
        self._ask(_OBSERVE, features, low, high)

    def quantile_many(self, probabilities: ArrayLike, features: Any = None) -> Floats:
        """`quantile` for each row of `features`: a pandas, Polars or Arrow table, a dict of columns or a list of dicts.

        A single probability, or a single value of a feature, stands for every row.

        >>> Landscape().quantile_many(0.7, {"weekday": ["Fri", "Sat"]}).shape
        (2,)
        """
        shares = column("probabilities", probabilities, count_rows(features, probabilities))
        if not (valid := (shares > 0) & (shares < 1)).all():
            raise InputError(f"row {valid.argmin()}: the probability must be above 0 and under 1")
        return self._ask_many(_QUANTILE, features, shares, shares)

    def cdf_many(self, amounts: ArrayLike, features: Any = None) -> Floats:
        """`cdf` for each row, with arguments as in `quantile_many`.

        >>> low, high = Landscape().cdf_many([10, 100], {"weekday": "Fri"})
        >>> bool(low < high)
        True
        """
        amounts = money_column(self._state.tick, "amounts", amounts, count_rows(features, amounts))
        return self._ask_many(_CDF, features, amounts, amounts)

    def observe_many(
        self, features: Any = None, at_least: ArrayLike | None = None, at_most: ArrayLike | None = None
    ) -> None:
        """`observe` for each row in order, or for none if one is refused. NaN or None leaves a side open.

        >>> Landscape().observe_many({"weekday": ["Fri", "Sat"]}, at_least=[30, 12], at_most=[None, 12])
        """
        tick, rows = self._state.tick, count_rows(features, at_least, at_most)
        lows = money_column(tick, "at_least", at_least, rows, optional=True)
        highs = money_column(tick, "at_most", at_most, rows, optional=True)
        if (lows > highs).any():
            raise InputError(f"row {(lows > highs).argmax()}: at_least is above at_most")
        self._ask_many(_OBSERVE, features, lows, highs)

    @property
    def observations(self) -> int:
        """How many observations have been learned."""
        return int(self._state.model.terms.counters[0].outcomes)

    def _amount(self, name: str, amount: Any) -> float:
        if not (is_number(amount) and self._state.tick.holds(float(amount))):
            raise self._state.tick.refuse(name, amount)
        return float(amount)

    @_jit.cached_property
    def _one(self) -> Callable[..., float]:
        return _jit.bind(_answer_one, self._state, 0, b"", 0.0, 0.0)

    @_jit.cached_property
    def _many(self) -> Callable[..., None]:
        floats = np.zeros(0)
        return _jit.bind(_answer_many, self._state, 0, np.zeros((0, 0), np.int64), floats, floats, floats, nogil=True)

    def _ask(self, question: int, features: Features, first: float, second: float = math.nan) -> float:
        try:
            packed = pack((None, features))
        except UNPACKABLE:
            packed = pack(plain(None, features))
        with self.lock.mutex:
            answer = self._one(question, packed, first, second)
            return self._one(question, pack(plain(None, features)), first, second) if math.isnan(answer) else answer

    def _ask_many(self, question: int, features: Any, first: Floats, second: Floats) -> Floats:
        keys, answers = keys_of_many(len(first), None, features), np.empty(len(first))
        with self.lock.mutex:
            self._many(question, keys, first, second, answers)
        return answers

    def _become_replica(self) -> None:
        """A forked copy issues no ids, so it has nothing to change."""

    def _dump(self) -> tuple[dict[str, Any], checkpoint.Arrays]:
        with self.lock.mutex:
            arrays = storage.dump(self._state.model) | {"sell_outs": self._state.counters.copy()}
        tuning = storage.settings_of(self._state.model.tuning())
        return {"tick": self.tick, "max_values": self.max_values, "hyperparameters": tuning}, arrays

    @classmethod
    def _restore(cls, settings: dict[str, Any], arrays: checkpoint.Arrays) -> Self:
        landscape = cls(settings["tick"], max_values=settings["max_values"])
        tuning = storage.tuning_like(Tuning(), settings["hyperparameters"])
        landscape._hold(landscape._state.tick, model(1, landscape.max_values, tuning))
        storage.load(landscape._state.model, arrays)
        storage.copy_in({"sell_outs": landscape._state.counters}, arrays)
        return landscape
