"""Receiving pictures, within limits that keep the server's memory and queue bounded."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from fastapi import HTTPException, Request
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

HOW_TO_SEND = "send one picture, as the body or as a form's only file, and put options in the query"


@dataclass(frozen=True)
class Limits:
    body_bytes: int = 100_000_000  # A 200-megapixel phone photo is about half of this.
    upload_seconds: float = 120  # A stalled client must not keep its place for ever.
    requests_in_hand: int = 64
    bytes_in_hand: int = 500_000_000


class Uploads:
    """Counts what is in hand. Only the event loop's thread uses it, so it needs no lock."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._received: dict[int, int] = {}  # The bytes of each request in hand, by its `id`.

    @asynccontextmanager
    async def receive(self, request: Request) -> AsyncIterator[bytes]:
        """The request's picture. It counts against the limits until the block ends."""
        self._received[id(request)] = 0
        try:
            self._check_room(request, int(request.headers.get("content-length", 0)))
            yield await self._read(request)
        finally:
            del self._received[id(request)]

    def _check_room(self, request: Request, more: int) -> None:
        limits, received = self._limits, self._received
        if received[id(request)] + more > limits.body_bytes:
            raise HTTPException(413, f"the body is over the limit of {limits.body_bytes / 1e6:g} MB; scale it down")
        if len(received) > limits.requests_in_hand or sum(received.values()) + more > limits.bytes_in_hand:
            raise HTTPException(503, "the server is busy; try again in a moment", {"Retry-After": "1"})

    async def _chunks(self, request: Request) -> AsyncGenerator[bytes]:
        async for chunk in request.stream():
            self._check_room(request, len(chunk))  # A chunked body declares no length.
            self._received[id(request)] += len(chunk)
            yield chunk

    async def _read(self, request: Request) -> bytes:
        is_form = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
        try:
            async with asyncio.timeout(self._limits.upload_seconds):
                chunks = self._chunks(request)
                picture = await _only_file(request, chunks) if is_form else b"".join([chunk async for chunk in chunks])
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, f"the body did not arrive within {self._limits.upload_seconds:g} s") from None
        if not picture:
            raise HTTPException(400, f"the request holds no picture; {HOW_TO_SEND}")
        return picture


async def _only_file(request: Request, chunks: AsyncGenerator[bytes]) -> bytes:
    try:
        form = await MultiPartParser(request.headers, chunks, max_files=1, max_fields=0).parse()
    except (MultiPartException, FormParserError) as error:
        raise HTTPException(400, f"the form cannot be used ({error}); {HOW_TO_SEND}") from None
    try:
        return b"".join([await file.read() for file in form.values() if isinstance(file, UploadFile)])
    finally:
        await form.close()
