"""A mock of the bulk API on loopback, for the replies that a real cluster will not give on demand."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

BUSY = 429, "es_rejected_execution_exception"


class Cluster(HTTPServer):
    """`replies` are whole raw replies for the next bulk requests, and `faults` the next answers to an event,
    by its number. `posts` has the numbers in each request.
    """

    def __init__(self, pki=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http{'s' * bool(pki)}://127.0.0.1:{self.server_port}"
        self.documents, self.templates, self.faults = {}, {}, {}
        self.replies, self.posts, self.logins = [], [], []
        self.login = self.template_status = None
        if pki:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            context.load_cert_chain(pki / "server.pem", pki / "server.key")
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def numbers(self):
        return sorted(document["n"] for document in self.documents.values())

    def create(self, action, document):
        key = action["create"]["_index"], action["create"]["_id"]
        if faults := self.faults.get(document.get("n")):
            status, error = faults.pop(0)
        elif key in self.documents:
            status, error = 409, "version_conflict_engine_exception"
        else:
            self.documents[key] = document
            return {"create": {"status": 201}}
        return {"create": {"status": status, "error": {"type": error, "reason": str(document)}}}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def raw_reply(status, body=b"", header=""):
    return f"HTTP/1.1 {status} X\r\n{header}Content-Length: {len(body)}\r\n\r\n".encode() + body


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.wfile.write(self._reply(self.server, body))

    do_PUT = do_POST = do_HEAD

    def _reply(self, cluster, body):
        cluster.logins.append(login := self.headers["Authorization"])
        if cluster.login and login != cluster.login:
            return raw_reply(401, json.dumps({"error": {"type": login, "reason": login}}).encode())
        if self.command == "PUT":
            cluster.templates[self.path] = json.loads(body)
        if self.command != "POST":
            return raw_reply(cluster.template_status or (200 if self.path in cluster.templates else 404))
        assert self.path.endswith("/_bulk") and body.endswith(b"\n")
        assert self.headers["Content-Type"] == "application/x-ndjson"
        lines = [json.loads(line) for line in body.splitlines()]
        cluster.posts.append([document.get("n") for document in lines[1::2]])
        if cluster.replies:
            return cluster.replies.pop(0)
        items = list(map(cluster.create, lines[::2], lines[1::2]))
        return raw_reply(200, json.dumps({"items": items}).encode())
