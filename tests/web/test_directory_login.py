"""Sign-in against a real OpenLDAP server."""

from importlib.util import find_spec

import pytest

from gbm_cds.config.ldap import LdapSettings
from gbm_cds.web.users import UserFile
from tests.support.certificates import create_self_signed_tls
from tests.support.ports import find_free_port
from tests.support.requirements import skip_or_fail
from tests.support.slapd import SERVICE_DN, SERVICE_PASSWORD, SUFFIX, format_group_dn, run_slapd
from tests.web.console_site import PASSWORD, UIDS

GROUPS = {"staff": ["vera", "rita", "ada"], "radiology": ["rita"], "pacs": ["ada"], "kitchen": ["kim"]}
ROLE_GROUPS = {"viewer": ["absent", "staff"], "reviewer": ["radiology"], "administrator": ["pacs"]}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    if not find_spec("ldap"):
        skip_or_fail("needs gbm-cds installed with its `ldap` extra")
    with run_slapd(tmp_path_factory.mktemp("slapd"), GROUPS, PASSWORD) as server:
        yield server


def build_settings(directory, **changes):
    fields = {"url": directory[0], "authority": directory[2], "bind_dn": SERVICE_DN, "bind_password": SERVICE_PASSWORD}
    groups = {role: [*map(format_group_dn, names)] for role, names in ROLE_GROUPS.items()}
    return LdapSettings(**fields | changes, user_base=SUFFIX, groups=groups)


@pytest.mark.parametrize("url_index", [0, 1], ids=["StartTLS", "ldaps"])
def test_groups_give_roles_and_the_directory_names_the_reviewer(serve, directory, url_index):
    console = serve(ldap=build_settings(directory, url=directory[url_index]))
    assert console.get("/").status_code == 401
    for name, role in (("vera", "viewer"), ("ada", "administrator"), ("RITA", "reviewer")):
        assert console.sign_in(name).ok
        assert f"{name.lower()} · {role}" in console.get("/").text
    assert console.post_action("reported", "accept", report_number=1).ok
    assert console.store.reviews.get_acceptance(UIDS["reported"], 1).reviewer_name == "SIMULATED^Rita"


def test_wrong_credentials_and_users_without_a_role_are_refused(serve, directory):
    console = serve(ldap=build_settings(directory))
    attempts = [("ada", "wrong"), ("ada", ""), ("nobody", PASSWORD), ("ad*", PASSWORD), ("kim", PASSWORD)]
    assert [console.sign_in(*attempt).status_code for attempt in attempts] == [401, 401, 401, 401, 403]
    assert console.get("/").status_code == 401
    events = console.list_audit_events()
    assert events[0] == ("ada (console)", "Failed to sign in from 127.0.0.1: wrong password.") and len(events) == 5


def test_a_local_account_works_when_the_directory_is_down_or_not_trusted(serve, directory, tmp_path):
    other_authority = create_self_signed_tls(tmp_path / "other").certificate
    for changes in ({"authority": other_authority}, {"url": f"ldap://127.0.0.1:{find_free_port()}"}):
        console = serve(empty=True, ldap=build_settings(directory, **changes))
        assert console.sign_in("ada").status_code == 503
    UserFile(console.root).add_user("local", "administrator", PASSWORD)
    assert console.sign_in("local").ok
