import csv
import hashlib
from itertools import groupby

import pytest

from gbm_cds.config.site import Site
from gbm_cds.mri.selection.classification import SequenceRules, SeriesAttributes, classify_sequences
from tests.support.requirements import require_shared_data

RULES = Site().load_rules("sequences", SequenceRules)


def test_series_of_patients_that_the_rules_were_not_written_on_are_recognised():
    with require_shared_data("mri/series_names.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if hashlib.sha256(row["patient"].encode()).digest()[0] % 2]
    rows.sort(key=lambda row: (row["patient"], row["study"], float(row["series_number"] or 0)))
    correct_count = 0
    for _, series in groupby(rows, lambda row: (row["patient"], row["study"])):
        study = list(series)
        classifications = classify_sequences([SeriesAttributes(row["series_description"]) for row in study], RULES)
        correct_count += sum(
            (classification.sequence or "other") == row["label"].lower()
            for classification, row in zip(classifications, study, strict=True)
        )
    assert correct_count / len(rows) >= 0.97


@pytest.mark.parametrize(
    ("clues", "sequence"),
    [
        (SeriesAttributes("AX T1 FLAIR"), "t1"),
        (SeriesAttributes("t2_tirm_tra_dark-fluid"), "flair"),
        (SeriesAttributes("AX T1 +C"), "t1c"),
        (SeriesAttributes("T1 post-op"), "t1"),
        (SeriesAttributes("Series 4", repetition_ms=9000, echo_ms=120, inversion_ms=2500), "flair"),
        (SeriesAttributes("T2 STIR", repetition_ms=5000, echo_ms=80, inversion_ms=180), None),
        (SeriesAttributes("AX T1 POST", image_type=("DERIVED", "SECONDARY", "SUBTRACTION")), None),
        *(
            (SeriesAttributes(name), None)
            for name in ("3-pl localizer", "ep2d_diff_ADC", "DSC perfusion", "Screen Save")
        ),
    ],
)
def test_a_series_is_known_by_its_header_before_its_name(clues, sequence):
    assert classify_sequences([clues], RULES)[0].sequence == sequence


def test_a_t1_that_follows_one_with_contrast_is_with_contrast():
    classifications = classify_sequences(
        [SeriesAttributes("SAG T1"), SeriesAttributes("AX T1 GAD"), SeriesAttributes("COR T1")], RULES
    )
    assert [classification.sequence for classification in classifications] == ["t1", "t1c", "t1c"]


@pytest.mark.parametrize(
    "suffix",
    [
        *(
            "WITHOUT CONTRAST",
            "w/o contrast",
            "W/O",
            "WO GAD",
            "no contrast",
            "NON-CE",
            "noncontrast",
            "w/o IV gad",
        ),
        *("non contrast enhanced", "unenhanced", "PRE", "PRE GAD", "pre-contrast", "PreGd", "-C", "C-", "GD-"),
        *("ohne KM", "vor KM", "nativ", "prä KM", "SIN GD", "sin contraste", "sem contraste", "sans gado"),
        *("avant injection", "senza mdc", "zonder contrast", "utan kontrast", "bez kontrastu", "без контраста", "平扫"),
        *("post-op", "POST RT", "post treatment", "pre-op", "pre/post", "w/wo contrast", "造影前"),
    ],
)
def test_a_t1_is_not_post_contrast_if_its_name_denies_it_or_means_something_else(suffix):
    assert classify_sequences([SeriesAttributes(f"AX T1 {suffix}")], RULES) == [("t1", False)]


@pytest.mark.parametrize(
    "suffix",
    [
        *("+C pre-op", "GAD PREOP", "POST presurgical", "+C-FS", "W/O FS +C", "post-op +C", "WITH CONTRAST", "C+"),
        *("mit KM", "nach KM", "KM präop", "avec gado", "con contraste", "com contraste", "con mdc", "met contrast"),
        *("z kontrastem", "с контрастом", "增强", "造影", "Dotarem", "postcontrast", "CE", "+K", "FAT SAT +C"),
    ],
)
def test_a_t1_is_post_contrast_if_its_name_says_so(suffix):
    assert classify_sequences([SeriesAttributes(f"AX T1 {suffix}")], RULES) == [("t1c", False)]


def test_an_agent_that_is_copied_into_every_series_leaves_contrast_a_guess():
    study = [SeriesAttributes(name, contrast_agent="Gadovist") for name in ("localizer", "FLAIR", "AX T1")]
    assert classify_sequences(study, RULES)[-1] == ("t1c", True)


@pytest.mark.parametrize(
    ("description", "timing", "expected"),
    [
        ("Ax FLAIR", (4000, 194, 1400), "flair"),
        ("Series 4", (4000, 194, 1400), "flair"),
        ("Series 4", (4800, 300, 1650), "flair"),
        ("3D DIR", (7500, 320, 3000), None),
        ("t2_space_dir_sag", (7500, 320, 3000), None),
        ("Series 9", (7500, 320, 3000), None),
        ("Series 9", (4000, 20, 160), None),
    ],
)
def test_an_inversion_recovery_is_a_flair_only_if_it_nulls_csf(description, timing, expected):
    assert classify_sequences([SeriesAttributes(description, (), (), *timing)], RULES)[0].sequence == expected


@pytest.mark.parametrize(
    "attributes",
    [
        *map(SeriesAttributes, ("T1map", "T2_Mapping", "T1 Maps", "T2 (ms)", "qT1", "t1_mp2rage_INV1", "T2 relaxom")),
        *map(SeriesAttributes, ("FAT: Ax T1 Flex +C", "t1_vibe_dixon_tra_F", "t1_vibe_dixon_opp", "OutPhase: T1 Flex")),
        *(SeriesAttributes("AX T1", ("DERIVED", "PRIMARY", kind)) for kind in ("T1 MAP", "T2_MAP", "FAT", "OPP_PHASE")),
        SeriesAttributes("AX T1", is_weighted_image=False),
    ],
)
def test_maps_and_dixon_components_are_not_weighted_images(attributes):
    assert classify_sequences([attributes], RULES)[0].sequence is None
