import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests

from gbm_cds.network.http import create_http_session
from gbm_cds.network.tls import TlsSettings
from tests.support.certificates import create_self_signed_tls
from tests.support.requirements import require_program


class NoContentHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204)
        self.end_headers()


def create_signed_tls(directory):
    """Return a certificate for 127.0.0.1 from a CA that, as plain `openssl req -x509` makes it, has no key usage."""
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for arguments in (
        f"req -x509 {new_key} -subj /CN=ca -keyout ca.key -out ca.crt",
        f"req {new_key} -subj /CN=site -addext subjectAltName=IP:127.0.0.1 -keyout site.key -out site.csr",
        "x509 -req -in site.csr -CA ca.crt -CAkey ca.key -copy_extensions copy -out site.crt",
    ):
        command = [require_program("openssl", "openssl"), *arguments.split()]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
    files = {"certificate": "site.crt", "key": "site.key", "authority": "ca.crt"}
    return TlsSettings(**{name: directory / file for name, file in files.items()}, client_certificates={"web"})


def test_https_trusts_the_sites_authority_and_no_other_and_presents_its_certificate(tmp_path):
    tls = create_signed_tls(tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), NoContentHandler) as server:
        context, accept = tls.create_server_context("web"), server.get_request
        server.get_request = lambda: (context.wrap_socket((connection := accept())[0]), connection[1])
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}"
        assert create_http_session(tls).get(url, timeout=30).status_code == 204
        other_authority = create_self_signed_tls(tmp_path / "other").authority
        for changes in ({"certificate": None}, {"authority": other_authority}, {"authority": None}):
            with pytest.raises(requests.ConnectionError):
                create_http_session(tls.model_copy(update=changes)).get(url, timeout=30)
        with pytest.raises(requests.exceptions.SSLError, match="mismatch"):
            create_http_session(tls).get(f"https://localhost:{server.server_port}", timeout=30)
        server.shutdown()
