"""The evidence rule that a predictive model must pass to be in service."""

from dataclasses import dataclass

from gbm_cds.models.card import Evidence, Metric


@dataclass(frozen=True)
class EvidenceThresholds:
    null_score: float = 0.5
    # Slope 1 is perfect. Outside these, the log odds or log hazards are off by half or more.
    calibration_slope: tuple[float, float] = (0.6, 1.6)
    # Between the predicted and the observed fraction of patients with the outcome.
    calibration_gap: float = 0.1


RULE = EvidenceThresholds()


def evaluate_evidence(
    score: Metric, baseline: Metric, slope: float, gap: float, *, unseen: bool, null_score: float = RULE.null_score
) -> Evidence:
    """`score` and `baseline` are of the same patients; `unseen` says that those are other hospitals' or later ones."""
    assert score.interval, "a score without an interval is no evidence"
    low, high = RULE.calibration_slope
    faults = {
        "it was not tested on other hospitals or later patients (give 2 hospitals, or diagnosis_date)": not unseen,
        f"its lower 95% bound, {score.interval[0]:.3f}, is no better than chance": not score.interval[0] > null_score,
        f"its {score.value:.3f} is below the plain baseline's {baseline.value:.3f}": not score.value >= baseline.value,
        f"its calibration slope, {slope:.2f}, is outside {low:g} to {high:g}": not low <= slope <= high,
        f"its predictions are off by {abs(gap):.0%} on average": not abs(gap) <= RULE.calibration_gap,
    }
    if failures := [fault for fault, present in faults.items() if present]:
        return Evidence(passed=False, reason=f"The evidence falls short: {'; '.join(failures)}.")
    return Evidence(
        passed=True,
        reason=f"On patients that it never saw, its lower 95% bound, {score.interval[0]:.3f}, beats chance; "
        f"its {score.value:.3f} is no worse than the plain baseline's {baseline.value:.3f}; "
        f"and its calibration slope is {slope:.2f}, with predictions off by {abs(gap):.0%} on average.",
    )
