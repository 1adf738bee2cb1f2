import json
import re
import shlex

import h5py
import pytest

from gbm_cds.config.site import Site
from tests.slide.simulated_slides import (
    create_labels,
    draw_signal_tissue,
    install_ood_detector,
    read_stored_features,
    write_simulated_slide,
    write_table,
)
from tests.support.command import run_cli
from tests.support.requirements import REPOSITORY


@pytest.mark.slow
def test_the_tutorials_commands_put_a_model_in_service(tmp_path, monkeypatch, encoder):
    text = (REPOSITORY / "docs/tutorial.md").read_text()
    columns = re.search(r"```csv\n(.*)", text)[1].split(",")
    rows = [create_labels(number) | {"slide": f"slides/P{number:03}"} for number in range(24)]
    for number, row in enumerate(rows):
        write_simulated_slide(tmp_path / row["slide"], draw_signal_tissue([[number % 2]], number))
    write_table(tmp_path / "cohort.csv", [{name: row[name] for name in columns} for row in rows])
    write_simulated_slide(tmp_path / "new-patient", draw_signal_tissue([[1]], 101))
    monkeypatch.chdir(tmp_path)
    for line in "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines():
        program, *arguments = shlex.split(line)
        if arguments[0] == "analyse":
            install_ood_detector(
                Site.open_existing(tmp_path / "site"), read_stored_features(tmp_path / "site/features")
            )
        result = run_cli(*arguments)
        assert (program, result.returncode) == ("gbm-cds", 0), result.stderr
    with h5py.File("P001.h5") as file:
        assert (file["features"].shape, file["coords"][()].tolist()) == ((1, 1024), [[0, 0]])
    (report,) = json.loads((tmp_path / "results/findings.json").read_text())
    (mgmt,) = (finding for finding in report["findings"] if finding["name"] == "predicted_mgmt_methylated")
    assert (mgmt["model"]["version"], mgmt["model"]["in_service"]) == ("site-1", True)
    assert mgmt["value"] > 0.5
