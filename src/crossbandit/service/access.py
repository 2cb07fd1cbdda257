"""Who may use the routes that are not public."""

import base64
import hmac
import ipaddress
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException

_FROM_A_PROXY = (b"forwarded", b"x-forwarded-for", b"x-real-ip")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def check(headers: Iterable[tuple[bytes, bytes]], token: bytes | None) -> None:
    """Without a token, only programs on this machine may pass. A web page that is open on it may not."""
    found = dict(headers)
    if b"origin" in found:
        raise HTTPException(403, "requests from web pages are refused: this one has an Origin header")
    if token is not None:
        if not hmac.compare_digest(_offered(found.get(b"authorization", b"")), token):
            message = "this route needs the server's token, in the header Authorization: Bearer TOKEN"
            raise HTTPException(401, message, {"www-authenticate": 'Basic realm="crossbandit"'})
    # A page can point its own name at 127.0.0.1, but its requests then carry that name.
    elif not _names_loopback(found.get(b"host", b"localhost")) or not found.keys().isdisjoint(_FROM_A_PROXY):
        raise HTTPException(403, "a server with no token answers only to localhost, and not through a proxy")


def _offered(authorization: bytes) -> bytes:
    """A bearer token, or the password that a browser asks its user for."""
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            return b""
    return credentials.strip() if scheme.lower() == b"bearer" else b""


@lru_cache(16)
def _names_loopback(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + host.decode()).hostname)
    except ValueError:
        return False
