"""The schema of `rules/hl7.toml`, which explains each key."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, ClassVar, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, model_validator

from gbm_cds.domain.identity import IssuerRules
from gbm_cds.domain.record import Record
from gbm_cds.hl7.charsets import find_codec
from gbm_cds.hl7.wire_rules import MllpLimits
from gbm_cds.patients.text_extraction.pathology.rules import PathologyRules
from gbm_cds.patients.text_extraction.sentence import ReportKind
from gbm_cds.patients.text_extraction.vocabulary import Vocabulary


def _validate_time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        raise ValueError(f"{name!r} is not a time zone such as 'Europe/Vienna'") from error
    return name


def _validate_encoding(name: str) -> str:
    if not (codec := find_codec(name)):
        raise ValueError(f"{name!r} is not an encoding such as 'cp1252'")
    return codec


def _validate_code(code: str) -> str:
    """A code shaped like LOINC's must pass its mod 10 check. A local one of that shape is written `code^system`."""
    if match := re.fullmatch(r"([0-9]{3,7})-([0-9])", code):
        digits = (int(digit) * (2 - index % 2) for index, digit in enumerate(reversed(match[1])))
        if -sum(sum(divmod(digit, 10)) for digit in digits) % 10 != int(match[2]):
            raise ValueError(f"{code} fails LOINC's check digit")
    return code


Zone = Annotated[str, AfterValidator(_validate_time_zone)]
Encoding = Annotated[str, AfterValidator(_validate_encoding)]
Codes = dict[Annotated[str, AfterValidator(_validate_code)], str]


class MgmtCutOff(Record):
    """One laboratory's own reading of one numeric MGMT test. Between the two bounds the result is indeterminate."""

    unmethylated_below: float
    methylated_from: float
    unit: str = "%"

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.unmethylated_below > self.methylated_from:
            raise ValueError("`unmethylated_below` is above `methylated_from`")
        return self


class SenderRules(Record):
    application: str = "*"
    facility: str = "*"
    time_zone: Zone | None = None
    issuer: str = ""
    encoding: Encoding | None = None
    ignore: bool = False
    reports: ReportKind | None = None
    codes: Codes = {}
    answers: Codes = {}
    mgmt_cut_offs: dict[Annotated[str, AfterValidator(_validate_code)], MgmtCutOff] = {}


class ResolutionWindows(Record):
    episode_days: int = Field(default=90, ge=0, le=3650)
    score_before_days: int = Field(default=60, ge=0, le=3650)
    score_after_days: int = Field(default=30, ge=0, le=3650)


_ANY_SENDER = SenderRules()


class Hl7Rules(IssuerRules):
    time_zone: Zone = "UTC"
    encoding: Encoding = "utf-8"
    ignored_id_types: frozenset[str] = frozenset()
    processing_ids: frozenset[str] = frozenset({"P", ""})
    limits: MllpLimits = MllpLimits()
    windows: ResolutionWindows = ResolutionWindows()
    codes: Codes = {}
    answers: Codes = {}
    senders: tuple[SenderRules, ...] = ()
    wording: Vocabulary
    pathology: PathologyRules

    # Fields that are read from a file of their own name in `rules/`.
    INCLUDED_RULES: ClassVar = {"pathology": PathologyRules}

    def get_sender_rules(self, application: str, facility: str) -> SenderRules:
        for sender in self.senders:
            pairs = ((application, sender.application), (facility, sender.facility))
            if all(fnmatchcase(name.upper(), pattern.upper()) for name, pattern in pairs):
                return sender
        return _ANY_SENDER

    def get_default_encoding(self, application: str, facility: str) -> str:
        return self.get_sender_rules(application, facility).encoding or self.encoding
