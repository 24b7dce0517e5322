"""Requests to one HTTP server. Redirects and proxies are not followed, so a login goes nowhere else."""

import http.client
import socket
from contextlib import closing
from typing import TYPE_CHECKING

from ids_plugin.sinks.credentials import authorization
from ids_plugin.sinks.tls import client_context

if TYPE_CHECKING:
    from ids_plugin.sinks.bulk import BulkSettings

TIMEOUT_SECONDS = 20
_MAX_REPLY_BYTES = 4 << 20


class Client:
    """Reads the login and the TLS files when it is made, and contacts nobody until asked."""

    def __init__(self, settings: "BulkSettings") -> None:
        self._endpoint = settings.endpoint
        self._server_name = settings.server_name or self._endpoint.host
        self._login = authorization(settings)
        self._tls = client_context(settings) if self._endpoint.transport == "https" else None

    def request(
        self, method: str, path: str, body: bytes | None = None, kind: str = "json"
    ) -> tuple[int, bytes]:
        """The reply's status and body. Each request has its own connection, so none is ever stale."""
        host, port = self._endpoint.host, self._endpoint.port
        headers = self._login | ({"Content-Type": f"application/{kind}"} if body else {})
        with closing(http.client.HTTPConnection(self._server_name, port)) as connection:
            connection.sock = socket.create_connection((host, port), TIMEOUT_SECONDS)
            if self._tls:
                connection.default_port = http.client.HTTPS_PORT
                connection.sock = self._tls.wrap_socket(connection.sock, server_hostname=self._server_name)
            try:
                connection.request(method, self._endpoint.path + path, body, headers)
                with connection.getresponse() as reply:
                    return reply.status, reply.read(_MAX_REPLY_BYTES)
            except http.client.HTTPException:  # Its text would quote the server, which may quote the login.
                raise ConnectionError("no whole HTTP reply came; check the url's port and https://") from None
