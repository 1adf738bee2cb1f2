"""The web server, on a thread of the daemon."""

import socket
import ssl
import threading

import uvicorn
from fastapi import FastAPI

MAX_CONNECTIONS = 256


class WebServer:
    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None = None) -> None:
        """Takes the port at once, so that a port in use is known before anything starts."""
        self._socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        self.port: int = self._socket.getsockname()[1]
        self._tls = tls
        self._server: uvicorn.Server | None = None

    def start(self, app: FastAPI) -> None:
        # Request lines hold patient IDs.
        config = uvicorn.Config(
            app,
            access_log=False,
            log_config=None,
            log_level="warning",
            proxy_headers=False,
            limit_concurrency=MAX_CONNECTIONS,
        )
        config.load()
        config.ssl = self._tls
        self._server = uvicorn.Server(config)
        threading.Thread(target=self._server.run, args=([self._socket],), name="web", daemon=True).start()

    def stop(self) -> None:
        if self._server:
            self._server.should_exit = True
        else:
            self._socket.close()
