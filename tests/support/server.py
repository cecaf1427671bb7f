"""A static server on loopback that can misbehave on request."""

import hashlib
import re
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

# How a reply starts that then goes on for ever, a byte at a time.
DRIPS = {
    "drip headers": b"HTTP/1.1 200 OK\r\nX-Slow: ",
    "drip chunk size": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1;",
    "drip body": b"HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n",
    "drip error": b"HTTP/1.1 404 No\r\nContent-Length: 60000\r\n\r\n",
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with suppress(OSError):
            super().handle()

    def reply(self, status, body=b"", headers=None, cut=None):
        self.server.log.append((self.command, self.path, status, dict(self.headers)))
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:cut])
        self.close_connection = cut is not None

    def do_GET(self):
        server = self.server
        time.sleep(server.delay)
        if server.authorization and self.headers.get("Authorization") != server.authorization:
            return self.reply(401)
        path = server.folder / unquote(urlsplit(self.path).path).lstrip("/")
        if path.is_dir():
            as_json = "json" in self.headers.get("Accept", "") and (path / "index.json").exists()
            path /= "index.json" if as_json else "index.html"
        fault = next((queue.pop(0) for end, queue in server.faults.items() if self.path.endswith(end) and queue), None)
        if isinstance(fault, int):
            return self.reply(fault, headers={"Retry-After": 0})
        if fault and fault.startswith("http"):
            return self.reply(302, headers={"Location": fault})
        if fault == "stall":
            return server.stopped.wait(30)
        if fault in DRIPS:
            self.wfile.write(DRIPS[fault])
            while not server.stopped.wait(0.2):
                self.wfile.write(b"0")
            return None
        if not path.is_file():
            return self.reply(404)
        body = path.read_bytes()
        kinds = {"index.json": "application/vnd.pypi.simple.v1+json", "index.html": "text/html"}
        headers = {"ETag": f'"{hashlib.md5(body).hexdigest()}"', "Content-Type": kinds.get(path.name, "binary")}
        if self.headers.get("If-None-Match") == headers["ETag"]:
            return self.reply(304, headers=headers)
        body = bytes(len(body)) if fault == "wrong" else body
        status = 200
        if server.ranges and (span := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))):
            start = int(span[1]) if span[1] else max(0, len(body) - int(span[2]))
            end = min(int(span[2]) + 1, len(body)) if span[1] and span[2] else len(body)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(body)}"
            status, body = 206, body[start:end]
        return self.reply(status, body, headers, cut=len(body) // 2 if fault == "cut" else None)

    do_HEAD = do_GET

    def do_CONNECT(self):
        self.reply(403)


class Server(ThreadingHTTPServer):
    """`faults` maps a path's end to its next replies: a status, a URL, "cut", "stall", "wrong" or a drip."""

    request_queue_size = 256

    def __init__(self, folder, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            # A handshake in the thread that accepts would keep every other client waiting.
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.folder, self.log, self.faults = folder, [], {}
        self.authorization, self.ranges, self.delay = None, True, 0
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.stopped = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def statuses(self, end):
        return [status for _, path, status, _ in self.log if path.endswith(end)]

    def stop(self):
        self.stopped.set()
        self.shutdown()
        self.server_close()
