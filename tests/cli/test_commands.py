import json
import socket
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from gbm_cds import __version__
from gbm_cds.config.loader import load_configuration
from gbm_cds.config.site import SETTINGS_FILE, Site
from gbm_cds.demo import hl7_messages
from gbm_cds.domain.errors import InvalidInputError
from tests.support.command import run_cli, run_refused_command
from tests.support.ports import find_free_port
from tests.support.scans import TODAY, create_patient, create_visit, simulate_volume, write_series
from tests.support.service import create_site


def test_nifti_with_hl7_gives_a_segmentation_on_the_flair_grid_and_a_prognosis(tmp_path):
    sitk.WriteImage(simulate_volume(), tmp_path / "FLAIR.nii.gz")
    patient = create_patient()
    (tmp_path / "pathology.hl7").write_bytes(
        hl7_messages.build_pathology_message(patient, TODAY, "Glioblastoma, IDH-wildtype, grade 4")
    )
    assert run_cli("analyse", tmp_path, "--out", tmp_path / "out").returncode == 0
    (report,) = json.loads((tmp_path / "out/findings.json").read_text())
    findings, segmentation = (
        {finding["name"]: finding for finding in report["findings"]},
        sitk.ReadImage(tmp_path / "out/segmentation.nii.gz"),
    )
    assert segmentation.IsSameImageGeometryAs(simulate_volume(), 1e-4, 1e-4)
    assert findings["tumour_volume"]["value"] == pytest.approx(
        np.count_nonzero(sitk.GetArrayFromImage(segmentation)) * 0.016
    )
    assert (report["patient_id"], report["facts"]["idh"]) == (patient.id, "wildtype")
    assert "value" in findings["long_survival_clinical"] and "value" in findings["median_survival"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda paths: paths[3].write_text("not an image"), "is not DICOM"),
        (lambda paths: paths[3].write_bytes(paths[3].read_bytes()[:-100]), "cut short"),
        (lambda paths: paths[9].unlink(), "gap of 8.0 mm"),
        (lambda paths: [path.unlink() for path in paths], "No series was recognised as FLAIR"),
    ],
)
def test_bad_images_are_refused_in_one_sentence(tmp_path, spoil, cause):
    visit = create_visit()
    write_series(visit, tmp_path, "t2")
    spoil(write_series(visit, tmp_path))
    assert cause in run_refused_command("analyse", tmp_path, "--out", tmp_path / "out")


def test_a_port_in_use_is_refused_in_one_sentence(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        port = occupied_socket.getsockname()[1]
        assert "--dicom-port" in run_refused_command(
            "serve", tmp_path, "--web-port", 0, "--hl7-port", 0, "--dicom-port", port
        )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("dicom_prot = 1", "`dicom_prot` is not a known key"),
        ("[storage]\ndeliver = false", "above the first"),
        ('pacs = "127.0.0.1:104"', "AET@HOST:PORT"),
        ("pacs = ", "not valid TOML"),
        ('[[destination]]\nname = "x"', "either a peer or a url"),
        ('[tls]\npeers = ["pasc"]', "no destination"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, cause):
    with pytest.raises(InvalidInputError, match=cause):
        load_configuration(create_site(tmp_path, text))


@given(st.data())
def test_no_invalid_value_in_settings_or_image_rules_crashes(tmp_path_factory, data):
    site = Site.create(tmp_path_factory.mktemp("site"))
    name = data.draw(st.sampled_from([SETTINGS_FILE, "rules/routing.toml", "rules/sequences.toml"]))
    lines = site.read_text(name).replace("\n# ", "\n", data.draw(st.integers(0, 1))).splitlines()
    line_index = data.draw(st.integers(0, len(lines) - 1))
    value = data.draw(st.sampled_from(["-1", "'('", "[]", "{}", "nan", "true", "'a@b:c'", "[[1]]", "1979-05-27"]))
    lines[line_index] = f"{lines[line_index].removeprefix('# ').partition('=')[0]}= {value}"
    (site.root / name).write_text("\n".join(lines))
    try:
        assert load_configuration(site).settings.ae_title
    except InvalidInputError as error:
        assert name in str(error)


def test_check_names_a_peer_that_is_down_and_what_to_do(tmp_path):
    create_site(tmp_path, f'pacs = "PACS@127.0.0.1:{find_free_port()}"\ndicom_port = 0\nhl7_port = 0\nweb_port = 0')
    checked = run_cli("check", tmp_path)
    (fault,) = (line for line in checked.stdout.splitlines() if line.startswith("FAULT"))
    assert (checked.returncode, "C-ECHO to pacs" in fault, "Check its address" in fault) == (2, True, True)


def test_check_shows_what_each_series_is_taken_for(tmp_path):
    write_series(create_visit(), tmp_path)
    assert "series 4 (AX FLAIR): FLAIR; used" in run_cli("check", tmp_path).stdout


def test_the_daemons_own_process_never_imports_torch():
    code = "import sys, gbm_cds.cli.main, gbm_cds.daemon; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_version_option_prints_the_installed_version():
    assert run_cli("--version").stdout == f"gbm-cds {__version__}\n"
