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
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from crossbandit.errors import InputError
from crossbandit.service import store as stores
from crossbandit.service.access import is_loopback
from crossbandit.service.app import application
from crossbandit.service.desk import Desk

_LEAST_TOKEN = 16
_MOST_HEAD_BYTES = 2**16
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
    settings: dict[str, Any],
) -> None:
    """Run until a signal says to stop. The arguments are those of `crossbandit serve`."""
    _check_exposure(host, public_url, token)
    os.umask(0o077)  # the folder holds the key that signs ids, and what each auction was worth
    with stores.opened(folder, settings, model, keep) as store:
        for name in ("bid", "observe", "bill", "bid_many", "observe_many", "chances"):
            getattr(store.bidder.calls, name)  # compiles it, or loads it from the cache
        listener = listen(host, port)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        notices_at = public_url.rstrip("/") if public_url else address if is_loopback(host) else None
        app = application(Desk(store, notices_at), token)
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
    config = uvicorn.Config(
        app,
        loop="uvloop",
        http=_Protocol,
        ws="none",
        workers=1,
        log_level="error",
        access_log=False,  # URLs hold signed ids
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=120,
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


class _Protocol(HttpToolsProtocol):
    """Uvicorn's, with a limit on the URL and headers, which it would otherwise buffer without end."""

    _unparsed = 0

    def data_received(self, data: bytes) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > _MOST_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The URL and headers are over the limit of {_MOST_HEAD_BYTES // 1024} KiB.")

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._unparsed = 0
        super().on_message_complete()
