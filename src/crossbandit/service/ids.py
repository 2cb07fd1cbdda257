"""Ids as the world sees them: the bidder's id and the bid's price, signed, in 56 hexadecimal digits.

The price lets a win be booked after the bidder has forgotten the bid, and caps what a billing notice may claim.
"""

import hashlib
import hmac
import struct

from crossbandit.auctions.bids import Bid
from crossbandit.errors import InputError

_BID = struct.Struct(">qd")


class UnknownId(InputError):
    """An id that is guessed, altered, or another server's."""


class Signer:
    """
    >>> signer = Signer(b"a secret")
    >>> signer.read(signer.sign(7, 1.25))
    Bid(id=7, price=1.25)
    """

    def __init__(self, secret: bytes) -> None:
        self._keyed = hashlib.blake2s(key=secret, digest_size=12)

    def sign(self, bid_id: int, price: float) -> str:
        packed, mac = _BID.pack(bid_id, price), self._keyed.copy()
        mac.update(packed)
        return (packed + mac.digest()).hex()

    def read(self, text: str) -> Bid:
        try:
            bid_id, price = _BID.unpack(bytes.fromhex(text[: 2 * _BID.size]))
            if hmac.compare_digest(self.sign(bid_id, price).encode(), text.encode()):
                return Bid(bid_id, price)
        except (ValueError, struct.error):
            pass
        raise UnknownId(f"this server never issued the id {text[:64]!r}")
