"""Simulated patients with planted effects. They prove the machinery, and nothing about gliomas."""

from datetime import date, timedelta

import numpy as np
import pandas as pd

FEATURES = [f"flair_original_glcm_Simulated{number}" for number in range(8)]


def simulate_patients(count, random, **facts):
    return pd.DataFrame(
        {
            "patient": [f"SIMULATED-{number}" for number in range(count)],
            "hospital": random.choice(["North", "South"], count),
            "age": random.integers(25, 80, count),
            "sex": random.choice(["female", "male"], count),
            **{name: random.choice(values, count) for name, values in facts.items()},
        }
    )


def simulate_lower_grade(count, random):
    return simulate_patients(count, random, grade=[2, 3], idh=["mutant", "wildtype"])


def simulate_glioblastomas(count=400, seed=0):
    """Log odds of long survival: -0.05 a year of age, +1.5 for methylation, and nothing for sex."""
    random = np.random.default_rng(seed)
    table = simulate_patients(count, random, grade=[4], idh=["wildtype"], mgmt=["methylated", "unmethylated"])
    log_odds = -0.05 * (table.age - 52) + 1.5 * (table.mgmt == "methylated") - 0.75
    return table.assign(survival_days=np.where(random.logistic(size=count) < log_odds, 600, 150), dead=1)


def compute_yearly_hazard(age, grade, idh):
    """Hazard ratios of 1.5 for ten years of age, 2 for grade 3, and 3 for IDH-wildtype."""
    return 0.05 * 1.5 ** ((age - 45) / 10) * 2.0 ** (grade == 3) * 3.0 ** (idh == "wildtype")


def simulate_survival(count=500, seed=0, radiomic_ratio=None):
    """With `radiomic_ratio`, that is the hazard ratio of the first of `FEATURES`, and the others are noise."""
    random = np.random.default_rng(seed)
    table = simulate_lower_grade(count, random)
    hazard = compute_yearly_hazard(table.age, table.grade, table.idh)
    if radiomic_ratio:
        table[FEATURES] = random.normal(size=(count, len(FEATURES))).round(3)
        hazard *= radiomic_ratio ** table[FEATURES[0]]
    died, lost = random.exponential(365.25 / hazard), random.uniform(500, 6000, count)
    return table.assign(survival_days=np.ceil(np.minimum(died, lost)), dead=(died < lost).astype(int))


def simulate_malignancies(count=400, seed=0):
    """The probability is 70% if multifocal, and else 20%."""
    random = np.random.default_rng(seed)
    table = simulate_patients(count, random, grade=[2, 3], multifocal=["yes", "no"])
    malignant = random.random(count) < np.where(table.multifocal == "yes", 0.7, 0.2)
    return table.assign(malignant=np.where(malignant, "yes", "no"))


def simulate_transformations(count=300, seed=0):
    """Yearly hazards of 0.4 if multifocal, and else 0.08, seen only at scans 300 days apart."""
    random = np.random.default_rng(seed)
    table = simulate_lower_grade(count, random).assign(multifocal=random.choice(["yes", "no"], count))
    days = random.exponential(365.25 / np.where(table.multifocal == "yes", 0.4, 0.08))
    clear = np.minimum(days // 300 * 300, 2400)
    return table.assign(last_clear_days=clear, first_malignant_days=np.where(clear < 2400, clear + 300, np.nan))


def simulate_growth(count=120, seed=0):
    """Three scans each of spheres that grow 3 mm a year at grade 2, and 7 at grade 3."""
    random = np.random.default_rng(seed)
    table = simulate_lower_grade(count, random)
    mm_per_year = np.where(table.grade == 3, 7, 3) + random.normal(0, 0.8, count)
    scans = [
        table.assign(
            scan_date=date(2020, 1, 1) + timedelta(days), volume_ml=compute_volume_ml(30 + mm_per_year * days / 365.25)
        )
        for days in (0, 200, 400)
    ]
    return pd.concat(scans)


def compute_volume_ml(mean_diameter_mm):
    """Method C's mean diameter is (2V)^(1/3)."""
    return mean_diameter_mm**3 / 2000


def shuffle_outcomes(table, *outcomes):
    return table.assign(**table[[*outcomes]].sample(frac=1, random_state=0).reset_index(drop=True))
