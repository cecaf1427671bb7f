"""Git and Git LFS over HTTP on loopback, behind a password."""

import base64
import json
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LOGIN = "alice:s3cret"
_AUTHORIZATION = "Basic " + base64.b64encode(LOGIN.encode()).decode()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, kind="text/plain", body=b""):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, query = self.path.partition("?")
        if path.startswith("/data/"):
            self.reply(200, "application/octet-stream", self.server.data[path.removeprefix("/data/")])
        elif self.headers.get("Authorization") != _AUTHORIZATION:
            self.reply(401)
        elif path.endswith("/objects/batch"):
            objects = json.loads(body)["objects"]
            for each in objects:
                each["actions"] = {"download": {"href": f"{self.server.url}/data/{each['oid']}"}}
                each["authenticated"] = True
            self.reply(200, "application/vnd.git-lfs+json", json.dumps({"objects": objects}).encode())
        else:
            self.run_git(path, query, body)

    do_POST = do_GET

    def run_git(self, path, query, body):
        variables = {"PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": self.server.folder, "GIT_HTTP_EXPORT_ALL": "1"}
        variables |= {"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query}
        variables["CONTENT_TYPE"] = self.headers.get("Content-Type", "")
        variables["GIT_PROTOCOL"] = self.headers.get("Git-Protocol", "")
        command = ["git", "http-backend"]
        head, _, data = subprocess.check_output(command, env=variables, input=body).partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.reply(int(headers.get("Status", "200")[:3]), headers.get("Content-Type", "text/plain"), data)


@contextmanager
def git_server(folder, data):
    """It serves the repositories in `folder`, and LFS `data` by id. Gives its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.folder, server.data, server.url = str(folder), data, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.url
        finally:
            server.shutdown()
