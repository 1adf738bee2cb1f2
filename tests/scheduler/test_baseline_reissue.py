from datetime import date

import pytest

from gbm_cds.domain.treatment_timeline import Surgery, TreatmentTimeline
from gbm_cds.scheduler.reissue import has_changed_baseline


@pytest.mark.parametrize(("day", "expected"), [("2026-01-10", False), ("2026-04-01", True), ("2026-09-01", False)])
def test_a_late_surgery_or_chosen_baseline_invalidates_only_the_comparisons_that_span_it(day, expected):
    for timeline in (TreatmentTimeline(surgeries=(Surgery(date=day),)), TreatmentTimeline(baseline_dates=(day,))):
        assert has_changed_baseline(date(2026, 2, 1), date(2026, 8, 1), TreatmentTimeline(), timeline) == expected
