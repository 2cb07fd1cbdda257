"""Decisions: how they travel between processes, and how a learner knows that it has learned one."""

import base64
import json
import struct
import zlib
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbandit import _jit
from crossbandit.errors import InputError
from crossbandit.learners import tickets
from crossbandit.learners.tickets import Floats

PAGE_BITS = 12  # a page records 4,096 consecutive decisions, in a bit each
PAGE_BYTES = 8 + 2**PAGE_BITS // 8  # its own number comes first
MAX_PAGES = 2**15  # 134 million decisions, in about 25 MB

_TOKEN_VERSION = 1
_TOKEN_HEADER = struct.Struct("<BQQI")  # the version, the lineage, the decision's id and the number of arms


class Issuer(NamedTuple):
    """A learner, as its decisions know it. Copies and checkpoints of one learner share its random `lineage`."""

    lineage: int
    arms: int


class Decision:
    """What `choose` returns. Make one yourself only in a learner of your own, for `simulate`.

    Args:
        arm: The arm to play.
        probability: The probability with which it was chosen: its propensity.
        revealed: The arms whose losses playing it reveals, in the order in which `learn` takes them.

    A decision can be pickled or turned into JSON. Its learner, or any copy or checkpoint of that, learns it once.

    >>> import crossbandit as cb
    >>> learner = cb.AdaptiveLearner(cb.FeedbackGraph.complete(2), contexts=1)
    >>> text = learner.choose(0).to_json()
    >>> learner.learn(cb.Decision.from_json(text), [[0.0], [1.0]])
    """

    __slots__ = ("arm", "probability", "revealed")

    def __init__(self, arm: int, probability: float, revealed: ArrayLike) -> None:
        self.arm, self.probability, self.revealed = arm, probability, np.asarray(revealed, np.int64)

    def to_json(self) -> str:
        """An object with `arm`, `probability`, `revealed` and, from one of crossbandit's learners, a `token`."""
        return json.dumps(self._fields())

    def _fields(self) -> dict[str, Any]:
        return {"arm": int(self.arm), "probability": float(self.probability), "revealed": self.revealed.tolist()}

    @staticmethod
    def from_json(text: str | bytes | Mapping[str, Any]) -> "Decision":
        """Undo `to_json`, from its text or from the parsed object. A damaged decision raises InputError."""
        try:
            fields = text if isinstance(text, Mapping) else json.loads(text)
            plain = Decision(fields["arm"], fields["probability"], fields["revealed"])
            return _with_ticket(plain, base64.urlsafe_b64decode(fields["token"])) if "token" in fields else plain
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError, struct.error) as error:
            raise InputError(f"this is not a decision from to_json, or it is damaged: {error!r}") from None

    def __repr__(self) -> str:
        return f"Decision(arm={self.arm}, probability={self.probability:.4g}, revealed={self.revealed.tolist()})"


class IssuedDecision(Decision):
    """A decision with its ticket. It is made field by field, because a constructor would cost as much as choosing."""

    __slots__ = ("_id", "_issuer", "_ticket")
    __init__ = object.__init__
    _id: int
    _issuer: Issuer
    _ticket: Floats

    @property
    def probability(self) -> float:  # type: ignore[override]
        return self._ticket.item(tickets.HEADER + self.arm)

    @property
    def probabilities(self) -> Floats:
        """The probability that each arm had."""
        return tickets.parts(self._ticket, self._issuer.arms)[0].copy()

    def _fields(self) -> dict[str, Any]:
        body = _TOKEN_HEADER.pack(_TOKEN_VERSION, self._issuer.lineage, self._id, self._issuer.arms)
        body += self._ticket.astype("<f8").tobytes()
        return super()._fields() | {"token": base64.urlsafe_b64encode(_checksum(self, body) + body).decode()}

    def __reduce__(self) -> tuple[Any, ...]:
        return Decision.from_json, (self._fields(),)


def _checksum(decision: Decision, body: bytes) -> bytes:
    """It covers the revealed arms too, since the caller orders the losses by them."""
    return struct.pack("<I", zlib.crc32(body + np.append(decision.revealed, decision.arm).astype("<i8").tobytes()))


def _with_ticket(plain: Decision, token: bytes) -> IssuedDecision:
    checksum, body = token[:4], token[4:]
    version, lineage, number, arms = _TOKEN_HEADER.unpack_from(body)
    if checksum != _checksum(plain, body) or version != _TOKEN_VERSION:
        raise ValueError("its token does not match it")
    decision: IssuedDecision = IssuedDecision()
    decision.arm, decision.revealed, decision._id = int(plain.arm), plain.revealed, number
    decision._issuer = Issuer(lineage, arms)
    decision._ticket = np.frombuffer(body, "<f8", offset=_TOKEN_HEADER.size).astype(np.float64)
    return decision


class LearnedIds(OrderedDict[int, NDArray[np.uint8]]):
    """The ids of the decisions learned so far, as pages of bits by `id >> PAGE_BITS`. The oldest page goes first."""

    def __missing__(self, number: int) -> NDArray[np.uint8]:
        page = np.zeros(PAGE_BYTES, np.uint8)
        page[:8].view("<i8")[0] = number
        if len(self) >= MAX_PAGES:
            self.popitem(last=False)
        return self.setdefault(number, page)  # another thread may have come first

    def restore(self, pages: NDArray[np.uint8]) -> None:
        if pages.dtype != np.uint8 or pages.shape[1:] != (PAGE_BYTES,):
            raise ValueError("the record of learned decisions has the wrong shape or type")
        for page in pages:
            self[int(page[:8].copy().view("<i8")[0])][:] = page


@_jit.inline
def place_in_page(number: int) -> tuple[int, int]:
    """The byte and the bit that stand for a decision's id."""
    offset = number & (2**PAGE_BITS - 1)
    return 8 + offset // 8, 1 << (offset % 8)
