"""The routes of LibreTranslate's API, and the page."""

import logging
import traceback
from dataclasses import asdict
from http import HTTPStatus
from importlib.resources import files
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from ..base.detection import language_name
from ..base.errors import UserError
from .access import Access
from .limits import Limits
from .parameters import AUTO, Parameters, parse_query, parse_string, parse_texts, read_parameters
from .refusal import Refusal
from .service import Service

logger = logging.getLogger(__name__)

# Each path's file in page/, and its type.
_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_SAFETY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Server": "laddernmt",
}
_PREFLIGHT_HEADERS = {"Access-Control-Allow-Methods": "GET, POST", "Access-Control-Max-Age": "3600"}


class Api:
    def __init__(self, service: Service, limits: Limits, access: Access) -> None:
        self._service, self._limits, self._access = service, limits, access
        self._languages = [
            {"code": code, "name": language_name(code), "targets": service.models.targets(code)}
            for code in service.models.languages
        ]
        self._page = {path: (files(__package__) / "page" / name).read_bytes() for path, (name, _) in _PAGE.items()}

    def application(self) -> web.Application:
        app = web.Application(
            middlewares=[self._guard], client_max_size=self._limits.body_bytes, client_max_fields=self._limits.fields
        )
        app.add_routes(
            [
                web.post("/translate", self.translate),
                web.post("/detect", self.detect),
                web.get("/languages", self.languages),
                web.get("/frontend/settings", self.settings),
                web.get("/health", self.health),
                *(web.get(path, self.page) for path in _PAGE),
            ]
        )
        return app

    async def translate(self, request: web.Request) -> web.Response:
        parameters = await self._authorised_parameters(request)
        query = parse_query(parameters, self._limits)
        answers = await self._service.translate(query)
        fields: dict[str, list[Any]] = {"translatedText": [answer.text for answer in answers]}
        if query.source == AUTO:
            fields["detectedLanguage"] = [asdict(answer.detection) for answer in answers]
        if query.alternatives:
            fields["alternatives"] = [answer.alternatives for answer in answers]
        is_list = isinstance(parameters["q"], list)
        return web.json_response(fields if is_list else {name: values[0] for name, values in fields.items()})

    async def detect(self, request: web.Request) -> web.Response:
        texts = parse_texts(await self._authorised_parameters(request), self._limits)
        return web.json_response([asdict(await self._service.detect(texts))])

    async def languages(self, request: web.Request) -> web.Response:
        return web.json_response(self._languages)

    async def settings(self, request: web.Request) -> web.Response:
        source, target = ({"code": lang["code"], "name": lang["name"]} for lang in self._languages[:2])
        return web.json_response(
            {
                "apiKeys": bool(self._access.keys),
                "keyRequired": bool(self._access.keys),
                "charLimit": self._limits.characters,
                "frontendTimeout": 150,  # Milliseconds between the last key and the request.
                "language": {"source": source, "target": target},
                "suggestions": False,
                "filesTranslation": False,
                "supportedFilesFormat": [],
            }
        )

    async def health(self, request: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def page(self, request: web.Request) -> web.Response:
        return web.Response(body=self._page[request.path], content_type=_PAGE[request.path][1], charset="utf-8")

    async def _authorised_parameters(self, request: web.Request) -> Parameters:
        parameters = await read_parameters(request, self._limits)
        self._access.check_key(parse_string(parameters, "api_key", default=""))
        return parameters

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Check the origin, answer a browser's preflight, and give every error LibreTranslate's form."""
        try:
            self._access.check_origin(request)
            response = _preflight(request) if request.method == "OPTIONS" else await handler(request)
        except Exception as error:
            response = _error_response(error)
        response.headers.update(_SAFETY_HEADERS)
        if "Origin" in request.headers and self._access.allows(request.headers["Origin"]):
            response.headers.update({"Access-Control-Allow-Origin": request.headers["Origin"], "Vary": "Origin"})
        return response


def _preflight(request: web.Request) -> web.Response:
    wanted = request.headers.get("Access-Control-Request-Headers", "Content-Type")
    headers = _PREFLIGHT_HEADERS | {"Access-Control-Allow-Headers": wanted}
    return web.Response(status=HTTPStatus.NO_CONTENT, headers=headers)


def _error_response(error: Exception) -> web.Response:
    headers = {}
    if isinstance(error, UserError):
        status, message = int(error.status if isinstance(error, Refusal) else HTTPStatus.BAD_REQUEST), str(error)
    elif isinstance(error, web.HTTPException):
        status, message = error.status, error.reason
        if allowed := error.headers.get("Allow"):
            headers["Allow"], message = allowed, f"{message}: use {allowed}"
    else:
        # Without the error's message, which may quote a user's text.
        logger.error("A request failed with %s:\n%s", type(error), "".join(traceback.format_tb(error.__traceback__)))
        status, message = HTTPStatus.INTERNAL_SERVER_ERROR, "Cannot translate text: see the server's log"
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        headers["Retry-After"] = "1"
    response = web.json_response({"error": message}, status=status, headers=headers)
    if status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.REQUEST_ENTITY_TOO_LARGE):
        response.force_close()  # The rest of the body may still be on its way.
    return response
