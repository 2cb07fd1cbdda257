"""A request's terms: the feature values whose effects are added up to predict its price.

Each term belongs to a field. There is one for a constant, the limit, the value in narrow and in wide bands, each
feature, a band of each number, and each pair among the most useful features. Terms live in a table of fixed size, in
which a value that recurs takes the place of one that does not.
"""

import math
from typing import NamedTuple

import numpy as np

from crossbandit import _jit
from crossbandit._jit import lanes
from crossbandit._jit.records import Float32, Int32, Record, Table, table
from crossbandit.auctions.arrays import Whole
from crossbandit.auctions.features import keys
from crossbandit.auctions.features.keys import Request, joined, key_of, name_in, scramble

CONSTANT, LIMIT, NARROW_BAND, WIDE_BAND = range(keys.MOST_PARTS + 1, keys.MOST_PARTS + 5)  # names that no feature has
FEATURE, NUMBER_BAND, PAIR = range(3)  # the kinds of field
PAIRED = 4  # features, which make six pairs
MOST_TERMS = 4 + 2 * keys.MOST_KEYS + PAIRED * (PAIRED - 1) // 2
UNKNOWN = 0  # the slot of a field or a value that is not held: it stays blank
FIELDS = 4096  # slots, of which a name can have any of _WAYS in a row
_OWN_VALUES = 4096  # slots that are kept for the constant, the limit and the bands of value
_WAYS = 8
_SIZE_MEMORY = 10_000.0  # outcomes over which a number's mean and deviation, and a field's recurrence, are measured
_PRESENCE_MEMORY = 200  # outcomes
USUAL = 0.8  # a feature with half of this presence is optional, and its absence is learned like any other fact
_PROBATION = 5  # outcomes, so that one-off names take no place among the usual ones
_MOST_USUAL = 64
_OUTLIERS = 10  # a deviation this many times the range of the later half of the numbers is due to outliers
_SETTLED = 30  # after this many numbers, none counts as more than this many deviations away
HALF_LIFE = 2**18  # outcomes over which a value's count halves, so that one that was once busy gives way in the end


class Field(Record):
    name: int
    kind: int
    outcomes: int
    recurrence: float  # the share of its values that had been seen before
    precision: float  # of the prior on its values' effects
    evidence: float  # how well that is known

    # What it usually adds to the location, which stands in for it when it is missing.
    last_outcome: int
    presence: float  # the share of outcomes that had it, up to that one
    usual_effect: float
    effect_variance: float

    # Its numbers.
    sizes: int
    average: float
    deviation: float  # mean absolute
    smallest: float  # above 0; or −1 for numbers from format 2, whose logarithms have no limits
    largest: float
    lately_least: float  # since `sizes` last doubled
    lately_most: float
    band: float  # the width of their bands
    regressor: int  # their first place in the location's regression, or 0


class Value(Record):
    """Its effect on the location is `pull` / (`precision` + its field's)."""

    key: int
    pull: Float32
    precision: Float32
    count: Float32
    row: Int32  # of weights, or 0


class Term(Record):
    key: int
    kind: int
    field: int
    start: int  # the slots that may hold its value
    end: int
    value: int
    size: float  # NaN for text
    effect: float  # on the location


class Counters(Record):
    outcomes: int
    evictions: int


class TermTuning(NamedTuple):
    narrow_band: float = 0.18  # widths of the bands of value, in logarithms
    wide_band: float = 0.5
    effect_variance: float = 0.02  # of a new field's effects on the location, in squared residual deviations


