"""Ids as the world sees them: the bidder's id and the bid's price, signed, in 56 hexadecimal digits.

The price lets a win be booked after the bidder has forgotten the bid, and caps what a billing notice may claim. It is
negated for a second-price auction, where a win notice's price is the best rival bid. An out-of-home bid has 8 more
digits, for its multiplier, which caps a notice's.
"""

import hashlib
import hmac
import struct
from typing import NamedTuple

from crossbandit.errors import InputError

_BID = struct.Struct(">qd")
_MULTIPLIER = struct.Struct(">f")
_MAC_BYTES = 12  # which keeps an id within the 64 bytes that exchanges allow for a token


class UnknownId(InputError):
    """An id that is guessed, altered, or another server's."""


class SignedBid(NamedTuple):
    id: int
    price: float
    is_second_price: bool
    multiplier: float | None  # rounded up a little


class Signer:
    """
    >>> signer = Signer(b"a secret")
    >>> signer.read(signer.sign(7, 1.25, second_price=True))
    SignedBid(id=7, price=1.25, is_second_price=True, multiplier=None)
    """

    def __init__(self, secret: bytes) -> None:
        self._keyed = hashlib.blake2s(key=secret, digest_size=_MAC_BYTES)

    def sign(self, bid_id: int, price: float, second_price: bool = False, multiplier: float | None = None) -> str:
        packed = _BID.pack(bid_id, -price if second_price else price)
        if multiplier is not None:
            packed += _MULTIPLIER.pack(multiplier * (1 + 2**-23))
        return (packed + self._mac(packed)).hex()

    def _mac(self, packed: bytes) -> bytes:
        mac = self._keyed.copy()
        mac.update(packed)
        return mac.digest()

    def read(self, text: str) -> SignedBid:
        """What `sign` was given."""
        try:
            signed = bytes.fromhex(text)
            packed = signed[:-_MAC_BYTES]
            if hmac.compare_digest(self._mac(packed), signed[-_MAC_BYTES:]) and signed.hex() == text:
                bid_id, price = _BID.unpack_from(packed)
                multiplier = _MULTIPLIER.unpack_from(packed, _BID.size)[0] if len(packed) > _BID.size else None
                return SignedBid(bid_id, abs(price), price < 0, multiplier)
        except ValueError:
            pass
        raise UnknownId(f"this server never issued the id {text[:64]!r}")
