"""Radiomic features as a structured report of their own, with an IBSI code wherever PyRadiomics follows IBSI."""

from collections.abc import Mapping
from functools import cache

from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.valuerep import DSfloat

from gbm_cds.dicom.datasets import create_dataset
from gbm_cds.domain.sequences import SEQUENCE_TITLES
from gbm_cds.reports.dicom.series import OutputSeries
from gbm_cds.reports.dicom.sr_content import (
    NO_UNITS,
    build_measurement_report,
    build_plain_group,
    create_private_code,
    create_text_item,
)

METHOD = "PyRadiomics, on the outline's largest lesion, resampled to 1 mm and normalised, with a bin width of 0.05."
# By PyRadiomics' class and name, the keyword in pydicom's dictionary of IBSI codes. First-order features are absent:
# that dictionary has them only for discretised intensities, on which PyRadiomics takes just entropy and uniformity.
IBSI = {
    "shape": {
        "Elongation": "Elongation",
        "Flatness": "Flatness",
        "LeastAxisLength": "LeastAxisIn3DLength",
        "MajorAxisLength": "MajorAxisIn3DLength",
        "Maximum3DDiameter": "Maximum3DDiameterOfAMesh",
        "MeshVolume": "VolumeOfMesh",
        "MinorAxisLength": "MinorAxisIn3DLength",
        "Sphericity": "Sphericity",
        "SurfaceArea": "SurfaceAreaOfMesh",
        "SurfaceVolumeRatio": "SurfaceToVolumeRatio",
        "VoxelVolume": "VolumeFromVoxelSummation",
    },
    "firstorder": {"Entropy": "IntensityHistogramEntropy", "Uniformity": "IntensityHistogramUniformity"},
    "glcm": {
        **{
            name: f"{name}OfGLCM"
            for name in (
                *("Autocorrelation", "ClusterProminence", "ClusterShade", "ClusterTendency", "Contrast", "Correlation"),
                *("DifferenceAverage", "DifferenceEntropy", "DifferenceVariance", "InverseVariance", "JointAverage"),
                *("JointEntropy", "SumAverage", "SumEntropy"),
            )
        },
        "Id": "InverseDifferenceOfGLCM",
        "Idm": "InverseDifferenceMomentOfGLCM",
        "Idmn": "NormalizedInverseDifferenceMomentOfGLCM",
        "Idn": "NormalizedInverseDifferenceOfGLCM",
        "Imc1": "FirstMeasureOfInformationCorrelationOfGLCM",
        "Imc2": "SecondMeasureOfInformationCorrelationOfGLCM",
        "JointEnergy": "AngularSecondMomentOfGLCM",
        "MaximumProbability": "JointMaximumOfGLCM",
        "SumSquares": "JointVarianceOfGLCM",
    },
    "glrlm": {
        **{
            name: name
            for name in (
                *("HighGrayLevelRunEmphasis", "LongRunHighGrayLevelEmphasis", "LongRunLowGrayLevelEmphasis"),
                *("LowGrayLevelRunEmphasis", "RunEntropy", "RunPercentage", "ShortRunHighGrayLevelEmphasis"),
                "ShortRunLowGrayLevelEmphasis",
            )
        },
        "GrayLevelNonUniformity": "GrayLevelNonuniformityInRuns",
        "GrayLevelNonUniformityNormalized": "NormalizedGrayLevelNonuniformityInRuns",
        "GrayLevelVariance": "GrayLevelVarianceInRuns",
        "LongRunEmphasis": "LongRunsEmphasis",
        "RunLengthNonUniformity": "RunLengthNonuniformity",
        "RunLengthNonUniformityNormalized": "NormalizedRunLengthNonuniformity",
        "RunVariance": "RunLengthVariance",
        "ShortRunEmphasis": "ShortRunsEmphasis",
    },
    "glszm": {
        "GrayLevelNonUniformity": "GrayLevelNonuniformityOfSizeZoneCounts",
        "GrayLevelNonUniformityNormalized": "NormalizedGrayLevelNonuniformityOfSizeZoneCounts",
        "GrayLevelVariance": "GrayLevelVarianceInSizeZones",
        "HighGrayLevelZoneEmphasis": "HighGrayLevelZoneEmphasis",
        "LargeAreaEmphasis": "LargeZoneEmphasis",
        "LargeAreaHighGrayLevelEmphasis": "LargeZoneHighGrayLevelEmphasis",
        "LargeAreaLowGrayLevelEmphasis": "LargeZoneLowGrayLevelEmphasis",
        "LowGrayLevelZoneEmphasis": "LowGrayLevelZoneEmphasis",
        "SizeZoneNonUniformity": "ZoneSizeNonuniformity",
        "SizeZoneNonUniformityNormalized": "NormalizedZoneSizeNonuniformity",
        "SmallAreaEmphasis": "SmallZoneEmphasis",
        "SmallAreaHighGrayLevelEmphasis": "SmallZoneHighGrayLevelEmphasis",
        "SmallAreaLowGrayLevelEmphasis": "SmallZoneLowGrayLevelEmphasis",
        "ZoneEntropy": "ZoneSizeEntropy",
        "ZonePercentage": "SizeZonePercentage",
        "ZoneVariance": "ZoneSizeVariance",
    },
    "gldm": {
        "DependenceEntropy": "DependenceCountEntropy",
        "DependenceNonUniformity": "DependenceCountNonUniformity",
        "DependenceNonUniformityNormalized": "DependenceCountNonUniformityNormalized",
        "DependenceVariance": "DependenceCountVariance",
        "GrayLevelNonUniformity": "GreyLevelNonUniformityOfNGLDM",
        "GrayLevelVariance": "GreyLevelVarianceOfNGLDM",
        "HighGrayLevelEmphasis": "HighGreyLevelCountEmphasis",
        "LargeDependenceEmphasis": "HighDependenceEmphasis",
        "LargeDependenceHighGrayLevelEmphasis": "HighDependenceHighGreyLevelEmphasis",
        "LargeDependenceLowGrayLevelEmphasis": "HighDependenceLowGreyLevelEmphasis",
        "LowGrayLevelEmphasis": "LowGreyLevelCountEmphasis",
        "SmallDependenceEmphasis": "LowDependenceEmphasis",
        "SmallDependenceHighGrayLevelEmphasis": "LowDependenceHighGreyLevelEmphasis",
        "SmallDependenceLowGrayLevelEmphasis": "LowDependenceLowGreyLevelEmphasis",
    },
    "ngtdm": {name: f"{name}OfNGTDM" for name in ("Busyness", "Coarseness", "Complexity", "Contrast", "Strength")},
}
SHAPE_UNITS = {"Length": "mm", "Diameter": "mm", "Ratio": "/mm", "Area": "mm2", "Volume": "mm3"}


