"""Debian's OpenLDAP server on a free loopback port, with simulated users."""

import socket
import subprocess
from contextlib import contextmanager

from tests.support.certificates import create_self_signed_tls
from tests.support.ports import find_free_port
from tests.support.requirements import require_program
from tests.support.service import wait_until

SUFFIX = "dc=example,dc=org"
SERVICE_DN, SERVICE_PASSWORD = f"cn=service,{SUFFIX}", "simulated service password"


def format_group_dn(name):
    return f"cn={name},{SUFFIX}"


@contextmanager
def run_slapd(directory, groups, password):
    """Yield the ldap:// URL, the ldaps:// URL and the certificate. `groups` maps each group to its members' names."""
    tls, ports = create_self_signed_tls(directory), [find_free_port(), find_free_port()]
    (directory / "slapd.conf").write_text(
        "".join(f"include /etc/ldap/schema/{name}.schema\n" for name in ("core", "cosine", "inetorgperson"))
        + "modulepath /usr/lib/ldap\nmoduleload back_mdb\n"
        + f"TLSCertificateFile {tls.certificate}\nTLSCertificateKeyFile {tls.key}\n"
        + "allow bind_anon_dn\nsecurity tls=1\n"  # as Active Directory does, it accepts an empty password
        + f'database mdb\nsuffix "{SUFFIX}"\ndirectory {directory}\n'
        + f'rootdn "{SERVICE_DN}"\nrootpw "{SERVICE_PASSWORD}"\n'
    )
    entries = [f"dn: {SUFFIX}\nobjectClass: domain\ndc: example"]
    for name in sorted(set().union(*groups.values())):
        attributes = f"uid: {name}\ncn: {name}\nsn: SIMULATED\ngivenName: {name.title()}\nuserPassword: {password}"
        entries.append(f"dn: uid={name},{SUFFIX}\nobjectClass: inetOrgPerson\n{attributes}")
    for group, names in groups.items():
        members = "".join(f"\nmember: uid={name},{SUFFIX}" for name in names)
        entries.append(f"dn: {format_group_dn(group)}\nobjectClass: groupOfNames\ncn: {group}{members}")
    configuration = ["-f", directory / "slapd.conf"]
    subprocess.run(
        [require_program("slapadd", "slapd"), *configuration], input="\n\n".join(entries), text=True, check=True
    )
    urls = [f"{scheme}://127.0.0.1:{port}" for scheme, port in zip(("ldap", "ldaps"), ports, strict=True)]
    with subprocess.Popen(
        [require_program("slapd", "slapd"), *configuration, "-d", "0", "-h", " ".join(urls)]
    ) as server:

        def is_listening():
            assert server.poll() is None, "slapd has exited"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", ports[-1])) == 0

        try:
            wait_until(is_listening)
            yield *urls, tls.certificate
        finally:
            server.terminate()
