"""`Landscape`: the price model on its own, for any quantity that is seen only through censoring."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from crossbandit import _jit, checkpoint
from crossbandit.auctions.arguments import column, money_column
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.features.columns import count_rows, keys_of_many
from crossbandit.auctions.features.keys import MOST_KEYS, REFUSED, Keys, count_keys
from crossbandit.auctions.features.requests import UNPACKABLE, Features, pack, plain, read
from crossbandit.auctions.features.shuffling import neutral_order
from crossbandit.auctions.formats import UNBOUNDED
from crossbandit.auctions.landscape import storage
from crossbandit.auctions.landscape.hurdle import Hurdle, HurdleTuning, hurdle
from crossbandit.auctions.live.lock import Lock, watch_forks
from crossbandit.auctions.ticks import Tick, tick_of
from crossbandit.checks import is_number, whole_number
from crossbandit.errors import InputError

_QUANTILE, _STOCK, _CDF, _OBSERVE = range(4)
_ZEROS = "zeros."  # begins the names of that regression's arrays in a checkpoint


@_jit.state
class Quantity(NamedTuple):
    tick: Tick
    model: Hurdle
    keys: Keys  # scratch

    @_jit.outline
    def answer(self, question: int, features: Keys, first: float, second: float) -> float:
        self.model.predict(features)
        if question == _QUANTILE:
            return float(self.tick.money(self.model.quantile(first)))
        if question == _STOCK:
            return float(self.tick.money(self.model.stock(first)))
        if question == _CDF:
            return self.model.cdf(math.floor(self.tick.ticks(first)))
        least = 0 if math.isnan(first) else math.ceil(self.tick.ticks(first))
        most = UNBOUNDED if math.isnan(second) else math.ceil(self.tick.ticks(second))
        self.model.update(features, least, most)
        return 0.0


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
    ...     stock = demand.stock(0.7, {"weekday": "Fri"})
    ...     sold = min(stock, 40 + day % 10)
    ...     demand.observe({"weekday": "Fri"}, at_least=sold, at_most=None if sold == stock else sold)
    >>> 44 <= demand.quantile(0.7, {"weekday": "Fri"}) <= 49
    True
    """

    def __init__(self, tick: float = 1.0, *, max_values: int = 250_000) -> None:
        self.max_values = whole_number("max_values", max_values, least=0, most=10**7)
        self._hold(tick_of(tick), hurdle(self.max_values, HurdleTuning()))
        self.tick = float(self._state.tick.money(1))
        self.lock = Lock()
        watch_forks(self)

    def _hold(self, tick: Tick, held: Hurdle) -> None:
        self._state = Quantity(tick, held, np.zeros(MOST_KEYS, np.int64))

    def quantile(self, probability: float, features: Features = None) -> float:
        """The least amount on the tick that the quantity stays at or under with this `probability`.

        >>> Landscape().quantile(0.5) > 0
        True
        """
        return self._ask(_QUANTILE, features, _probability(probability))

    def stock(self, probability: float, features: Features = None) -> float:
        """How much to stock, where stock hides demand: `quantile` or, now and then, a tick more to learn from.

        >>> Landscape().stock(0.7, {"weekday": "Fri"}) > 0
        True
        """
        return self._ask(_STOCK, features, _probability(probability))

    def cdf(self, amount: float, features: Features = None) -> float:
        """The probability that the quantity is `amount` or less.

        >>> 0 < Landscape().cdf(20) < 1
        True
        """
        return self._ask(_CDF, features, self._amount("the amount", amount))

    def observe(self, features: Features = None, at_least: float | None = None, at_most: float | None = None) -> None:
        """Learn that the quantity lay from `at_least` to `at_most`, both included.

        None, NaN or an infinity leaves a side open.

        >>> Landscape().observe({"weekday": "Fri"}, at_least=30)  # sold out
        """
        low = self._bound("at_least", at_least)
        high = self._bound("at_most", at_most)
        if low > high:
            raise InputError(f"at_least {at_least} is above at_most {at_most}")
        self._ask(_OBSERVE, features, low, high)

    def quantile_many(self, probabilities: ArrayLike, features: Any = None) -> Floats:
        """`quantile` for each row of `features`: a pandas, Polars or Arrow table, a dict of columns or a list of dicts.

        A single probability, or a single value of a feature, stands for every row.

        >>> Landscape().quantile_many(0.7, {"weekday": ["Fri", "Sat"]}).shape
        (2,)
        """
        shares = _probabilities(probabilities, features)
        return self._ask_many(_QUANTILE, keys_of_many(len(shares), None, features), shares, shares)

    def stock_many(self, probabilities: ArrayLike, features: Any = None) -> Floats:
        """`stock` for each row, with arguments as in `quantile_many`.

        >>> Landscape().stock_many(0.7, {"part": ["bolt", "nut"]}).shape
        (2,)
        """
        shares = _probabilities(probabilities, features)
        return self._ask_many(_STOCK, keys_of_many(len(shares), None, features), shares, shares)

    def cdf_many(self, amounts: ArrayLike, features: Any = None) -> Floats:
        """`cdf` for each row, with arguments as in `quantile_many`.

        >>> low, high = Landscape().cdf_many([10, 100], {"weekday": "Fri"})
        >>> bool(low < high)
        True
        """
        amounts = money_column(self._state.tick, "amounts", amounts, count_rows(features, amounts))
        return self._ask_many(_CDF, keys_of_many(len(amounts), None, features), amounts, amounts)

    def observe_many(
        self,
        features: Any = None,
        at_least: ArrayLike | None = None,
        at_most: ArrayLike | None = None,
        *,
        times: ArrayLike | None = None,
    ) -> None:
        """`observe` for each row, or for none if one is refused.

        The order of the rows means nothing. If the quantity drifts, give `times`, as numbers or dates, so that the
        latest rows count most.

        >>> Landscape().observe_many({"weekday": ["Fri", "Sat"]}, at_least=[30, 12], at_most=[None, 12])
        """
        rows = count_rows(features, at_least, at_most, times)
        lows = self._bounds("at_least", at_least, rows)
        highs = self._bounds("at_most", at_most, rows)
        if (lows > highs).any():
            raise InputError(f"row {(lows > highs).argmax()}: at_least is above at_most")
        informative = np.flatnonzero((lows > 0) | ~np.isnan(highs))
        keys = keys_of_many(rows, None, features)
        ticks = [self._state.tick.all_ticks(bounds[informative]) for bounds in (lows, highs)]
        ranks = None if times is None else _ranks(times, rows)[informative]
        order = informative[neutral_order(keys[informative], ticks, ranks)]
        self._ask_many(_OBSERVE, keys[order], lows[order], highs[order])

    @property
    def observations(self) -> int:
        """How many observations have been learned."""
        return int(self._state.model.tally[0].observations)

    def _amount(self, name: str, amount: Any) -> float:
        if not (is_number(amount) and self._state.tick.holds(float(amount))):
            raise self._state.tick.refuse(name, amount)
        return float(amount)

    def _bound(self, name: str, bound: Any) -> float:
        is_open = bound is None or (isinstance(bound, float | np.floating) and not math.isfinite(bound))
        return math.nan if is_open else self._amount(name, bound)

    def _bounds(self, name: str, bounds: ArrayLike | None, rows: int) -> Floats:
        numbers = column(name, bounds, rows)
        return money_column(self._state.tick, name, np.where(np.isinf(numbers), np.nan, numbers), rows, optional=True)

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

    def _ask_many(self, question: int, keys: Keys, first: Floats, second: Floats) -> Floats:
        answers = np.empty(len(first))
        with self.lock.mutex:
            self._many(question, keys, first, second, answers)
        return answers

    def _become_replica(self) -> None:
        """A forked copy issues no ids, so it has nothing to change."""

    def _dump(self) -> tuple[dict[str, Any], checkpoint.Arrays]:
        model = self._state.model
        with self.lock.mutex:
            arrays = storage.dump(model.sizes) | {"tally": np.array(model.tally)}
            arrays |= {_ZEROS + name: part for name, part in storage.dump_regression(model.terms, model.zeros).items()}
        tuning = storage.settings_of(model.tuning())
        return {"tick": self.tick, "max_values": self.max_values, "hyperparameters": tuning}, arrays

    @classmethod
    def _restore(cls, settings: dict[str, Any], arrays: checkpoint.Arrays) -> Self:
        landscape = cls(settings["tick"], max_values=settings["max_values"])
        model = hurdle(landscape.max_values, storage.tuning_like(HurdleTuning(), settings["hyperparameters"]))
        landscape._hold(landscape._state.tick, model)
        storage.load(model.sizes, arrays)
        storage.copy_in({"tally": model.tally}, arrays)
        if zeros := {name.removeprefix(_ZEROS): array for name, array in arrays.items() if name.startswith(_ZEROS)}:
            storage.load_regression(model.terms, model.zeros, zeros)
        return landscape


def _probability(probability: Any) -> float:
    if not (is_number(probability) and 0 < probability < 1):
        raise InputError(f"the probability must be above 0 and under 1, not {probability!r}")
    return float(probability)


def _probabilities(probabilities: ArrayLike, features: Any) -> Floats:
    shares = column("probabilities", probabilities, count_rows(features, probabilities))
    if not (valid := (shares > 0) & (shares < 1)).all():
        raise InputError(f"row {valid.argmin()}: the probability must be above 0 and under 1")
    return shares


def _ranks(times: Any, rows: int) -> Floats:
    """Each row's place among the distinct times."""
    given = np.asarray(times)
    if given.shape not in ((), (rows,)):
        raise InputError(f"times must have one value for each of the {rows:,} rows")
    try:
        given = np.broadcast_to(given.astype("datetime64") if given.dtype.kind == "U" else given, rows)
        is_missing = given != given
        if not is_missing.any():
            if given.dtype == object and rows and isinstance(given[0], str):
                return _ranks(given.astype(str), rows)
            return np.unique(given, return_inverse=True)[1].astype(np.float64)
    except (TypeError, ValueError):
        raise InputError("times must be numbers or dates, and none may be missing") from None
    raise InputError(f"row {is_missing.argmax()}: the time is missing")
