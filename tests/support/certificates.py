import subprocess

from gbm_cds.network.tls import TlsSettings
from tests.support.requirements import require_program


def create_self_signed_tls(directory, **uses):
    """A certificate for 127.0.0.1 that is its own authority."""
    directory.mkdir(parents=True, exist_ok=True)
    certificate, key = directory / "site.crt", directory / "site.key"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [require_program("openssl", "openssl"), *request.split(), "-out", certificate, "-keyout", key],
        check=True,
        capture_output=True,
    )
    return TlsSettings(certificate=certificate, key=key, authority=certificate, **uses)
