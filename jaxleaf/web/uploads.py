"""From a request's body to its files: within limits, and in memory alone."""

import asyncio
import contextlib
import io
from collections.abc import AsyncGenerator, AsyncIterator

from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

MAX_BYTES = 64_000_000
MAX_FILES = 100
MAX_PAUSE_SECONDS = 30

# Past its first megabyte, a request is read only while it has one of a few places. That bounds
# memory, and neither large uploads nor idle connections hold up the small ones.
SMALL_BYTES = 1_000_000
LARGE_AT_ONCE = 6

_USAGE = "Send photos as multipart/form-data, in fields named `files`: curl -F files=@leaf.jpg"

Body = AsyncGenerator[bytes, None]


class Upload(io.BytesIO):
    def __init__(self, name: str, content: bytes) -> None:
        super().__init__(content)
        self.name = name


class _Parser(MultiPartParser):
    spool_max_size = MAX_BYTES  # so that nothing is ever spooled to disk
    _ended = False

    def on_end(self) -> None:
        self._ended = True

    async def parse(self) -> FormData:
        self.stream = self._to_the_end(self.stream)
        return await super().parse()

    async def _to_the_end(self, body: Body) -> Body:
        """Starlette would drop the last file of a form that is cut short, and say nothing."""
        async for chunk in body:
            yield chunk
        if not self._ended:
            raise MultiPartException("The form is malformed, or cut short.")


@contextlib.asynccontextmanager
async def receiving(request: Request, places: asyncio.Semaphore) -> AsyncIterator[list[Upload]]:
    """Yields the request's files, and then frees them. All requests share `places`."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise HTTPException(415, _USAGE)
    _check_size(int(request.headers.get("content-length", 0)))
    async with contextlib.AsyncExitStack() as held:
        body = _body(request, places, held)
        held.push_async_callback(body.aclose)
        parser = _Parser(request.headers, body, max_files=MAX_FILES, max_fields=10)
        try:
            form = await parser.parse()
        except MultiPartException as error:
            raise HTTPException(400, f"{error.message} {_USAGE}") from None
        held.push_async_callback(form.close)

        uploads = []
        for field, file in form.multi_items():
            if field != "files":
                raise HTTPException(422, f"The field `{field}` was not expected. {_USAGE}")
            if not isinstance(file, UploadFile):
                raise HTTPException(
                    422, "`files` holds text, not a file. With curl, add an @: -F files=@leaf.jpg"
                )
            # Pillow asks a TIFF for its file number, which would send a spooled file to disk.
            uploads.append(held.enter_context(Upload(file.filename or "", await file.read())))
            await file.close()
        if not uploads:
            raise HTTPException(422, f"There is no file in the request. {_USAGE}")
        yield uploads


async def _body(
    request: Request, places: asyncio.Semaphore, held: contextlib.AsyncExitStack
) -> Body:
    """Counts the bytes as they come, since a request need not declare its length."""
    chunks, size = request.stream(), 0
    try:
        while chunk := await asyncio.wait_for(anext(chunks), MAX_PAUSE_SECONDS):
            if size <= SMALL_BYTES < size + len(chunk):
                await held.enter_async_context(places)
            size += len(chunk)
            _check_size(size)
            yield chunk
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The upload stopped before its end. Send it again.") from None


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise HTTPException(
            413, f"The upload is over {MAX_BYTES // 10**6} MB. Send fewer photos, or smaller ones."
        )
