"""Starting the server: check that it is safe to, recover, warm up, and only then listen."""

import gc
import logging
import os
import socket
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp

from crossbandit.errors import InputError
from crossbandit.service import connections, recovery
from crossbandit.service.access import is_loopback
from crossbandit.service.app import application
from crossbandit.service.handlers import Handlers
from crossbandit.service.openrtb import Dialects

_LEAST_TOKEN = 16
_log = logging.getLogger(__name__)


def serve(
    folder: Path,
    *,
    host: str,
    port: int,
    public_url: str | None,
    token: bytes | None,
    model: Path | None,
    keep: int,
    salvage: bool,
    dialects: Dialects,
    settings: dict[str, Any],
) -> None:
    """Run until a signal says to stop. The arguments are those of `crossbandit serve`."""
    _check_exposure(host, public_url, token)
    os.umask(0o077)  # the folder holds the key that signs ids, and what each auction was worth
    with recovery.opened(folder, settings, model, keep, salvage=salvage) as store:
        store.bidder.compile()
        listener = listen(host, port)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        notices_at = public_url.rstrip("/") if public_url else address if is_loopback(host) else None
        app = application(Handlers(store, notices_at, dialects), token)
        gc.freeze()  # or each full collection would stop bidding to walk the compiler's objects
        sys.setswitchinterval(0.0002)  # how long a bid waits for a thread that is reading a model
        _log.info("Listening on %s", address)
        run(app, listener)


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address[:2], family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error}") from None


def run(app: ASGIApp, listener: socket.socket) -> None:
    connections.allow_many()
    config = uvicorn.Config(
        app,
        loop="uvloop",
        http=connections.Connection,
        ws="none",
        workers=1,
        log_level="error",
        access_log=False,  # URLs hold signed ids
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=connections.IDLE_SECONDS,
        timeout_graceful_shutdown=5,
    )
    uvicorn.Server(config).run([listener])


def _check_exposure(host: str, public_url: str | None, token: bytes | None) -> None:
    if token is not None and (len(token) < _LEAST_TOKEN or not all(32 < byte < 127 for byte in token)):
        raise InputError(f"the token must be at least {_LEAST_TOKEN} ASCII characters, with no spaces")
    for name in (host, *([_host_of(public_url)] if public_url else [])):
        if token is None and not is_loopback(name):
            raise InputError(
                f"other machines can reach {name!r}, so the server needs a token: "
                "set CROSSBANDIT_TOKEN, or give --token-file"
            )


def _host_of(public_url: str) -> str:
    try:
        parts = urlsplit(public_url)
        if parts.scheme in ("http", "https") and parts.hostname and not {*public_url} & {*"?#@ "}:
            return parts.hostname
    except ValueError:
        pass
    raise InputError("--public-url must be like https://bids.example.com or http://host:8080/prefix")
