"""What holds for every request: who may ask, and that a refusal arrives."""

import asyncio
import contextlib
import ipaddress
from collections.abc import Iterable

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LINGER_SECONDS = 10

_HEADERS = {
    # The browser itself then keeps the page from reaching any other host.
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """Keeps other sites' pages out, though they run in a browser that can reach the server."""

    def __init__(self, app: ASGIApp, names: Iterable[str]) -> None:
        self._app = app
        self._names = {_name(name) for name in ["localhost", *names]}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._refusal(Request(scope)) if scope["type"] == "http" else None
        exchange = _Exchange(receive, send)
        await (app or self._app)(scope, exchange.receive, exchange.send)

    def _refusal(self, request: Request) -> JSONResponse | None:
        # A site can point its own name at this machine (DNS rebinding), but never a bare address.
        name = _name(request.headers.get("host", "localhost"))
        if name not in self._names and not _is_address(name):
            detail = f"Use the server's address, or start it with --allow_host={name}."
            return JSONResponse({"detail": detail}, 403)
        if request.method == "POST" and request.headers.get("sec-fetch-site") == "cross-site":
            return JSONResponse({"detail": "Other sites' pages may not send photos here."}, 403)
        return None


class _Exchange:
    """One request's messages. A response is sent at once, but ends only when the request has.

    Many clients read nothing until they have sent everything. If the server hung up on an
    oversized upload, they would report a broken pipe, and never see the reason.
    """

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._more_to_come = True

    async def receive(self) -> Message:
        message = await self._receive()
        self._more_to_come = message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            headers.update(_HEADERS)
            if message["status"] >= 400 and self._more_to_come:
                headers["Connection"] = "close"  # or an endless upload would be read for ever
        elif message["type"] == "http.response.body" and not message.get("more_body"):
            await self._send({**message, "more_body": True})
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LINGER_SECONDS):
                    while self._more_to_come:
                        await self.receive()
            message = {"type": "http.response.body"}
        await self._send(message)


def _name(host: str) -> str:
    """A Host header without its port, or an IPv6 address's brackets."""
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return name.lower().removesuffix(".")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
