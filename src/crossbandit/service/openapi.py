"""What a route takes and gives, and the OpenAPI 3.1 description of a list of them."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from types import NoneType
from typing import Any, get_args

import msgspec

from crossbandit.service.messages import REFERENCE, Account, Outcome, Refusal

JSON, BYTES = "application/json", "application/octet-stream"
_REFUSALS = {
    400: "The input cannot be used, and nothing has changed.",
    401: "The token is missing or wrong.",
    403: "The request came from a web page, or reached a server with no token from elsewhere.",
    404: "This server never issued the id, or has no such campaign.",
    413: "The body is too large.",
    503: "The disk will not take the work. Try again later.",
}


@dataclass(frozen=True)
class Operation:
    """`takes` and `gives` are each the type of a JSON body, the media type of another body, or None for no body.

    A notice has `macros` instead, by the name of their query parameter. Its handler is given the query.
    """

    method: str
    path: str
    summary: str
    handler: Callable[..., Awaitable[Any]]
    takes: Any = None
    gives: Any = None
    macros: Mapping[str, str] | None = None
    public: bool = False
    slow: bool = False  # if so, it is given up when its client goes

    @property
    def needs_token(self) -> bool:
        return not (self.public or self.macros)


def describe(operations: list[Operation]) -> dict[str, Any]:
    schemas: dict[str, Any] = {}

    def content(body: Any) -> dict[str, Any]:
        if isinstance(body, str):
            return {"content": {body: {"schema": {"type": "string"} | ({"format": "binary"} if body == BYTES else {})}}}
        (schema,), components = msgspec.json.schema_components([body], ref_template=REFERENCE)
        schemas.update(components)
        return {"content": {JSON: {"schema": schema}}}

    paths: dict[str, Any] = {}
    for operation in operations:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _describe(operation, content)
    return {
        "openapi": "3.1.0",
        "info": {"title": "crossbandit", "version": "1", "description": "Bid shading and budget pacing."},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _describe(operation: Operation, content: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
    responses: dict[int, Any] = {}
    described: dict[str, Any] = {"summary": operation.summary}
    if operation.macros:
        fields = {"id": "The bid's id."} | {
            name: f"${{{macro}}}, filled in." for name, macro in operation.macros.items()
        }
        described["parameters"] = [
            {"name": name, "in": "query", "required": name == "id", "description": text, "schema": {"type": "string"}}
            for name, text in fields.items()
        ]
        status = {"description": "A status as from /outcome, or `ignored`.", "schema": {"type": "string"}}
        responses[204] = {"description": "Taken.", "headers": {"Crossbandit-Status": status}}
    elif NoneType in get_args(operation.gives):
        responses[200] = {"description": "A bid."} | content(get_args(operation.gives)[0])
        responses[204] = {"description": "No bid."}
    else:
        responses[200] = {"description": "Done."} | content(operation.gives)
    if names := re.findall(r"{(\w+)}", operation.path):
        described["parameters"] = [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in names
        ]
    if operation.takes:
        described["requestBody"] = {"required": True} | content(operation.takes)
    if operation.needs_token:
        described["security"] = [{"token": []}, {}]  # a server on loopback may have none
    possible = {400: operation.takes or operation.macros, 413: operation.takes, 503: True}
    possible[404] = operation.macros or operation.takes is Outcome or operation.gives is Account
    for code, meaning in _REFUSALS.items():
        if possible.get(code, operation.needs_token):
            responses[code] = {"description": meaning} | content(Refusal)
    return described | {"responses": {str(code): response for code, response in responses.items()}}
