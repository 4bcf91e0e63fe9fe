"""Serve models over HTTP, with LibreTranslate's API and a page to try them."""

import argparse
import logging
from pathlib import Path

from ..base import machine
from ..serving.limits import Limits
from .arguments import add_threads, positive_int

logger = logging.getLogger(__name__)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"must be a number from 0 to 65535, not {text}")
    return int(text)


def _host(text: str) -> str:
    if not text.strip():  # An unset shell variable must not open the server to the network.
        raise argparse.ArgumentTypeError("must not be empty")
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL", help="an export for each language pair")
    parser.add_argument("--host", type=_host, default="127.0.0.1", help="default: 127.0.0.1, for this machine only")
    parser.add_argument("--port", type=_port, default=5000, metavar="N", help="default: 5000; 0 picks a free one")
    add_threads(parser)
    parser.add_argument(
        "--api-keys", type=Path, metavar="FILE", help="require one of its keys, one a line; also $LADDERNMT_API_KEYS"
    )
    parser.add_argument(
        "--allow-origin",
        action="append",
        default=[],
        metavar="ORIGIN",
        help="let the pages or the browser add-on of this origin call the API, or '*' for all; repeatable",
    )
    limits = parser.add_argument_group("limits")
    for flag, default, meaning in (
        ("--max-characters", Limits.characters, "in all texts of a request"),
        ("--max-texts", Limits.texts, "in a request's list"),
        ("--max-queue", Limits.queue, "short requests that wait or run, and as many long ones"),
        ("--timeout", Limits.seconds, "seconds to send the headers, and again the body"),
    ):
        limits.add_argument(
            flag, type=positive_int, default=default, metavar="N", help=f"{meaning} (default: {default})"
        )


def run(args: argparse.Namespace) -> None:
    import asyncio

    from ..serving.access import Access, parse_origin, read_keys
    from ..serving.api import Api
    from ..serving.server import serve
    from ..serving.service import Service

    limits = Limits(args.max_characters, args.max_texts, args.max_queue, args.timeout)
    access = Access(read_keys(args.api_keys), tuple(map(parse_origin, args.allow_origin)))
    service = Service(args.models, args.threads or machine.core_count(), limits.queue)
    logger.info("Serving %s, %s an API key.", ", ".join(service.models.languages), "with" if access.keys else "without")
    if service.detector.undetectable:
        logger.warning(
            "Requests must name their source: %s cannot be detected.", ", ".join(service.detector.undetectable)
        )
    asyncio.run(serve(Api(service, limits, access).application(), args.host, args.port, limits))
