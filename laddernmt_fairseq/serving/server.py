"""Listen, and stop without losing a request."""

import asyncio
import logging
import signal
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler

from ..base.errors import UserError
from .limits import Limits

logger = logging.getLogger(__name__)

_STOP_SIGNALS = signal.SIGTERM, signal.SIGINT
# How long a refused body is still read and dropped. Closing at once could lose the refusal to a TCP reset.
_LINGER_SECONDS = 2


class _InFlight:
    """Counts the requests in progress. aiohttp's own shutdown would stop reading the bodies that are still arriving."""

    def __init__(self) -> None:
        self._count, self._draining = 0, False

    @web.middleware
    async def count(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._count += 1
        try:
            response = await handler(request)
        finally:
            self._count -= 1
        if self._draining:
            response.force_close()
        return response

    async def drain(self) -> None:
        self._draining = True
        await asyncio.sleep(0.05)  # For the requests that have arrived, but have not been read.
        while self._count:
            await asyncio.sleep(0.05)


async def serve(app: web.Application, host: str, port: int, limits: Limits) -> None:
    """Serve until SIGTERM or Ctrl-C, and then finish the requests in flight."""
    in_flight = _InFlight()
    app.middlewares.insert(0, in_flight.count)
    runner = web.AppRunner(
        app,
        access_log=None,  # A query string may hold a user's text and key.
        logger=_silent_logger(),
        keepalive_timeout=limits.seconds,  # It also ends a connection whose headers never finish.
        lingering_time=_LINGER_SECONDS,
        shutdown_timeout=limits.seconds,
        handler_cancellation=True,
        auto_decompress=False,
        max_line_size=limits.body_bytes,
    )
    await runner.setup()
    try:
        site = web.TCPSite(runner, host, port, backlog=1024)
        try:
            await site.start()
        except (OSError, UnicodeError) as error:
            raise UserError(f"cannot listen on {host}, port {port}: {error}; choose another --host or --port") from None
        stop = _event_for_stop_signals()
        for address, bound_port, *_ in runner.addresses:
            logger.info("Listening at http://%s:%d", f"[{address}]" if ":" in address else address, bound_port)
        await stop.wait()
        await site.stop()
        logger.info("Finishing the requests in flight.")
        await in_flight.drain()
    finally:
        await runner.cleanup()


def _silent_logger() -> logging.Logger:
    """Return a logger for aiohttp, which would quote each malformed request."""
    silent = logging.getLogger(f"{__name__}.http")
    silent.disabled = True
    return silent


def _event_for_stop_signals() -> asyncio.Event:
    """Return an event that the first signal sets. A second one ends the process at once."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def on_signal() -> None:
        stop.set()
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    with suppress(NotImplementedError):  # On Windows, Ctrl-C cancels `serve` instead.
        for number in _STOP_SIGNALS:
            loop.add_signal_handler(number, on_signal)
    return stop
