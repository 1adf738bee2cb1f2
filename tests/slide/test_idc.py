"""The real index, and a stand-in for its bucket that serves simulated slides."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from gbm_cds.config.site import Site
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.training.datasets.idc_download import download_series
from tests.slide.simulated_slides import (
    create_labels,
    create_training_request,
    draw_signal_tissue,
    write_simulated_slide,
    write_table,
)
from tests.support.command import run_cli
from tests.support.requirements import skip_or_fail

MGMT = "predicted_mgmt_methylated"
PAGE = '<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">{}</ListBucketResult>'


class MockBucketHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_body(200, b"")

    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        if not (key := url.path[1:].partition("/")[2]):
            return self.send_body(200, self.build_listing(parse_qs(url.query)))
        if key.partition("/")[0] in server.forbidden:
            return self.send_body(403, b"")
        server.fetched.append(key)
        self.send_body(200, server.objects[key])

    def build_listing(self, query):
        """One key a page."""
        keys = [key for key in self.server.objects if key.startswith(query["prefix"][0])]
        keys = keys[(offset := int(query.get("continuation-token", [0])[0])) :]
        fields = "<LastModified>2026-01-01T00:00:00Z</LastModified><ETag>0</ETag>"
        entries = [
            f"<Contents><Key>{key}</Key><Size>{len(self.server.objects[key])}</Size>{fields}</Contents>" for key in keys
        ]
        more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{offset + 1}</NextContinuationToken>"
        return PAGE.format("".join(entries[:1]) + more * (len(keys) > 1)).encode()

    def send_body(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def bucket():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockBucketHandler) as server:
        server.objects, server.fetched, server.forbidden = {}, [], set()
        server.address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def index():
    from gbm_cds.training.datasets.idc import list_diagnostic_series

    try:
        return list_diagnostic_series()
    except InvalidInputError:
        skip_or_fail("needs idc-index, from the extra `idc`")


def create_cohort(index, count):
    """Simulated labels, under the barcodes of patients who have one diagnostic slide."""
    patients = [series.patient for series in index]
    selected = [series for series in index if patients.count(series.patient) == 1][:count]
    return selected, [create_labels(number) | {"patient": series.patient} for number, series in enumerate(selected)]


def test_the_index_gives_tcgas_diagnostic_glioma_slides_and_no_frozen_ones(index):
    assert len(index) == pytest.approx(860 + 844, rel=0.02)  # a release of the index may add or withdraw a few


def test_a_download_skips_complete_files_and_reports_a_failure(index, bucket, tmp_path):
    bucket.objects = {"a/1.dcm": b"first", "a/2.dcm": bytes(range(256)) * 1024, "b/3.dcm": b"another series"}
    (tmp_path / "1.dcm").write_bytes(b"first")
    (tmp_path / "2.dcm1234").write_bytes(b"interrupted")
    download_series("idc", "a", tmp_path, bucket.address)
    assert {f"a/{path.name}": path.read_bytes() for path in tmp_path.iterdir()} == {
        key: bucket.objects[key] for key in ("a/1.dcm", "a/2.dcm")
    }
    assert bucket.fetched == ["a/2.dcm"]
    download_series("idc", "absent", tmp_path / "absent", bucket.address)
    assert not any((tmp_path / "absent").iterdir())
    bucket.forbidden = {"b"}
    with pytest.raises(InvalidInputError, match=r"403.*resume"):
        download_series("idc", "b", tmp_path / "forbidden", bucket.address)


@pytest.mark.parametrize(
    ("finding", "recipe", "spoil", "reason"),
    [
        ("tumour_volume", "default", list, "can't be trained from the IDC"),
        (MGMT, "default", lambda rows: rows[:6], "needs 8 patients of each outcome"),
        (MGMT, "default", lambda rows: [*rows, rows[0]], "more than once"),
        (MGMT, "default", lambda rows: [create_labels(0)], "write barcodes such as"),
        (MGMT, "paper", list, "only features are kept"),
    ],
)
def test_what_cant_succeed_is_refused_before_any_download(index, bucket, tmp_path, finding, recipe, spoil, reason):
    from gbm_cds.training.datasets.idc import build_idc_table

    labels = write_table(tmp_path / "labels.csv", spoil(create_cohort(index, 16)[1]))
    with pytest.raises(InvalidInputError, match=reason):
        build_idc_table(
            labels, finding, create_training_request(labels, Site(), recipe=recipe), bucket.address, pytest.fail
        )


@pytest.mark.slow
def test_slides_pass_through_one_at_a_time_resume_and_train_a_model(index, bucket, tmp_path, encoder):
    from gbm_cds.training.datasets.idc import build_idc_table

    selected, rows = create_cohort(index, 23)
    for number, series in enumerate(selected[:21]):
        description = "Frozen section" if number == 2 else "FFPE HE TP DX1"
        (path,) = write_simulated_slide(
            tmp_path / "made", draw_signal_tissue([[number % 2]], number), description=description
        )
        bucket.objects[f"{series.uuid}/{path.name}"] = path.read_bytes()
    rows[22]["mgmt"] = ""
    labels, site, messages = write_table(tmp_path / "labels.csv", rows), Site.create(tmp_path / "site"), []

    def map_and_check_cleanup(function, jobs):
        assert messages, "the size comes first"
        for job in jobs:
            yield function(job)
            assert not list((tmp_path / "checkpoints").rglob("*.dcm"))

    request = create_training_request(labels, site, spread=map_and_check_cleanup)
    bucket.forbidden = {selected[5].uuid}
    with pytest.raises(InvalidInputError, match=r"403.*resume"):
        build_idc_table(labels, MGMT, request, bucket.address, messages.append)
    gigabytes = sum(series.megabytes for series in selected[:22]) / 1000
    assert messages[0].startswith(f"22 diagnostic slides of 22 of the table's 23 patients: {gigabytes:.1f} GB.")

    bucket.forbidden = set()
    build_idc_table(labels, MGMT, request, bucket.address, messages.append)
    assert "Still to download: 17 slides" in messages[1]
    assert "not a paraffin section" in messages[2]
    assert "has no file of it" in messages[3]
    assert sorted(bucket.fetched) == sorted(bucket.objects)

    bucket.fetched.clear()
    result = run_cli("train", MGMT, labels, "--site", site.root, "--from", "idc", "--idc-endpoint", bucket.address)
    assert result.returncode == 0, result.stderr
    assert [key.partition("/")[0] for key in bucket.fetched] == [selected[2].uuid]
    card = site.models.list_versions(MGMT)[-1].card
    assert card.performance[0].value >= 0.9
    assert card.performance[0].patients == 20
    assert "restained" not in card.preprocessing
