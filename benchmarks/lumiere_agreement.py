"""Agreement on progression between the size criteria and an expert's RANO ratings of the LUMIERE patients.

    python -m benchmarks.lumiere_agreement ../shared/data/tables/lumiere

The table has two tools' enhancing volumes, and no images, diameters, or dates of radiotherapy, drugs or steroids. So
each volume counts as one sphere, and only surgeries reset the baseline. Nothing is fitted to these patients.
"""

import math
import sys
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from gbm_cds.config.site import Site
from gbm_cds.domain.comparison import Caliper, ComparedScan, RegionExtent, TrackedLesion
from gbm_cds.domain.treatment_timeline import Surgery, TreatmentTimeline
from gbm_cds.findings.rano.course import PatientCourse, assess_course
from gbm_cds.findings.rano.rules import ResponseRules

TOOLS = {"DeepBraTumIA": "dbt_enh", "HD-GLIO-AUTO": "hd_enh"}
RULES = Site().load_rules("response", ResponseRules)


def create_scan(day: date, volume_ml: float, earlier: list[ComparedScan]) -> ComparedScan:
    axis = Caliper(start=(0, 0, 0), end=((6000 * volume_ml / math.pi) ** (1 / 3), 0, 0))
    matches = {scan.study_uid: (0,) for scan in earlier if scan.regions["enhancing"].lesions}
    absent_from = tuple(scan.study_uid for scan in earlier if scan.study_uid not in matches)
    lesion = TrackedLesion(
        volume_ml=volume_ml, long_axis=axis, short_axis=axis, slice_count=2, matches=matches, absent_from=absent_from
    )
    extent = RegionExtent(volume_ml=volume_ml, lesions=(lesion,) if volume_ml else ())
    return ComparedScan(study_uid=str(day), day=day, regions={"enhancing": extent}, transform=np.eye(4).tolist())


def rate_patient(rows: pd.DataFrame, column: str) -> Iterator[dict[str, object]]:
    """Yield each rated follow-up that has an earlier volume since the last surgery."""
    scans: list[ComparedScan] = []
    surgeries: list[Surgery] = []
    volumes_ml: list[float] = []
    for index, row in enumerate(rows.to_dict("records")):
        day = date(2000, 1, 1) + timedelta(days=7 * row["week"] + 2 * index)  # apart, even within one week
        if row["rano"] == "Post-Op" or not surgeries:
            surgeries, volumes_ml = [*surgeries, Surgery(date=str(day - timedelta(days=1)))], []
        if row["rano"] == "Pre-Op" or math.isnan(volume_ml := row[column] / 1000):
            continue
        scans.append(create_scan(day, volume_ml, scans))
        if volumes_ml and row["rano"] in ("PD", "SD", "PR", "CR"):
            course = PatientCourse(scans, TreatmentTimeline(surgeries=tuple(surgeries)), "enhancing")
            yield {
                "patient": row["patient_id"],
                "expert": row["rano"] == "PD",
                "size criteria": assess_course(course, RULES).category == "progressive_disease",
                "plain rule": volume_ml >= max(1.4 * min(volumes_ml), min(volumes_ml) + 0.5),
            }
        volumes_ml.append(volume_ml)


def main(directory: Path) -> None:
    table = pd.read_csv(directory / "ratings.csv").merge(pd.read_csv(directory / "volumes.csv"), how="left")
    for tool, column in TOOLS.items():
        patients = table.sort_values(["week", "source"]).groupby("patient_id")
        rated = pd.DataFrame([rating for _, rows in patients for rating in rate_patient(rows, column)])
        print(f"{tool}: {len(rated)} follow-ups of {rated.patient.nunique()} patients, {rated.expert.mean():.0%} PD")
        for rule in ("size criteria", "plain rule"):
            counts = (rated[rule] == rated.expert).groupby(rated.patient).agg(["sum", "size"]).to_numpy()
            resampled = np.random.default_rng(0).choice(counts, (2000, len(counts))).sum(axis=1)
            low, high = np.quantile(resampled[:, 0] / resampled[:, 1], [0.025, 0.975])
            print(
                f"  {rule}: agreement {(rated[rule] == rated.expert).mean():.2f} ({low:.2f} to {high:.2f}), "
                f"sensitivity {rated[rule][rated.expert].mean():.2f}, "
                f"specificity {1 - rated[rule][~rated.expert].mean():.2f}"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
