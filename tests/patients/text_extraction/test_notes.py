"""Model-written sentences from notes on a patient whose glioma is in the chart, with all the facts of each."""

import pytest

from gbm_cds.patients.chart_builder import read_usable_entries
from gbm_cds.patients.hl7_mapping.statements import extract_facts
from tests.support.hl7_feed import RULES
from tests.support.treatment_course import build_dated_note

NOTE_DATE = "2026-12-01"
IMPLIED_FACTS = ("treatment", "chemotherapy_date", "diagnosis", "diagnosis_basis")
STATED = {
    "Gross total resection was achieved.": "resection=gross_total",
    "Extent of resection: gross total.": "resection=gross_total",
    "2026-03-02: left frontal craniotomy.": "surgery_date=2026-03-02",
    "Tumor progression on 2026-09-24.": "recurrence_date=2026-09-24",
    "Progression was confirmed on MRI on 24 September 2026.": "recurrence_date=2026-09-24",
    "MRI of 2026-09-24 showed progression.": "recurrence_date=2026-09-24",
    "KPS 70 on 2026-09-24.": "karnofsky=70@2026-09-24",
    "Radiotherapy completed on 2026-05-08.": "radiotherapy_end_date=2026-05-08",
    "She finished RT today.": f"radiotherapy_end_date={NOTE_DATE}",
    "Radiotherapy was completed as planned on May 8, 2026.": "radiotherapy_end_date=2026-05-08",
    "Radiotherapy started on 2026-03-30 and ended on 2026-05-08.": "radiotherapy_date=2026-03-30 "
    "radiotherapy_end_date=2026-05-08",
    "IMRT 5940 cGy, 3/30/2026 to 5/13/2026.": "radiotherapy_date=2026-03-30 radiotherapy_end_date=2026-05-13 "
    "radiotherapy_dose_gy=59.4@2026-05-13",
    "Received radiotherapy, 40 Gy in 15 fractions of 2.67 Gy.": "radiotherapy_dose_gy=40",
    "Completed radiotherapy on 2026-05-08 and started adjuvant temozolomide on 2026-06-08.": (
        "radiotherapy_end_date=2026-05-08 drug_start=temozolomide@2026-06-08"
    ),
    "Started temozolomide on 2026-06-08 after completing radiotherapy.": "drug_start=temozolomide@2026-06-08",
    "Bevacizumab was started on 2026-10-05 for progression on temozolomide.": "drug_start=bevacizumab@2026-10-05",
    "Switched from temozolomide to lomustine on 2026-10-05.": "drug_stop=temozolomide@2026-10-05 "
    "drug_start=lomustine@2026-10-05",
    "Completed cycle 2 of TMZ on 2026-07-10.": "drug_use=temozolomide@2026-07-10",
    "Completed 6 cycles of PCV in October 2026.": "drug_stop=pcv@2026-10",
    "Temozolomide was stopped on 2026-09-01 due to low blood counts.": "drug_stop=temozolomide@2026-09-01",
    "Currently on vorasidenib 40 mg daily.": "drug_use=vorasidenib",
    "She is on bevacizumab and dexamethasone 2 mg twice daily.": "drug_use=bevacizumab steroid_dose_mg=4",
    "Plan:\nContinue dexamethasone 2 mg daily.": "steroid_dose_mg=2",
    "Medications: levetiracetam 500 mg BID, dexamethasone 4 mg daily, omeprazole 20 mg daily": "steroid_dose_mg=4",
    "Radiotherapy was delivered between 2026-03-30 and 2026-05-08; total dose 60 Gy.": "radiotherapy_date=2026-03-30 "
    "radiotherapy_end_date=2026-05-08 radiotherapy_dose_gy=60",
    "Bevacizumab 10 mg/kg every 2 weeks started on 2026-10-05.": "drug_start=bevacizumab@2026-10-05",
    "Dexamethasone increased to 8 mg daily on 2026-11-20.": "steroid_dose_mg=8@2026-11-20",
    "Dexamethasone 6 mg/day.": "steroid_dose_mg=6",
    "She is off steroids.": "steroid_dose_mg=0",
    "Dexamethasone was discontinued on 2026-11-02.": "steroid_dose_mg=0@2026-11-02",
}
NOT_STATED = [
    "Radiotherapy will start on 2026-12-14.",
    "Radiotherapy start: 2026-12-14.",
    "Plan:\nStart bevacizumab on 2026-11-30.",
    "We discussed starting lomustine on 2026-11-30.",
    "She declined radiotherapy on 2026-03-30.",
    "Radiotherapy was not completed on 2026-05-08.",
    "Temozolomide was held on 2026-07-01.",
    "Planned radiotherapy dose 60 Gy.",
    "Radiotherapy: 20 Gy so far.",
    "Radiotherapy, 2 Gy per fraction.",
    "Seen by radiation oncology from 2026-03-20.",
    "Resection on 2026-13-45 and started radiotherapy.",
    "Her mother started temozolomide on 2020-01-05.",
    "Bevacizumab started on 2026-01-05 for colon cancer.",
    "She is not on temozolomide.",
    "She was previously on temozolomide.",
    "She was on dexamethasone 8 mg daily.",
    "Possible progression on 2026-09-24.",
    "Pseudo-progression on 2026-06-24.",
    "No tumor progression on 2026-09-24.",
    "MRI of 2026-09-24 showed no progression.",
    "Dexamethasone 4 mg as needed daily.",
    "Dexamethasone 4 mg in the morning and 2 mg at noon daily.",
    "Dexamethasone eye drops 1 mg daily.",
    "Dexamethasone 4 mg, and omeprazole daily.",
    "If headaches return, restart dexamethasone 4 mg daily.",
    "Dexamethasone cannot be stopped.",
    "Stop dexamethasone in two weeks.",
    "She has no steroid side effects.",
    "Since radiotherapy in May 2026 she has been tired.",
    "Headaches started on 2026-11-01 during temozolomide.",
    "Nausea from temozolomide on 2026-07-01.",
    "Levetiracetam was stopped on 2026-08-01 during temozolomide.",
    "Ondansetron started on 2026-06-08 for temozolomide nausea.",
    "Post-radiotherapy MRI from 2026-06-05 is stable.",
    "Radiotherapy mask fitting completed on 2026-03-20.",
    "On 2026-03-20 she completed temozolomide education.",
    "Insulin was stopped as dexamethasone was reduced.",
    "Dexamethasone insomnia responds to melatonin 3 mg daily.",
    "Meniscus resection on 2026-07-01.",
    "Hernia recurrence on 2026-07-01.",
    "PCV13 vaccine given on 2026-10-01.",
]


def extract_note(text):
    entries = read_usable_entries(build_dated_note(NOTE_DATE.replace("-", ""), text), RULES)
    return extract_facts(entries, RULES, has_glioma=True)


def format_facts(text):
    return {
        f"{fact.name}={fact.value}".removesuffix(".0") + (f"@{fact.when}" * (fact.when not in (NOTE_DATE, fact.value)))
        for fact in extract_note(text).facts
        if fact.name not in IMPLIED_FACTS
    }


def test_stated_events_are_read():
    assert {text: format_facts(text) for text in STATED} == {text: set(facts.split()) for text, facts in STATED.items()}


def test_what_is_planned_denied_past_or_unclear_gives_no_fact():
    assert {text: facts for text in NOT_STATED if (facts := format_facts(text))} == {}


@pytest.mark.parametrize("text", ["Tumor progression.", "Dexamethasone 4 mg.", "Started bevacizumab."])
def test_an_event_without_its_date_or_frequency_is_listed_for_review(text):
    assert any(text in entry for entry in extract_note(text).review)
