import stat
import subprocess

import pytest

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.web import actions, api, mri_viewer, pages, patient_course, report_files, review, sessions, slide_viewer
from gbm_cds.web.users import UserFile
from tests.support.command import COMMAND
from tests.web.console_site import PASSWORD, REPORTED, UIDS

STUDY = f"/api/studies/{UIDS['reported']}"
RERUN = f"{STUDY}/rerun"
PARAMETERS = {
    "uid": UIDS["reported"],
    "number": 1,
    "form": "pdf",
    "kind": "overlay",
    "index": 1,
    "sequence": "flair",
    "content": "image",
}
PARAMETERS |= {"slide": 0, "layer": 0, "level": 0, "column": 0, "row": 0}
PARAMETERS |= {"name": "survival_5_years", "version": "shipped-1"}
READ_ROUTES = (api, pages, report_files, patient_course)


def list_route_paths(*modules):
    return [route.path_format.format(**PARAMETERS) for module in modules for route in module.router.routes]


def test_without_users_a_local_visitor_is_an_administrator(console):
    for host in ("localhost:1", "[::1]:1", "127.0.0.1"):
        assert console.post(
            RERUN, headers={"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
        ).ok
    assert set(console.list_audit_events()) == {("local visitor (console)", "Asked for a rerun.")}


def test_without_a_login_other_names_and_forwarded_requests_are_refused(console):
    for headers in (
        *({"Host": host} for host in ("console.example", "localhost.example:80", "127.0.0.1.example", "")),
        *({name: "127.0.0.1"} for name in ("X-Forwarded-For", "X-Forwarded-Host", "Forwarded", "X-Real-IP", "Via")),
    ):
        assert console.get(STUDY, headers=headers).status_code == 403, headers
        assert console.post(RERUN, headers=headers).status_code == 403, headers
    assert not console.list_audit_events()


def test_requests_from_other_sites_are_refused_but_a_link_is_followed(console):
    for headers in (
        *({"Origin": origin} for origin in ("http://other.example", "null", "http://127.0.0.1:1")),
        *({"Sec-Fetch-Site": site} for site in ("cross-site", "same-site")),
    ):
        assert console.get(STUDY, headers=headers).status_code == 403, headers
        assert console.post(RERUN, headers=headers | {"Sec-Fetch-Dest": "document"}).status_code == 403, headers
    assert console.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}).ok
    assert not console.list_audit_events()


def test_only_small_json_bodies_are_taken(console):
    def post_body(body, kind="application/json"):
        return console.client.post(f"{console.url}{STUDY}/withdraw", body, headers={"Content-Type": kind}).status_code

    reason = b'{"reason": "Wrong."}'
    assert [post_body(reason, kind) for kind in ("text/plain", "application/x-www-form-urlencoded", None)] == [415] * 3
    assert post_body(reason + b" " * 16384) == 413
    assert post_body(iter([reason])) == 411
    assert [post_body(body) for body in (b"{", b"[]", b"\xff", rb'{"reason": "\ud800"}')] == [400] * 4
    assert not console.list_audit_events()
    assert post_body(reason, "application/json; charset=utf-8") == 200


def test_every_response_forbids_outside_scripts_framing_and_caching(console):
    for path in ("/", STUDY, "/static/console.js", "/nowhere", "/?search=%00"):
        headers = console.get(path).headers
        assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(
            headers["Content-Security-Policy"].split("; ")
        )
        assert headers["Cache-Control"] == "no-store"


def test_once_there_is_a_user_only_health_and_metrics_need_no_login(secured_console):
    responses = [secured_console.get(path) for path in list_route_paths(*READ_ROUTES, mri_viewer, slide_viewer)] + [
        *map(secured_console.post, list_route_paths(actions, review))
    ]
    assert len(responses) > 20 and {response.status_code for response in responses} == {401}
    assert not any(REPORTED.id in response.text for response in responses)
    assert (
        secured_console.get("/healthz").ok and secured_console.get("/metrics", headers={"Host": "console.example"}).ok
    )


def test_beyond_loopback_nobody_gets_in_without_a_user(serve):
    response = serve(listen="192.0.2.1").get("/")
    assert response.status_code == 401 and "gbm-cds users add" in response.text


def test_a_viewer_reads_all_but_the_audit_trail_and_changes_nothing(secured_console):
    assert secured_console.sign_in("vera").ok
    for path in list_route_paths(*READ_ROUTES):
        assert secured_console.get(path).status_code == (403 if path.endswith("/audit") else 200), path
    assert {secured_console.post(path).status_code for path in list_route_paths(actions, review)} == {403}
    assert secured_console.list_audit_events() == [("vera (console)", "Signed in.")]


def test_an_action_is_audited_under_the_name_of_the_administrator(secured_console):
    cookie = secured_console.sign_in("ada").headers["Set-Cookie"].lower()
    assert "httponly" in cookie and "samesite=lax" in cookie and "secure" not in cookie
    assert secured_console.post(RERUN).ok
    latest = secured_console.get("/api/audit").json()["events"][0]
    assert (latest["actor"], latest["text"], latest["accession"]) == ("ada (console)", "Asked for a rerun.", "ACC1")