def build_radiomics_sr(series: OutputSeries, features: Mapping[str, float], evidence: list[Dataset]) -> Dataset:
    """One group for each sequence."""
    used = [name for name in SEQUENCE_TITLES if any(column.startswith(f"{name}_") for column in features)]
    groups = [
        build_plain_group(
            f"Radiomics of the {SEQUENCE_TITLES[name]}",
            series.header.StudyInstanceUID,
            [create_text_item(codes.DCM.Comment, METHOD)],
        )
        for name in used
    ]
    content = build_measurement_report(groups, codes.LN.MRIHeadReport)
    document = sr.ComprehensiveSR(evidence, content, is_complete=True, **series.get_constructor_arguments())
    # Added afterwards, since highdicom would copy and check each of the 428 items several times over.
    for name, group in zip(used, document.ContentSequence[-1].ContentSequence, strict=True):
        prefix = f"{name}_original_"
        feature_items = (
            _build_feature_item(column.removeprefix(prefix), value)
            for column, value in features.items()
            if column.startswith(prefix)
        )
        group.add_new("ContentSequence", "SQ", [*group.ContentSequence, *feature_items])
    return series.finalize_dataset(document)


def _build_feature_item(column: str, value: float) -> Dataset:
    concept, unit = _get_feature_codes(column)
    measured = create_dataset(MeasurementUnitsCodeSequence=unit, NumericValue=DSfloat(value, auto_format=True))
    return create_dataset(
        RelationshipType="CONTAINS", ValueType="NUM", ConceptNameCodeSequence=concept, MeasuredValueSequence=[measured]
    )


@cache
def _get_feature_codes(column: str) -> tuple[list[Dataset], list[Dataset]]:
    family, name = column.split("_")
    code = (
        getattr(codes.IBSI, IBSI[family][name])
        if name in IBSI[family]
        else create_private_code(column, f"{name} ({family})")
    )
    unit = next((unit for word, unit in SHAPE_UNITS.items() if family == "shape" and word in name), None)
    concept, units = (
        Dataset(sr.CodedConcept.from_code(concept_code))
        for concept_code in (code, Code(unit, "UCUM", unit) if unit else NO_UNITS)
    )
    return [concept], [units]
