"""The patient and the tumour at first diagnosis."""

from gbm_cds.domain.fact_definition import YES_NO, FactDefinition

_MUTATION = ("mutant", "wildtype")
_DIAGNOSES = (
    *("glioblastoma", "astrocytoma", "oligodendroglioma", "oligoastrocytoma"),
    *("low_grade_glioma", "diffuse_glioma", "h3_altered_glioma", "circumscribed_glioma"),
)

DEFINITIONS = (
    FactDefinition(
        "age",
        "Age",
        limits=(0, 120),
        column_aliases=("age_years", "age_y", "age_at_diagnosis", "age_at_diagnosis_years"),
    ),
    FactDefinition("sex", "Sex", ("female", "male"), resolution="constant", column_aliases=("gender", "sex_at_birth")),
    FactDefinition(
        "diagnosis", "Diagnosis", _DIAGNOSES, scope="specimen", column_aliases=("histology", "integrated_diagnosis")
    ),
    FactDefinition("diagnosis_basis", "Basis of diagnosis", ("pathology", "working")),
    FactDefinition(
        "grade",
        "WHO grade",
        limits=(1, 4),
        step=1,
        scope="specimen",
        column_aliases=("who_grade", "who_cns_grade", "cns_who_grade", "tumour_grade", "tumor_grade"),
    ),
    FactDefinition(
        "idh", "IDH", _MUTATION, scope="specimen", column_aliases=("idh_status", "idh_mutation", "idh_mutation_status")
    ),
    FactDefinition(
        "mgmt",
        "MGMT promoter",
        ("methylated", "unmethylated", "indeterminate"),
        scope="specimen",
        column_aliases=(
            *("mgmt_status", "mgmt_promoter", "mgmt_promoter_status", "mgmt_methylation"),
            *("mgmt_methylation_status", "mgmt_promoter_methylation", "mgmtp_methylation_status"),
        ),
    ),
    FactDefinition(
        "codeletion_1p19q",
        "1p/19q",
        ("codeleted", "intact"),
        scope="specimen",
        column_aliases=("1p_19q", "1p_19q_status", "1p_19q_codeletion", "1p_19q_codeletion_status"),
    ),
    FactDefinition(
        "tert",
        "TERT promoter",
        _MUTATION,
        scope="specimen",
        column_aliases=("tert_promoter", "tert_status", "tert_promoter_status"),
    ),
    FactDefinition("braf_v600e", "BRAF V600E", _MUTATION, scope="specimen"),
    FactDefinition("h3", "Histone H3", _MUTATION, scope="specimen"),
    FactDefinition("egfr_amplification", "EGFR amplification", YES_NO, scope="specimen"),
    FactDefinition("chr7_gain_10_loss", "Chromosome 7 gain with 10 loss", YES_NO, scope="specimen"),
    FactDefinition("cdkn2a_deletion", "CDKN2A/B homozygous deletion", YES_NO, scope="specimen"),
    FactDefinition("ki67", "Ki-67 (%)", limits=(0, 100), scope="specimen"),
    FactDefinition(
        "karnofsky",
        "Karnofsky score",
        limits=(0, 100),
        step=5,  # a score of 1 is an ECOG status in the wrong field
        scope="event",
        resolution="nearest_diagnosis",
        column_aliases=(
            *("kps", "preoperative_kps", "preop_kps", "karnofsky_score"),
            *("karnofsky_performance_score", "karnofsky_performance_status"),
        ),
    ),
    FactDefinition(
        "ecog",
        "ECOG status",
        limits=(0, 5),
        step=1,
        scope="event",
        resolution="nearest_diagnosis",
        column_aliases=("ecog_score", "ecog_status"),
    ),
    FactDefinition(
        "resection",
        "Extent of resection",
        ("gross_total", "subtotal", "biopsy"),
        scope="event",
        column_aliases=("eor", "extent_of_resection"),
    ),
    FactDefinition("side", "Side", ("left", "right", "midline", "bilateral"), column_aliases=("laterality",)),
    FactDefinition("lobe", "Lobe", ("frontal", "temporal", "parietal", "occipital", "insular", "other")),
    FactDefinition(
        "cortical_architecture", "Cortical architecture", ("neocortex", "mesocortex", "allocortex", "other")
    ),
    FactDefinition("growth_pattern", "Growth pattern", ("diffuse", "expansive")),
    FactDefinition("multifocal", "Multifocal", YES_NO),
    FactDefinition("gliomatosis", "Gliomatosis", YES_NO),
    FactDefinition("enhancement", "Contrast enhancement", YES_NO),
)
