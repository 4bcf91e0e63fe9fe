"""Read a request's parameters from JSON, a form or the query string, and check them."""

import asyncio
import json
import re
import reprlib
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

from aiohttp import web
from aiohttp.http import HttpProcessingError

from ..base.errors import UserError, require
from .limits import Limits
from .refusal import Refusal

AUTO = "auto"
FORMATS = ("text", "html")
_SURROGATE = re.compile("[\ud800-\udfff]")

Parameters = dict[str, Any]


@dataclass(frozen=True)
class Query:
    """What `/translate` is asked for."""

    texts: list[str]
    source: str
    target: str
    format: str = "text"
    alternatives: int = 0


async def read_parameters(request: web.Request, limits: Limits) -> Parameters:
    """Return the parameters of the body, and those of the query string that the body lacks."""
    too_large = Refusal(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        f"The request is over {limits.body_bytes:,} bytes or {limits.texts:,} texts",
    )
    if (request.content_length or 0) > limits.body_bytes:
        raise too_large
    if request.headers.get("Content-Encoding", "identity") != "identity":
        raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send the request without a Content-Encoding")
    try:
        body = await asyncio.wait_for(_read_body(request), limits.seconds)
    except asyncio.TimeoutError:
        raise Refusal(HTTPStatus.REQUEST_TIMEOUT, f"The request did not arrive within {limits.seconds} s") from None
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise UserError("Invalid request: the body is malformed or cut short") from None
    _require_decodable("query string", request.rel_url.raw_query_string, "UTF-8")
    return _with_lists(request.query) | body


async def _read_body(request: web.Request) -> Parameters:
    if request.body_exists and request.content_type.endswith(("/json", "+json")):
        return _parse_json(await request.read())
    try:
        form = await request.post()
    # aiohttp has no one error for a form that it cannot parse.
    except (ValueError, LookupError, RuntimeError, AssertionError):
        raise UserError("Invalid request: the form is malformed, or is not in its character set") from None
    if request.body_exists and request.content_type == "application/x-www-form-urlencoded":
        _require_decodable("form", await request.text(), request.charset or "UTF-8")
    return _with_lists(form)


def _require_decodable(name: str, encoded: str, charset: str) -> None:
    """Refuse percent-encoded bytes that are not in the character set. aiohttp would replace them silently."""
    try:
        unquote(encoded, charset, errors="strict")
    except UnicodeError:
        raise UserError(f"Invalid request: the {name} is not in {charset}") from None


def _parse_json(body: bytes) -> Parameters:
    try:
        parameters = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise UserError(f"Invalid JSON format: {error}") from None
    require(isinstance(parameters, dict), "Invalid JSON format: give an object")
    return parameters


def _with_lists(form: Any) -> Parameters:
    """Return a form's fields. One that is repeated becomes a list."""
    fields: dict[str, list[Any]] = {}
    for name, value in form.items():
        fields.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in fields.items()}


def parse_query(parameters: Parameters, limits: Limits) -> Query:
    texts = parse_texts(parameters, limits)
    source, target = (parse_string(parameters, name) for name in ("source", "target"))
    text_format = parse_string(parameters, "format", default="text")
    require(text_format in FORMATS, f"{reprlib.repr(text_format)} format is not supported: give text or html")
    return Query(texts, source, target, text_format, _parse_alternatives(parameters))


def parse_texts(parameters: Parameters, limits: Limits) -> list[str]:
    """Return `q` as a list."""
    q = parameters.get("q")
    require(q not in (None, "", []), "Invalid request: missing q parameter")
    texts = q if isinstance(q, list) else [q]
    require(len(texts) <= limits.texts, f"Invalid request: {len(texts):,} texts exceed the limit of {limits.texts:,}")
    strings = [text for text in texts if isinstance(text, str)]
    require(len(strings) == len(texts), "Invalid request: q must be a string or a list of strings")
    size = sum(map(len, strings))
    require(
        size <= limits.characters, f"Invalid request: {size:,} characters exceed the limit of {limits.characters:,}"
    )
    require(not any(map(_SURROGATE.search, strings)), "Invalid request: q is not valid Unicode")
    return strings


def parse_string(parameters: Parameters, name: str, default: str | None = None) -> str:
    value = default if parameters.get(name) in (None, "") else parameters[name]
    require(value is not None, f"Invalid request: missing {name} parameter")
    require(isinstance(value, str), f"Invalid request: {name} must be one string")
    return str(value)


def _parse_alternatives(parameters: Parameters) -> int:
    value = parameters.get("alternatives")
    if value in (None, ""):
        return 0
    is_whole = isinstance(value, int | str) and re.fullmatch(r"-?[0-9]{1,9}", str(value))
    require(is_whole, "Invalid request: alternatives parameter is not a whole number")
    return max(0, int(str(value)))
