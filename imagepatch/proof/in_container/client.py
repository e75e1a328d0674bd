"""The smoke client. It runs in the server's container, so no port is published, or here for an endpoint."""

from __future__ import annotations

import base64
import contextlib
import functools
import http.client
import json
import socket
import threading
import time
from typing import Any
from urllib.parse import quote, urlsplit

MAX_BODY_BYTES = 64 << 20
READY_ANSWER_SECONDS = 60
STREAM_TYPES = ("text/event-stream", "ndjson", "jsonl")
MISSING = object()


class Reply:
    def __init__(self) -> None:
        self.status = 0
        self.status_line = ""
        self.content_type = ""
        self.body = ""
        self.fault = ""
        """Why the reply is absent or incomplete."""


def _connect(url: str, seconds: float) -> Any:
    address = urlsplit(url)
    if address.scheme == "https":
        secure = http.client.HTTPSConnection(address.netloc, timeout=seconds)
        secure.connect()
        return secure
    connection = http.client.HTTPConnection(address.netloc, timeout=seconds)
    try:
        connection.connect()
    except ConnectionRefusedError as refused:
        if address.hostname != "127.0.0.1":
            raise
        try:
            connection.sock = socket.create_connection(("::1", connection.port), seconds)
        except OSError:
            raise refused from None
    return connection


def _fetch(url: str, request: dict[str, Any]) -> Reply:
    reply, body = Reply(), bytearray()
    deadline = time.monotonic() + request["timeout"]
    try:
        with contextlib.closing(_connect(url, request["timeout"])) as connection:
            stream = connection.sock
            path = quote(urlsplit(url).path + request["path"], safe="!#$%&'()*+,/:;=?@[]~")
            content = base64.b64decode(request["body"]) if request.get("body") else None
            headers = {name: value.encode() for name, value in request.get("headers", {}).items()}
            # A server may refuse a large body, and say why, before it has read it.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                connection.request(request["method"], path, content, headers)
            with connection.getresponse() as response:
                reply.status, reply.status_line = response.status, f"{response.status} {response.reason}"
                reply.content_type = response.getheader("Content-Type", "")
                _read_body(response, stream, deadline, body)
    except (OSError, http.client.HTTPException, ValueError) as error:
        if time.monotonic() >= deadline:
            reply.fault = f"timed out: no complete answer within {request['timeout']:g} s"
        else:
            reply.fault = f"the connection failed: {getattr(error, 'strerror', None) or error}"
    reply.body = body.decode("utf-8", "replace")
    return reply


def _read_body(response: Any, stream: socket.socket, deadline: float, body: bytearray) -> None:
    while response.length != 0 and not response.isclosed():
        if time.monotonic() >= deadline:
            raise TimeoutError
        stream.settimeout(max(deadline - time.monotonic(), 0) + 0.01)
        chunk = response.read1(1 << 16)
        body += chunk
        if not chunk and response.length:
            raise ValueError(f"the body ended {response.length} bytes early")
        if len(body) > MAX_BODY_BYTES:
            raise ValueError(f"the body is over {MAX_BODY_BYTES >> 20} MiB")
        if not chunk:
            return


def port_answers(url: str) -> bool:
    try:
        _connect(url, 5).close()
    except OSError:
        return False
    return True


def poll_ready(url: str, path: str, seconds: float, patience: float) -> dict[str, Any]:
    """Ask for `seconds` or until the answer is 2xx. One answer may take `patience`."""
    deadline = time.monotonic() + seconds
    request = {"method": "GET", "path": path, "timeout": min(patience, READY_ANSWER_SECONDS)}
    while True:
        reply = _fetch(url, request)
        ready = 200 <= reply.status < 300 and not reply.fault
        if ready or time.monotonic() >= deadline:
            return {"ready": ready, "answered": bool(reply.status), "state": reply.fault or reply.status_line}
        time.sleep(0.2)


def send(url: str, members: list[dict[str, Any]], rounds: int, say: Any = None) -> list[dict[str, Any]]:
    """Send the members at once, round after round. Returns the failures of the first round that has any."""
    for number in range(1, rounds + 1):
        if rounds > 1:
            (say or functools.partial(print, flush=True))(f"round {number} of {rounds}")
        failures = []
        for member, reply in _fetch_together(url, members):
            reason = _judge(reply, member["expect"])
            if reason:
                where = f"round {number} of {rounds}: " if rounds > 1 else ""
                where += f"{member['title']}: " if len(members) > 1 or member["copies"] > 1 else ""
                said = "\n".join([reply.status_line, reply.fault, reply.body, *_texts(_documents(reply))])
                failures.append({"reason": where + reason, "body": reply.body, "said": said})
        if failures:
            return failures
    return []


