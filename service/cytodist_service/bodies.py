"""Read request bodies. JSON is read into memory up to a size limit, and files are streamed to disk."""

import hashlib
from collections.abc import AsyncIterator, Callable, Coroutine
from email.message import Message
from email.utils import collapse_rfc2231_value
from pathlib import Path

from fastapi.routing import APIRoute
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from cytodist.errors import InputError, TooLargeError
from cytodist.io.text import decode
from cytodist.limits import MAX_JSON_BYTES, Limits
from cytodist.text.json_objects import JsonObject, json_object
from cytodist_worker.intake import Upload
from cytodist_worker.storage.files import new_id, now

FLUSH_BYTES = 4 * 2**20
LARGE_JSON_BYTES = 2**16
"""A larger body is parsed on a thread, so that other requests go on."""
FILE_BODY: JsonObject = {"type": "string", "format": "binary"}
SizeCheck = Callable[[int], None]


def at_most(max_bytes: int) -> SizeCheck:
    """Return a check that refuses a body of more than `max_bytes`."""

    def check(size: int) -> None:
        if size > max_bytes:
            raise TooLargeError(f"The request body is past this endpoint's limit of {max_bytes:,} bytes.")

    return check


async def _chunks(request: Request, check: SizeCheck) -> AsyncIterator[bytes]:
    declared, size = request.headers.get("content-length", ""), 0
    check(int(declared) if declared.isdecimal() else 0)
    async for chunk in request.stream():
        check(size := size + len(chunk))
        yield chunk


class _JsonRequest(Request):
    """A request whose body has been read already, and is taken as JSON whatever its Content-Type says."""

    def __init__(self, request: Request, content: bytes) -> None:
        others = [header for header in request.scope["headers"] if header[0] != b"content-type"]
        request.scope["headers"] = [*others, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self.content, self.parsed = content, json_object(content or b"{}", "The body")

    async def body(self) -> bytes:
        return self.content

    async def json(self) -> JsonObject:
        return self.parsed


class JsonRoute(APIRoute):
    """A route that refuses a JSON body if it is over the size limit or is not strict JSON, such as one with NaN."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[object, object, Response]]:
        handle = super().get_route_handler()

        async def handle_json(request: Request) -> Response:
            content = b"".join([chunk async for chunk in _chunks(request, at_most(MAX_JSON_BYTES))])
            is_large = len(content) > LARGE_JSON_BYTES
            parsed = (
                await run_in_threadpool(_JsonRequest, request, content) if is_large else _JsonRequest(request, content)
            )
            return await handle(parsed)

        return handle_json if self.body_field else handle


def _file_name(disposition: bytes) -> str:
    """Return a part's file name. `filename*` wins, as clients that send it put a placeholder in `filename`."""
    header = Message()
    header["content-disposition"] = disposition.decode("latin-1")
    for key, value in header.get_params([], "content-disposition"):
        if key == "filename" and isinstance(value, tuple):
            return collapse_rfc2231_value(value)
    plain = parse_options_header(disposition)[1].get(b"filename")
    return decode(plain).replace("%22", '"') if plain else ""


class _Receiver:
    """A writer that saves and hashes the files of one raw or multipart body as its chunks arrive."""

    def __init__(self, folder: Path, limits: Limits, boundary: bytes | None) -> None:
        self.folder, self.limits = folder, limits
        self.finished: list[Upload] = []
        self.count, self.is_complete, self.headers = 0, False, b""
        self.parser = None
        if boundary is None:
            self._open(None)
            return
        self.parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._header,
                "on_header_value": self._header,
                "on_header_end": lambda: self._header(b"\n", 0, 1),
                "on_headers_finished": self._start_part,
                "on_part_data": lambda data, start, end: self._write(memoryview(data)[start:end]),
                "on_part_end": self._close,
                "on_end": lambda: setattr(self, "is_complete", True),
            },
        )

    def _header(self, data: bytes, start: int, end: int) -> None:
        self.headers += data[start:end]

    def _start_part(self) -> None:
        lines = [line[19:] for line in self.headers.split(b"\n") if line.lower().startswith(b"content-disposition")]
        disposition, self.headers = b"".join(lines[:1]), b""
        if parse_options_header(disposition)[1].get(b"name") != b"file":
            raise InputError("Every part must be named 'file'. Other settings go in the query string.")
        self._open(_file_name(disposition)[:512] or None)

    def _open(self, file_name: str | None) -> None:
        self.count += 1
        self.limits.check("max_samples", self.count, "The request has at least {} files")
        self.path, self.file_name, self.hash = self.folder / new_id(), file_name, hashlib.sha256()
        self.path.touch()

    def _write(self, data: bytes | memoryview) -> None:
        self.hash.update(data)
        with self.path.open("ab") as file:
            file.write(data)

    def _close(self) -> None:
        self.finished.append(Upload(self.path, self.file_name, self.hash.hexdigest(), now()))

    def feed(self, chunks: list[bytes], is_last: bool) -> list[Upload]:
        """Take the next chunks of the body, and return the files that they complete."""
        if self.parser:
            self.parser.write(b"".join(chunks))
        else:
            self._write(b"".join(chunks))
        if is_last and not self.parser:
            self._close()
        elif is_last and not (self.is_complete and self.count):
            raise InputError("The multipart body is cut short, or has no 'file' part.")
        finished, self.finished = self.finished, []
        return finished


async def uploads(request: Request, folder: Path, limits: Limits, check: SizeCheck) -> AsyncIterator[Upload]:
    """Yield each file of a multipart body, or a raw body as one file, as soon as it is in `folder`."""
    kind, options = parse_options_header(request.headers.get("content-type"))
    try:
        receiver = _Receiver(folder, limits, options.get(b"boundary", b"-") if kind == b"multipart/form-data" else None)
        chunks, size = [], 0
        async for chunk in _chunks(request, check):
            chunks.append(chunk)
            if (size := size + len(chunk)) >= FLUSH_BYTES or not chunk:  # Starlette ends a body with an empty chunk.
                for upload in await run_in_threadpool(receiver.feed, chunks, not chunk):
                    yield upload
                chunks, size = [], 0
    except FormParserError as error:
        raise InputError(f"The multipart body cannot be read: {error}") from None


async def one_file(request: Request, folder: Path, limits: Limits, max_bytes: int) -> Upload:
    """Receive a body that must be one file."""
    found = [
        upload async for upload in uploads(request, folder, limits, at_most(min(max_bytes, limits.max_upload_bytes)))
    ]
    if len(found) != 1:
        raise InputError(f"Send one file, not {len(found)}.")
    return found[0]


def file_body(*, many: bool = False, json_schema: JsonObject | None = None) -> JsonObject:
    """Return the OpenAPI description of a body of files. Such a body is streamed, so FastAPI cannot describe it."""
    part: JsonObject = {"type": "array", "items": FILE_BODY} if many else FILE_BODY
    content: JsonObject = {
        "multipart/form-data": {"schema": {"type": "object", "properties": {"file": part}, "required": ["file"]}},
        "application/octet-stream": {"schema": FILE_BODY},
    }
    if json_schema:
        content["application/json"] = {"schema": json_schema}
    return {"requestBody": {"required": True, "content": content}}
