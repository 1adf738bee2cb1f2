"""Diagnosis, treatment, progression and death over time."""

from gbm_cds.domain.fact_definition import YES_NO, FactDefinition

DRUGS = ("temozolomide", "lomustine", "pcv", "bevacizumab", "vorasidenib", "tumour_treating_fields")

DEFINITIONS = (
    FactDefinition("treatment", "Treatment state", ("untreated", "treated"), resolution="treatment_state"),
    FactDefinition(
        "diagnosis_date", "First diagnosis", resolution="first_diagnosis", column_aliases=("date_of_diagnosis",)
    ),
    FactDefinition(
        "surgery_date", "First surgery", scope="event", resolution="earliest", column_aliases=("date_of_surgery",)
    ),
    FactDefinition("radiotherapy_date", "Start of radiotherapy", scope="event", resolution="earliest"),
    FactDefinition("chemotherapy_date", "Start of chemotherapy", scope="event", resolution="earliest"),
    FactDefinition("recurrence_date", "Recurrence", scope="event", resolution="earliest"),
    FactDefinition("death_date", "Death", resolution="constant", column_aliases=("date_of_death",)),
    FactDefinition("dead", "Dead", YES_NO, resolution="constant", column_aliases=("vital_status",)),
    FactDefinition("last_contact_date", "Last contact", resolution="latest"),
    FactDefinition("radiotherapy_end_date", "End of radiotherapy", scope="event", resolution="timeline_only"),
    FactDefinition(
        "radiotherapy_dose_gy", "Radiotherapy dose (Gy)", limits=(1, 100), scope="event", resolution="timeline_only"
    ),
    FactDefinition("drug_start", "Drug started", DRUGS, scope="event", resolution="timeline_only"),
    FactDefinition("drug_use", "Drug in use", DRUGS, scope="event", resolution="timeline_only"),
    FactDefinition("drug_stop", "Drug stopped", DRUGS, scope="event", resolution="timeline_only"),
    FactDefinition(
        "steroid_dose_mg", "Dexamethasone (mg a day)", limits=(0, 100), scope="event", resolution="timeline_only"
    ),
    FactDefinition("baseline_date", "Baseline scan", scope="event", resolution="timeline_only"),
)
