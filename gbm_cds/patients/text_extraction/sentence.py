"""The kinds of report, and the bases on which a diagnosis may rest."""

from typing import Literal

ReportKind = Literal["pathology", "laboratory", "imaging", "note"]
INTEGRATED, HISTOLOGY, WORKING = "integrated diagnosis", "histology", "working diagnosis"
# The work on a sentence grows with the square of its length, and no one writes a result this long.
MAX_SENTENCE_LENGTH = 1000
