"""Ids as the world sees them: the bidder's id and the bid's price, signed, in 56 hexadecimal digits.

The price lets a win be booked after the bidder has forgotten the bid, and caps what a billing notice may claim. It is
negated for a second-price auction, where a win notice's price is the best rival bid.
"""

import hashlib
import hmac
import struct

from crossbandit.errors import InputError

_BID = struct.Struct(">qd")
_MAC_BYTES = 12  # which keeps an id within the 64 bytes that exchanges allow for a token


class UnknownId(InputError):
    """An id that is guessed, altered, or another server's."""


class Signer:
    """
    >>> signer = Signer(b"a secret")
    >>> signer.read(signer.sign(7, 1.25, second_price=True))
    (7, 1.25, True)
    """

    def __init__(self, secret: bytes) -> None:
        self._keyed = hashlib.blake2s(key=secret, digest_size=_MAC_BYTES)

    def sign(self, bid_id: int, price: float, second_price: bool = False) -> str:
        packed, mac = _BID.pack(bid_id, -price if second_price else price), self._keyed.copy()
        mac.update(packed)
        return (packed + mac.digest()).hex()

    def read(self, text: str) -> tuple[int, float, bool]:
        """What `sign` was given."""
        try:
            signed, mac = bytes.fromhex(text), self._keyed.copy()
            mac.update(signed[: _BID.size])
            if hmac.compare_digest(mac.digest(), signed[_BID.size :]) and signed.hex() == text:
                bid_id, price = _BID.unpack_from(signed)
                return bid_id, abs(price), price < 0
        except ValueError:
            pass
        raise UnknownId(f"this server never issued the id {text[:64]!r}")