@_jit.state
class Terms(NamedTuple):
    tuning: TermTuning
    fields: Table[Field]
    values: Table[Value]
    usual: Whole  # the slots of features that requests have nearly always had, in order, and then zeros
    paired: Whole  # the names of the features whose pairs are terms, or 0
    counters: Table[Counters]
    active: Table[Term]  # scratch: the terms of the request at hand
    pairing: Whole  # scratch: its keys for the `paired` names

    @_jit.outline
    def look_up(self, request: Request, log_value: float) -> int:
        """Find a request's terms, and return how many there are. Nothing is added to the table."""
        count, pairing = self.add(0, key_of(CONSTANT, 1), FEATURE), self.pairing
        if not math.isnan(log_value):
            narrow, wide = log_value / self.tuning.narrow_band, log_value / self.tuning.wide_band
            count = self.add(count, key_of(NARROW_BAND, keys.whole_value(math.floor(narrow))), FEATURE)
            count = self.add(count, key_of(WIDE_BAND, keys.whole_value(math.floor(wide))), FEATURE)
        found = 0
        for index in range(-int(request.limit > 0), len(request.features)):
            key = key_of(LIMIT, keys.whole_value(request.limit)) if index < 0 else request.features[index]
            count = self.add(count, key, FEATURE)
            term = self.active[count - 1]
            term.size, field = math.nan if index < 0 else keys.size_in(key), self.fields[term.field]
            # A whole number's band would be that number again, unless bands are wider than 1.
            if field.band and not math.isnan(term.size) and (field.band > 1 or term.size != np.floor(term.size)):
                band = joined(keys.real_value(np.floor(term.size / field.band)), keys.real_value(field.band))
                count = self.add(count, key_of(_derived(field.name, 0), band), NUMBER_BAND)
            for place in range(PAIRED):
                if self.paired[place] == name_in(key) and found < PAIRED:
                    pairing[found], found = key, found + 1
        for second in range(found):
            for first in range(second):
                name = _derived(name_in(pairing[first]), name_in(pairing[second]))
                count = self.add(count, key_of(name, joined(pairing[first], pairing[second])), PAIR)
        for index in range(count):
            self.active[index].value = self.find(self.active[index])
        return count

    @_jit.outline
    def add(self, count: int, key: int, kind: int) -> int:
        """Begin a term. Its value is looked for later, so that all of a request's cache misses overlap."""
        term, slot = self.active[count], self.field_slot(name_in(key))
        term.key, term.kind, term.size, term.field = key, kind, math.nan, slot if self.fields[slot].name else UNKNOWN
        term.start, term.end = self.bucket(key)
        lanes.prefetch(self.values, term.start)  # type: ignore[arg-type]
        return count + 1

    def find(self, term: Term) -> int:
        for slot in range(np.uint64(term.start), np.uint64(term.end)):
            if self.values[slot].key in (term.key, 0):
                return int(np.int64(slot)) if self.values[slot].key else UNKNOWN
        return UNKNOWN

    def field_slot(self, name: int) -> int:
        """The name's slot, or else an empty one. With thousands of names, some share one."""
        start = 1 + name * 40_503 % (FIELDS - _WAYS)
        for slot in range(start, start + _WAYS):
            if self.fields[slot].name in (name, 0):
                return slot
        return start

    def bucket(self, key: int) -> tuple[int, int]:
        """The slots that may hold a key."""
        first, room = 1 + _OWN_VALUES, self.room()
        if CONSTANT <= name_in(key) < keys.FIRST_NAME:
            first, room = 1, _OWN_VALUES
        start = first + ((scramble(key) >> 32) * (room // _WAYS) >> 31) * _WAYS
        return start, start + min(room, _WAYS)

    @_jit.outline
    def admit(self, count: int) -> None:
        """Count the active terms, and make room for those that are new."""
        for index in range(count):
            term = self.active[index]
            if term.field == UNKNOWN:
                term.field = self.field_slot(name_in(term.key))
                self.claim_field(term.field, name_in(term.key), term.kind)
            field, known = self.fields[term.field], self.values[term.value].key == term.key
            field.outcomes += 1
            field.recurrence += (known - field.recurrence) / min(field.outcomes + 1, _SIZE_MEMORY)
            if not known:
                term.value = self.claim_value(term.key, term.start, term.end)
            self.values[term.value].count += term.value != UNKNOWN
            if not math.isnan(term.size):
                _measure(field, term.size)
            if term.kind == FEATURE and not CONSTANT <= field.name < keys.FIRST_NAME:
                self.count_presence(term.field)
        outcomes, slots = self.counters[0].outcomes, len(self.values)
        for slot in range(outcomes % HALF_LIFE, slots, HALF_LIFE):
            if self.values[slot].count > 1e-3:
                self.values[slot].count *= 0.5
        self.counters[0].outcomes += 1

    def count_presence(self, slot: int) -> None:
        field = self.fields[slot]
        was_usual = field.presence > USUAL and field.outcomes > _PROBATION
        field.presence = self.presence(field) if field.outcomes > 1 else 1.0
        field.presence += (1 - field.presence) / _PRESENCE_MEMORY
        field.last_outcome = self.counters[0].outcomes
        if field.presence > USUAL and field.outcomes >= _PROBATION and not was_usual and not self.usual[-1]:
            keys.insert(self.usual, keys.count_keys(self.usual), slot)

    def presence(self, field: Field) -> float:
        """The share of recent outcomes that had a feature."""
        absences = self.counters[0].outcomes - 1 - field.last_outcome
        return field.presence * max(1 - absences / _PRESENCE_MEMORY, 0.0)

    def claim_field(self, slot: int, name: int, kind: int) -> None:
        field = self.fields[slot]
        if not field.name:
            field.name, field.kind, field.recurrence, field.precision = name, kind, 1.0, self.fields[UNKNOWN].precision

    def claim_value(self, key: int, start: int, end: int) -> int:
        """A slot for a new value, or UNKNOWN. It replaces the rarest if that was seen once, or wears it down."""
        rarest = start if start < end else UNKNOWN
        for slot in range(start, end):
            if self.values[slot].key in (key, 0):
                self.values[slot].key = key
                return slot
            if self.values[slot].count < self.values[rarest].count:
                rarest = slot
        value = self.values[rarest]
        if rarest == UNKNOWN or value.count > 1:
            value.count -= rarest != UNKNOWN
            return UNKNOWN
        value.key, value.pull, value.precision, value.count, value.row = key, 0.0, 0.0, 0.0, 0
        self.counters[0].evictions += 1
        return rarest

    def room(self) -> int:
        return len(self.values) - 1 - _OWN_VALUES

    def clear(self) -> None:
        self.usual[:] = 0
        self.fields[1:][self.fields["name"][1:] != 0] = 0
        self.values[self.values["key"] != 0] = 0


@_jit.inline
def _derived(first: int, second: int) -> int:
    """The name of a field that is made from others."""
    return keys.FIRST_NAME + scramble(first << 32 | second) % (keys.NAMES - keys.FIRST_NAME)


@_jit.inline
def _measure(field: Field, size: float) -> None:
    _recover_scale(field, size)
    field.sizes += 1
    field.smallest = size if size > 0 and (size < field.smallest or not field.smallest) else field.smallest
    field.largest = max(field.largest, size)
    step = 1 / min(field.sizes, _SIZE_MEMORY)
    if field.sizes > _SETTLED and field.deviation > 0:  # one stray code for "unknown" must not flatten the rest
        size = min(max(size, field.average - _SETTLED * field.deviation), field.average + _SETTLED * field.deviation)
    field.deviation += step * (abs(size - field.average) * (field.sizes > 1) - field.deviation)
    field.average += step * (size - field.average)
    # Bands lie on a grid of powers of two, which changes seldom, and is the same in every copy of a model.
    if field.deviation > 0 and not field.band / 2 <= field.deviation <= 2 * field.band:
        field.band = 2.0 ** round(math.log2(field.deviation))


@_jit.inline
def _recover_scale(field: Field, size: float) -> None:
    """An outlier among the first numbers cannot be told as one, so the scale is checked each time that they double."""
    if field.sizes & (field.sizes - 1) == 0:
        span = field.lately_most - field.lately_least
        if 0 < _OUTLIERS * span < field.deviation:
            field.average = field.lately_least + span / 2
            field.deviation = span / 4
        field.lately_least = field.lately_most = size
    field.lately_least = min(field.lately_least, size)
    field.lately_most = max(field.lately_most, size)


def terms(tuning: TermTuning, max_values: int) -> Terms:
    fields = table(Field, FIELDS)
    fields["precision"][UNKNOWN] = 1 / tuning.effect_variance
    return Terms(
        tuning=tuning,
        fields=fields,
        values=table(Value, 1 + _OWN_VALUES + max_values),
        usual=np.zeros(_MOST_USUAL, np.int64),
        paired=np.zeros(PAIRED, np.int64),
        counters=table(Counters),
        active=table(Term, MOST_TERMS),
        pairing=np.zeros(PAIRED, np.int64),
    )
