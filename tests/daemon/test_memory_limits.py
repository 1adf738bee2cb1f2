"""Oversized inputs, at their real sizes, against processes that may allocate 1.5 GB."""

import resource
import struct
import subprocess
import zipfile
from pathlib import Path

import openpyxl
import psutil
import pytest
from pydicom.uid import RawDataStorage

from gbm_cds.demo import hl7_messages
from gbm_cds.domain.errors import DeliveryRefusedError
from tests.support.command import COMMAND
from tests.support.dicom_listener import create_unused_object, write_small_series
from tests.support.requirements import require_program
from tests.support.scans import create_visit
from tests.support.service import DaemonProcess, create_site

pytestmark = pytest.mark.slow
LIMITS = (1_500_000_000,) * 2
PAYLOAD_BYTES = 900_000_000


def test_the_daemon_drops_a_900_mb_object_and_refuses_a_24_mb_message(tmp_path):
    visit, path = create_visit(), tmp_path / "raw.dcm"
    dataset = create_unused_object(write_small_series(visit, tmp_path)[0], RawDataStorage)
    dataset.pop("PixelData", None)
    dataset.save_as(path, enforce_file_format=True)
    with path.open("ab") as file:  # a sparse private element, in explicit VR little endian
        file.write(struct.pack("<HH2s2xI", 0x7FDF, 0x1010, b"OB", PAYLOAD_BYTES))
        file.truncate(file.tell() + PAYLOAD_BYTES)
    message = hl7_messages.build_mgmt_message(visit.patient, visit.day, "Methylated")
    with DaemonProcess(create_site(tmp_path / "site")) as service:
        (process := psutil.Process(service.process.pid)).rlimit(resource.RLIMIT_DATA, LIMITS)
        command = [require_program("storescu", "dcmtk", system=True), "-R", service.peer.host, str(service.dicom_port)]
        subprocess.run([*command, path], check=True)
        assert [item.sop_class for item in service.store.images.list_instances(visit.study_uid)] == [RawDataStorage]
        with pytest.raises(DeliveryRefusedError):
            service.send_messages(message + b"NTE|1||" + b"x" * 24_000_000)
        service.send_messages(message)
        peak_kb = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    assert peak_kb * 1024 < PAYLOAD_BYTES / 2


def test_predict_refuses_a_workbook_that_inflates_to_800_mb(tmp_path):
    openpyxl.Workbook().save(path := tmp_path / "patients.xlsx")
    archive = zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("xl/sharedStrings2.xml", "w") as member:
        for _ in range(800):
            member.write(bytes(2**20))
    command = ["prlimit", f"--data={LIMITS[0]}", *COMMAND, "predict", path, "--out", tmp_path / "out.csv"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and "inflates to 800 MiB" in result.stderr
