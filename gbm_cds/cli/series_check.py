"""Prints the sequence that the rules assign to each MR series in a directory."""

from pathlib import Path

from gbm_cds.cli.progress import track_progress
from gbm_cds.cli.status_text import sanitize_lines
from gbm_cds.config.loader import load_configuration
from gbm_cds.config.site import Site
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.sequences import SEQUENCE_TITLES
from gbm_cds.mri.selection.candidates import list_series_candidates, select_best_candidate
from gbm_cds.pipeline.batch_inputs import read_inputs


def print_series(directory: Path, site: Site) -> None:
    configuration, lines = load_configuration(site), []
    for uid, instances in read_inputs([directory], configuration.hl7, track_progress).studies.items():
        series_candidates = list_series_candidates(list(instances.values()), configuration.rules.sequences)
        lines += [f"Study {uid}"] if series_candidates else []
        for series in series_candidates:
            if not series.sequence:
                lines.append(f"  {series.title}: passed over")
                continue
            outcome = (
                "used"
                if series is select_best_candidate(series_candidates, series.sequence)
                else series.problem or "another is better"
            )
            lines.append(
                f"  {series.title}: {SEQUENCE_TITLES[series.sequence]}{' (guessed)' * series.guessed}; {outcome}"
            )
    if not lines:
        raise InvalidInputError(f"{directory} is not a site's directory, and holds no MR series.")
    print(sanitize_lines(lines))
