import h5py
import numpy as np
import pytest

from tests.slide.simulated_slides import draw_signal_tissue, write_simulated_slide
from tests.support.command import run_cli, run_refused_command
from tests.support.requirements import skip_or_fail


@pytest.mark.slow
def test_a_dask_worker_writes_the_features_that_this_machine_computes(tmp_path, encoder):
    from gbm_cds.slide.encoding.slide_reader import extract_slide_bag
    from gbm_cds.slide.recipe import Patching
    from tests.slide.simulated_slides import plan_slide_files

    try:
        from distributed import LocalCluster
    except ImportError:
        skip_or_fail("needs Dask, from the extra `cluster`")
    pixels = draw_signal_tissue([[0, 1, 0]], 0)
    pixels[:, :256] = 243
    paths, out = write_simulated_slide(tmp_path / "slide", pixels, 0.5), tmp_path / "out.h5"
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, protocol="tcp", local_directory=tmp_path, **options) as cluster:
        result = run_cli("features", tmp_path / "slide", "--out", out, "--cluster", cluster.scheduler_address)
        assert result.returncode == 0, result.stderr
        assert cluster.workers[0].state.executed_count == 1
    with h5py.File(out) as file:
        assert file["coords"][()].tolist() == [[256, 0], [512, 0]]
        assert np.array_equal(
            file["features"], extract_slide_bag(plan_slide_files(paths).task.slides[0], Patching()).features
        )


def test_a_frozen_section_is_refused_in_one_sentence(tmp_path):
    write_simulated_slide(tmp_path / "slide", draw_signal_tissue([[0]], 0), description="Frozen")
    assert "not a paraffin section" in run_refused_command("features", tmp_path / "slide", "--out", tmp_path / "out.h5")
