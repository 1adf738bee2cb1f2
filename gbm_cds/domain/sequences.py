"""The four MR sequences of a glioma protocol."""

from typing import Literal, get_args

SequenceName = Literal["t1", "t1c", "t2", "flair"]
SEQUENCES: tuple[SequenceName, ...] = get_args(SequenceName)
SEQUENCE_TITLES: dict[SequenceName, str] = {"t1": "T1", "t1c": "T1 with contrast", "t2": "T2", "flair": "FLAIR"}
