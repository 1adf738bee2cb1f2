"""Reports built from a given segmentation, without running a network."""

from datetime import timedelta

import numpy as np
import SimpleITK as sitk

from gbm_cds.config.loader import load_configuration
from gbm_cds.config.site import Site
from gbm_cds.demo import hl7_messages
from gbm_cds.dicom.headers import read_instance
from gbm_cds.domain.analysis import Analysis, Case, MeasuredMri
from gbm_cds.domain.mri import BACKGROUND_FILE, LABELS_FILE, MriMeasurement, MriTask
from gbm_cds.mri.io.stacking import build_stack
from gbm_cds.mri.io.volumes import read_stack
from gbm_cds.mri.measurement import lesions
from gbm_cds.mri.measurement.midline import Midline
from gbm_cds.mri.preprocessing.resampling import create_image_on_grid, get_voxel_volume_ml
from gbm_cds.patients.chart_builder import build_chart
from gbm_cds.pipeline.measurement import select_segmenter_model
from gbm_cds.pipeline.report_builder import ReportBuilder

CONFIGURATION = load_configuration(Site())


def create_threshold_analysis(paths, directory, threshold=600):
    """Return an analysis whose segmentation is every voxel above `threshold`."""
    instances = [read_instance(path) for path in paths]
    flair = read_stack(stack := build_stack(instances))
    labels, voxels = flair > threshold, sitk.GetArrayFromImage(flair)
    (directory / "mri").mkdir(parents=True)
    sitk.WriteImage(labels, directory / "mri" / LABELS_FILE)
    sitk.WriteImage(
        create_image_on_grid((voxels / 4).clip(0, 255).astype(np.uint8), flair), directory / "mri" / BACKGROUND_FILE
    )
    measurement = MriMeasurement(
        fingerprint="bright",
        model=select_segmenter_model(Site().models).identity,
        volume_ml=(voxels > threshold).sum() * get_voxel_volume_ml(flair),
        lesions=[
            lesions.measure_lesion(mask, Midline(np.zeros(3), np.eye(3)[0]))
            for mask in lesions.split_lesions(labels)[:2]
        ],
        log_volume_error=0.2,
        radiomics={"flair_original_shape_MeshVolume": 1234.56789, "flair_original_glcm_Contrast": 1 / 3},
    )
    mri = MeasuredMri(key="mri", task=MriTask(scans={"flair": stack}), measurement=measurement)
    return Analysis(study=instances[0].study, mri=mri, sample_path=str(paths[0]))


def build_test_report(analysis, directory, diagnosis="", previous=None, configuration=CONFIGURATION):
    patient = analysis.study.patient
    raw_messages = (
        [hl7_messages.build_pathology_message(patient, analysis.study.day + timedelta(days=2), diagnosis)]
        if diagnosis
        else []
    )
    case = Case(analysis=analysis, chart=build_chart(patient, raw_messages, configuration.hl7))
    return ReportBuilder(configuration, directory, previous).build_report(case, lambda _: directory)
