"""Who may ask: API keys, and the origins of web pages."""

import hmac
import os
import re
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from aiohttp import web

from ..base.errors import require
from ..files.lines import read_lines
from .refusal import Refusal

KEYS_VARIABLE = "LADDERNMT_API_KEYS"
ANY_ORIGIN = "*"


@dataclass(frozen=True)
class Access:
    keys: tuple[str, ...] = ()  # Without any, no key is needed.
    origins: tuple[str, ...] = ()

    def check_key(self, key: str) -> None:
        if not self.keys:
            return
        require(key, "Invalid request: missing api_key parameter; the server's operator has the keys")
        given = key.encode(errors="surrogatepass")
        if not any(hmac.compare_digest(given, known.encode(errors="surrogatepass")) for known in self.keys):
            raise Refusal(HTTPStatus.FORBIDDEN, "Invalid API key")

    def allows(self, origin: str) -> bool:
        """Return whether the origin is one of the others that may use the server."""
        return ANY_ORIGIN in self.origins or origin.lower() in self.origins

    def check_origin(self, request: web.Request) -> None:
        """Refuse another site's page. CORS alone would hide the answer, but let its forms make the server work."""
        origin = request.headers.get("Origin")
        if origin is None or self.allows(origin):
            return
        # Behind a proxy that rewrites the Host, only the browser's own word shows that the page is ours.
        if origin.partition("://")[2] != request.host and request.headers.get("Sec-Fetch-Site") != "same-origin":
            raise Refusal(HTTPStatus.FORBIDDEN, f"The origin {origin} is not allowed: see --allow-origin")


def read_keys(path: Path | None) -> tuple[str, ...]:
    """Return the keys of the file and of the environment. An empty source is refused: it would open the server."""
    keys = []
    if path:
        keys += [line for line in map(str.strip, read_lines(path)) if line and not line.startswith("#")]
        require(keys, f"{path} holds no key: give one a line")
    if KEYS_VARIABLE in os.environ:
        listed = os.environ[KEYS_VARIABLE].replace(",", " ").split()
        require(listed, f"{KEYS_VARIABLE} is set, but holds no key")
        keys += listed
    return tuple(keys)


def parse_origin(text: str) -> str:
    """Return an origin as browsers send it."""
    origin = text.lower().removesuffix("/")
    require(
        origin == ANY_ORIGIN or re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/*,\s]+", origin),
        f"--allow-origin {text}: give a scheme and a host, as in https://example.org, or '*'",
    )
    return origin
