"""The four additions in docs/architecture.md, in a copy of the product."""

import os
import re
import shutil
import subprocess

import pytest

from tests.support.command import COMMAND
from tests.support.requirements import REPOSITORY
from tests.support.scans import create_visit, write_series
from tests.support.service import SHORT_WAIT_SETTINGS, start_test_services, wait_until

pytestmark = pytest.mark.slow


def test_a_fact_a_finding_an_output_and_a_transport_are_one_module_each(tmp_path):
    product, report_directory = tmp_path / "product", tmp_path / "share"
    report_directory.mkdir()
    for name in ("gbm_cds", "rules", "reports", "dicom_conf"):
        shutil.copytree(REPOSITORY / name, product / name)
    page = (REPOSITORY / "docs/architecture.md").read_text("utf-8")
    modules = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL))
    assert len(modules) == 4
    for path, source in modules.items():
        (product / path).write_text(source)
    destination = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1].replace("/srv/reports", str(report_directory))
    environment = os.environ | {"PYTHONPATH": str(product), "PYTHONSAFEPATH": "1"}
    visit = create_visit()
    (tmp_path / "facts.csv").write_text(f"patient_id,epilepsy\n{visit.patient.id},yes\n")

    with start_test_services(tmp_path, settings=destination + SHORT_WAIT_SETTINGS, environment=environment) as daemon:
        command = [*COMMAND, "import-facts", tmp_path / "facts.csv", "--site", daemon.site]
        subprocess.run(command, env=environment, check=True)
        daemon.send_images(write_series(visit, tmp_path / "images"))
        wait_until(
            lambda: daemon.ehr.received and not daemon.store.deliveries.count_backlog(), explain=daemon.log.read_text
        )
        text = (report_directory / "report.txt").read_text("utf-8")
        assert "Seizures at onset: yes" in text and "Presentation: with seizures" in text
        assert b"|presentation^Presentation^99GBMCDS||with_seizures^" in daemon.ehr.received[-1]