def test_a_session_begun_over_tls_stays_on_it(secured_console):
    headers = {"Host": "console.example", "Origin": "https://console.example"}
    response = secured_console.post("/api/sign-in", {"name": "ada", "password": PASSWORD}, headers=headers)
    assert "; Secure" in response.headers["Set-Cookie"]


@pytest.mark.parametrize(
    "ending",
    [
        lambda console: console.post("/api/sign-out"),
        lambda console: UserFile(console.root).remove_user("ada"),
        lambda console: UserFile(console.root).add_user("ada", "viewer", PASSWORD),
    ],
    ids=["signing out", "removal", "a new password or role"],
)
def test_a_session_ends_at_once_on(secured_console, ending):
    cookies = dict(secured_console.sign_in("ada").cookies)
    assert secured_console.get(STUDY).ok
    ending(secured_console)
    secured_console.client.cookies.clear()
    assert secured_console.get(STUDY, cookies=cookies).status_code == 401


def test_a_session_expires(secured_console, monkeypatch):
    monkeypatch.setattr(sessions, "SESSION_SECONDS", -1)
    assert secured_console.sign_in("ada").ok and secured_console.get(STUDY).status_code == 401


def test_five_wrong_passwords_lock_a_name_for_a_while(secured_console, monkeypatch):
    assert secured_console.sign_in("nobody").json() == secured_console.sign_in("ada", "wrong").json()
    assert [secured_console.sign_in("ada", "wrong").status_code for _ in range(4)] == [401] * 4
    assert secured_console.sign_in("ada").status_code == 429
    assert secured_console.sign_in("vera").ok
    monkeypatch.setattr(sessions, "LOCKED_SECONDS", 0)
    assert secured_console.sign_in("ada").ok


def test_a_damaged_file_of_users_closes_the_console(secured_console):
    (secured_console.root / "users.json").write_text("")
    response = secured_console.get(STUDY)
    assert response.status_code == 503 and "users.json" in response.text


@pytest.mark.parametrize(("name", "password"), [("two words", PASSWORD), ("", PASSWORD), ("ada", "eleven long")])
def test_an_odd_name_or_a_short_password_is_refused(tmp_path, name, password):
    with pytest.raises(InvalidInputError):
        UserFile(tmp_path).add_user(name, "viewer", password)
    assert not UserFile(tmp_path).read_accounts()


def test_the_command_line_adds_and_removes_users_while_the_console_runs(console):
    def run_users_command(*arguments):
        command = [*COMMAND, "users", *map(str, arguments)]
        return subprocess.run(command, input=f"{PASSWORD}\n", capture_output=True, text=True)

    assert run_users_command("add", console.root, "ada", "--role", "administrator").returncode == 0
    file = console.root / "users.json"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600 and PASSWORD not in file.read_text()
    assert run_users_command("list", console.root).stdout.split() == ["administrator", "ada"]
    assert console.post(RERUN).status_code == 401
    assert console.sign_in("ada").ok and console.post(RERUN).ok
    assert "open to anyone on this machine" in run_users_command("remove", console.root, "ada").stdout
    assert console.list_audit_events()[-1][1] == "Removed the user ada."


def test_a_new_password_changes_neither_the_role_nor_the_full_name(secured_console):
    users = UserFile(secured_console.root)
    assert users.add_user("rita", None, "another long password") == "reviewer"
    assert (users.read_accounts()["rita"].role, users.read_accounts()["rita"].full_name) == (
        "reviewer",
        "SIMULATED^Rita",
    )
    assert users.add_user("newcomer", None, PASSWORD) == "viewer"
    with pytest.raises(InvalidInputError, match="full-name"):
        users.add_user("rita", None, PASSWORD, "A\\B")


def test_a_reviewer_can_neither_administer_nor_read_the_audit_trail(secured_console):
    assert secured_console.sign_in("rita").ok
    assert {secured_console.post(path).status_code for path in list_route_paths(actions)} == {403}
    assert secured_console.get("/audit").status_code == 403


def test_failed_sign_ins_are_audited_without_what_was_typed(secured_console):
    secured_console.sign_in("ada", "wrong")
    secured_console.sign_in(PASSWORD, "ada")
    assert secured_console.list_audit_events() == [
        ("ada (console)", "Failed to sign in from 127.0.0.1: wrong password."),
        ("unknown name (console)", "Failed to sign in from 127.0.0.1: no such user."),
    ]


def test_reading_a_study_a_patient_a_report_or_images_is_audited_once(secured_console):
    secured_console.sign_in("vera")
    uid = UIDS["reported"]
    for path in (
        f"/studies/{uid}",
        STUDY,
        f"/patients/{uid}",
        f"{STUDY}/reports/1/report.pdf",
        f"{STUDY}/mri/preview.jpg",
    ):
        assert secured_console.get(path).ok and secured_console.get(path).ok
    secured_console.get(f"{STUDY}/progress")
    secured_console.sign_in("ada")
    events = secured_console.get("/api/audit?kind=reads").json()["events"]
    assert {(event["actor"], event["accession"]) for event in events} == {("vera (console)", "ACC1")}
    assert [event["text"] for event in reversed(events)] == [
        "Opened the study.",
        "Opened the patient's page.",
        "Read report 1 as PDF.",
        "Viewed the images.",
    ]
    secured_console.store.studies.delete_study(uid)
    assert not secured_console.get("/api/audit?kind=reads").json()["events"]