def _fetch_together(url: str, members: list[dict[str, Any]]) -> list[tuple[dict[str, Any], Reply]]:
    copies = [member for member in members for _ in range(member["copies"])]
    barrier = threading.Barrier(len(copies))
    replies = {}

    def fetch(index: int) -> None:
        barrier.wait()
        replies[index] = _fetch(url, copies[index])

    threads = [threading.Thread(target=fetch, args=(index,), daemon=True) for index in range(len(copies))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return [(member, replies[index]) for index, member in enumerate(copies)]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return MISSING


def _is_event_stream(reply: Reply) -> bool:
    return "text/event-stream" in reply.content_type or reply.body.lstrip().startswith(("data:", "event:"))


def _is_stream(reply: Reply) -> bool:
    if _is_event_stream(reply) or any(kind in reply.content_type for kind in STREAM_TYPES):
        return True
    return _parsed(reply.body) is MISSING and isinstance(_parsed(_lines(reply)[0]), dict)


def _lines(reply: Reply) -> list[str]:
    # Old vLLM ends each document with NUL.
    return reply.body.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\n").split("\n")


def _documents(reply: Reply) -> list[Any]:
    """The JSON of a plain reply, or of each event of a stream."""
    if not _is_stream(reply):
        return [document for document in [_parsed(reply.body)] if document is not MISSING]
    documents: list[Any] = []
    pending = ""
    for line in _lines(reply):
        if line.replace(" ", "") == "event:error":
            documents.append({"error": "an event of the type `error`"})
        # An event's data may span several lines. A failing server may also write a bare document.
        text = line[5:] if line.startswith("data:") else line
        for candidate in (pending + text, text):
            document = _parsed(candidate)
            if document is not MISSING:
                documents.append(document)
                pending = ""
                break
        else:
            pending = pending + text + "\n" if line.startswith("data:") else ""
    return documents


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict):
        return _texts(list(value.values()))
    if isinstance(value, list):
        return [text for item in value for text in _texts(item)]
    return [value] if isinstance(value, str) else []


def _at(document: Any, path: str) -> Any:
    for key in path.split("."):
        if isinstance(document, dict):
            document = document.get(key, MISSING)
            continue
        try:
            document = document[int(key)] if isinstance(document, list) else MISSING
        except (ValueError, IndexError):
            return MISSING
    return document


def _stream_error(documents: list[Any]) -> Any:
    for event in (document for document in documents if isinstance(document, dict)):
        ending = _at(event, "choices.0.finish_reason"), _at(event, "meta_info.finish_reason.type")
        is_error = event.get("object") == "error" or event.get("type") in ("error", "response.failed")
        if event.get("error") or is_error or "error" in ending or "abort" in ending:
            return event
    return None


def _generated_text(documents: list[Any]) -> str:
    paths = ("choices.0.delta.content", "choices.0.text", "delta", "delta.text", "message.content")
    pieces = (_at(document, path) for document in documents for path in paths)
    return "".join(piece for piece in pieces if isinstance(piece, str))


def _same(found: Any, wanted: Any) -> bool:
    return bool(found == wanted) and isinstance(found, bool) == isinstance(wanted, bool)


def _judge(reply: Reply, expect: dict[str, Any]) -> str:
    """Why the reply is not the expected one; empty when it is."""
    if reply.fault:
        return reply.fault
    if reply.status != expect["status"]:
        return f"expected status {expect['status']}, got {reply.status_line}"
    documents = _documents(reply)
    if _is_stream(reply) and reply.status < 300:
        error = _stream_error(documents)
        if error:
            return f"the stream holds an error: {json.dumps(error, ensure_ascii=False)}"
        if not reply.body.strip():
            return "the stream is empty"
    texts = [reply.body, _generated_text(documents), *_texts(documents)]
    for wanted in expect["contains"]:
        if not any(wanted in text for text in texts):
            return f"the reply does not contain `{wanted}`"
    for path, wanted in expect["json"].items():
        found = [value for value in (_at(document, path) for document in documents) if value is not MISSING]
        if not any(_same(value, wanted) for value in found):
            got = json.dumps(found[-1], ensure_ascii=False) if found else "nothing there"
            wanted_text = json.dumps(wanted, ensure_ascii=False)
            return f"expected {wanted_text} at {path}, got {got if documents else 'a reply that is not JSON'}"
    return ""
