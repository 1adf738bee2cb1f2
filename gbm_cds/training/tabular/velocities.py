"""Each patient's growth velocity, from a table with one scan a row, under method C's exclusions."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise

import numpy as np

from gbm_cds.domain.dates import DAYS_PER_YEAR, get_date_range
from gbm_cds.domain.facts import FACT_DEFINITIONS
from gbm_cds.domain.mri import compute_mean_diameter_mm
from gbm_cds.prognosis.predictions import Floats
from gbm_cds.spreadsheets.cells import parse_dates
from gbm_cds.training.tabular.cohort import TabularCohort, read_all_rows, select_lower_grade_patients
from gbm_cds.training.tabular.feature_selection import Names
from gbm_cds.training.tabular.features import add_radiomic_features
from gbm_cds.training.trainers import TrainingRequest


@dataclass(frozen=True)
class VelocityExclusions:
    shrinkage_fraction: float = 0.1
    shrinkage_mm: float = 2
    observed_days: int = 30


EXCLUSIONS = VelocityExclusions()
DatedVolume = tuple[date, float]  # with its volume in mL


@dataclass(frozen=True)
class PatientVelocity:
    mm_per_year: float
    percent_per_day: float  # of the volume


@dataclass(frozen=True)
class VelocityCohort:
    cohort: TabularCohort  # each patient's first scan
    features: Names
    velocities: dict[int, PatientVelocity]  # by that scan's row index in the table

    def get_mm_per_year(self, patients: TabularCohort) -> Floats:
        return np.array([self.velocities[row].mm_per_year for row in patients.rows])


def estimate_velocity(
    scans: Sequence[DatedVolume], surgeries: Collection[str], therapies: Collection[str]
) -> PatientVelocity | None:
    """One slope through all unbroken runs of scans, each at its own level. Treatment dates may be partial."""
    end_date = min((get_date_range(start)[0] for start in therapies), default=date.max)
    included = sorted(scan for scan in scans if scan[0] <= end_date)
    runs = [included[:1]]
    for earlier, later in pairwise(included):
        operated = any(first <= later[0] and last >= earlier[0] for first, last in map(get_date_range, surgeries))
        before, after = compute_mean_diameter_mm(earlier[1]), compute_mean_diameter_mm(later[1])
        if operated or before - after > min(EXCLUSIONS.shrinkage_mm, EXCLUSIONS.shrinkage_fraction * before):
            runs.append([])
        runs[-1].append(later)
    if sum((run[-1][0] - run[0][0]).days for run in runs if run) < EXCLUSIONS.observed_days:
        return None
    points = [
        np.array([(day.toordinal(), compute_mean_diameter_mm(ml), np.log(ml)) for day, ml in run]) for run in runs
    ]
    days, diameters, log_volumes = np.vstack([run - run.mean(0) for run in points]).T
    return PatientVelocity(
        DAYS_PER_YEAR * (days @ diameters) / (days @ days), 100 * (days @ log_volumes) / (days @ days)
    )


def read_velocity_cohort(request: TrainingRequest) -> VelocityCohort:
    """A fact may be on any of a patient's rows, and the earliest counts. Radiomics come from the first scan alone."""
    scans = read_all_rows(request.table, ("patient", "scan_date", "volume_ml", "age"))
    table, days, volumes = scans.table, parse_dates(scans.table, "scan_date"), scans.get_numeric_column("volume_ml")
    by_patient: dict[str, list[tuple[date, int]]] = defaultdict(list)
    for row, (patient, day) in enumerate(zip(table.get_column("patient"), days, strict=True)):
        if not patient:
            raise table.create_cell_error("patient", "", "name the patient on every row")
        if not day or len(set(get_date_range(day))) > 1:
            raise table.create_cell_error(
                "scan_date", table.get_column("scan_date")[row], "write the whole date of every scan"
            )
        by_patient[patient].append((get_date_range(day)[0], row))
    patients, velocities = [], {}
    for dated in map(sorted, by_patient.values()):
        rows = [scans.patients[row] for _, row in dated]
        surgeries = {str(facts["surgery_date"]) for facts in rows if "surgery_date" in facts}
        therapies = {
            str(facts[name]) for facts in rows for name in {"radiotherapy_date", "chemotherapy_date"} & {*facts}
        }
        if velocity := estimate_velocity(
            [(day, volumes[row]) for day, row in dated if volumes[row] > 0], surgeries, therapies
        ):
            velocities[dated[0][1]] = velocity
            patients.append(
                {name: facts[name] for facts in rows[::-1] for name in facts if name in FACT_DEFINITIONS} | {**rows[0]}
            )
    brief = f"Followed for under {EXCLUSIONS.observed_days} days without treatment or shrinkage."
    left_out = Counter({brief: len(by_patient) - len(patients)})
    cohort = replace(scans, rows=np.array([*velocities], int), patients=tuple(patients), left_out=left_out)
    return VelocityCohort(
        *add_radiomic_features(select_lower_grade_patients(cohort, request.site), request), velocities
    )
