"""The ASGI application: access, bodies and refusals, the same way for every route."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from time import perf_counter
from typing import Any, get_args

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from crossbandit.errors import InputError
from crossbandit.service import access, latency
from crossbandit.service.handlers import Handlers
from crossbandit.service.ids import UnknownId
from crossbandit.service.messages import MOST_BYTES, MOST_MODEL_BYTES, MOST_ROWS, Auctions, Outcomes, refusal_of
from crossbandit.service.openapi import BYTES, JSON, Operation
from crossbandit.service.routes import operations
from crossbandit.service.store import Unavailable

Responder = Callable[[Scope, Receive], Awaitable[Response]]
_encode = msgspec.json.Encoder().encode
_CLIENT_CLOSED = 499  # as nginx counts it
_NOT_STORED = {"cache-control": "no-store"}
_INERT = _NOT_STORED | {
    "content-security-policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
}


def application(handlers: Handlers, token: bytes | None) -> Router:
    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        store = handlers.store
        work = store.tend_journal(), store.tend_snapshots(), latency.watch_loop(handlers.loop_lag)
        upkeep = list(map(asyncio.create_task, work))
        yield
        for task in upkeep:
            task.cancel()
        await store.finish()

    by_path: dict[str, list[Operation]] = {}
    for operation in operations(handlers):
        by_path.setdefault(operation.path, []).append(operation)

    async def not_found(scope: Scope, receive: Receive, send: Send) -> None:
        await _refusal(HTTPException(404), handlers)(scope, receive, send)

    # A bare router, because the middleware of a whole Starlette application costs as much as a bid does.
    routes = [Route(path.replace("}", ":path}"), _Endpoint(group, token, handlers)) for path, group in by_path.items()]
    return Router(routes, redirect_slashes=False, default=not_found, lifespan=lifespan)


class _Endpoint:
    """The operations of one path."""

    def __init__(self, group: list[Operation], token: bytes | None, handlers: Handlers) -> None:
        self.token, self.needs_token = token, group[0].needs_token
        self.handlers, self.latencies = handlers, handlers.latencies[group[0].path]
        self.responders = {operation.method: _responder(operation) for operation in group}
        # Link checkers send HEAD, which must not count as a notice.
        if "GET" in self.responders and not group[0].macros:
            self.responders["HEAD"] = self.responders["GET"]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, method = perf_counter(), scope["method"]
        try:
            if self.needs_token:
                access.check(scope["headers"], self.token)
            if method not in self.responders:
                allowed = ", ".join(self.responders)
                raise HTTPException(405, f"{scope['path']} takes {allowed}, not {method}", {"allow": allowed})
            response = await self.responders[method](scope, receive)
        except (HTTPException, InputError, Unavailable) as error:
            response = _refusal(error, self.handlers)
        await response(scope, receive, send)
        self.latencies.add(perf_counter() - started)


def _refusal(error: Exception, handlers: Handlers) -> Response:
    headers: Mapping[str, str] | None = None
    if isinstance(error, HTTPException):
        status, cause, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, Unavailable):
        status, cause, headers = 503, str(error), {"retry-after": "1"}
    else:
        status, cause = 404 if isinstance(error, UnknownId) else 400, str(error)
    handlers.refusals[status] += 1
    return Response(_encode(refusal_of(cause)), status, headers, JSON)


def _decoder(kind: Any) -> Callable[[Any], Any]:
    # With the hook, a feature of 1e999 is infinite, and so reaches the bidder, whose refusal names it.
    return msgspec.json.Decoder(kind, float_hook=float).decode


def _batch_decoder(kind: Any) -> Callable[[Any], list[Any]]:
    """Decodes a list, with a refusal in the place of each row that is not what it should be."""
    (row_kind,) = get_args(get_args(kind)[0])
    decode_all = _decoder(kind)
    decode_row = _decoder(row_kind)

    def row_or_refusal(row: Any) -> Any:
        try:
            return decode_row(json.dumps(row))
        except msgspec.ValidationError as error:
            return refusal_of(error)
        except msgspec.DecodeError:
            return refusal_of("the row has NaN, an infinite number, or text that is not whole Unicode characters")

    def decode(body: Any) -> list[Any]:
        try:
            return list(decode_all(body))
        except (msgspec.DecodeError, UnicodeDecodeError):
            # The standard library's parser lets through what would make msgspec give up on all the rows.
            with suppress(ValueError):
                rows = json.loads(bytes(body).decode(errors="surrogateescape"))
                if isinstance(rows, list) and len(rows) <= MOST_ROWS:
                    return list(map(row_or_refusal, rows))
            raise

    return decode


def _responder(operation: Operation) -> Responder:
    handler, takes, gives = operation.handler, operation.takes, operation.gives
    decode = (
        _batch_decoder(takes) if takes in (Auctions, Outcomes) else _decoder(Any if takes in (None, BYTES) else takes)
    )

    async def notice(scope: Scope, _: Receive) -> Response:
        status = await handler(scope["query_string"].decode("latin-1"))
        # An exchange may show the body of the reply to a win notice as the ad, so there is none.
        return Response(None, 204, _NOT_STORED | {"crossbandit-status": status})

    async def call(scope: Scope, receive: Receive) -> Response:
        if takes is None:
            answer = await (_while_wanted(handler(), receive) if operation.slow else handler(**scope["path_params"]))
        elif takes is BYTES:
            answer = await handler(await _body(receive, MOST_MODEL_BYTES))
        else:
            try:
                message = decode(await _body(receive, MOST_BYTES))
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise InputError(f"the body is not the JSON that {operation.path} takes: {error}") from None
            answer = await handler(message, **scope["path_params"])
        if isinstance(gives, str):
            return Response(answer, 200, _INERT, gives)
        return Response(None, 204) if answer is None else Response(_encode(answer), 200, None, JSON)

    return notice if operation.macros else call


async def _while_wanted(work: Awaitable[Any], receive: Receive) -> Any:
    """Do `work`, but give it up if the client goes."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    working, watching = asyncio.ensure_future(work), asyncio.create_task(watch())
    try:
        await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise HTTPException(_CLIENT_CLOSED, "the client closed the connection")
        return working.result()
    finally:
        working.cancel()
        watching.cancel()


async def _body(receive: Receive, limit: int) -> bytearray:
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise InputError("the connection closed before the end of the body")
        body += message.get("body", b"")
        if len(body) > limit:
            raise HTTPException(413, f"the body is over the limit of {limit // 2**20:,} MiB")
        if not message.get("more_body"):
            return body
