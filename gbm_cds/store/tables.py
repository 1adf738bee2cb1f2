"""The schema. A change here needs a migration in `migrations/versions`. Times are seconds since 1970."""

from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    func,
    text,
)

metadata = MetaData()


def _define_column(name: str, column_type: Any, default: Any = None, **options: Any) -> Column[Any]:
    return Column(name, column_type, nullable=False, default=default, **options)


def _define_study_column(**options: Any) -> Column[str]:
    return Column("study_uid", Text, ForeignKey("studies.uid", ondelete="CASCADE"), nullable=False, **options)


studies = Table(
    "studies",
    metadata,
    _define_column("uid", Text, primary_key=True),
    _define_column("patient_id", Text, index=True),
    _define_column("patient_name", Text, index=True),  # as `normalise_name` returns it
    _define_column("accession", Text, index=True),
    _define_column("record", Text),
    _define_column("corrections", Text, "{}"),
    _define_column("wanted", Boolean),  # false if we fetched it ourselves, for another study's sake
    _define_column("fetching_until", Double, 0),
    # `revision` counts every change that may alter the report, and `image_revision` those that need a new analysis.
    _define_column("revision", Integer, 0),
    _define_column("image_revision", Integer, 0),
    _define_column("analysed_revision", Integer, 0),
    _define_column("images_changed_at", Double, 0, index=True),
    _define_column("chart_changed_at", Double, 0),
    _define_column("chart_revision", Integer, 0),  # counts the messages and entries that changed the patient's chart
    _define_column("settled", Boolean, False, index=True),
    _define_column("state", Text, "received"),
    _define_column("detail", Text, ""),
    Column("analysis", Text),
    _define_column("reported_basis", Text, ""),
    _define_column("reported_sources", Text, "[]"),  # the other studies that the latest report draws on
    # False for a fetched study and for one analysed by release 0.1.0, so that neither reissues a report by itself.
    _define_column("triggers_reissue", Boolean, False),
    _define_column("restored", Boolean, False),  # from a backup, and not yet checked for later reports
    _define_column("min_report_number", Integer, 1),
    Column("withdrawn", Text),
    Index("ix_studies_state", "state", "images_changed_at"),
)
Index("ix_studies_lower_patient_id", func.lower(studies.c.patient_id))
Index("ix_studies_lower_accession", func.lower(studies.c.accession))
Index("ix_studies_lower_patient_id", func.lower(studies.c.patient_id))
Index("ix_studies_lower_accession", func.lower(studies.c.accession))

instances = Table(
    "instances",
    metadata,
    _define_study_column(primary_key=True),
    _define_column("uid", Text, primary_key=True, index=True),
    _define_column("digest", Text, index=True),
    _define_column("record", Text),
)

# Objects that could not be stored. One that is also in `instances` has been sent again since.
refused_instances = Table(
    "refused_instances",
    metadata,
    _define_study_column(primary_key=True),
    _define_column("uid", Text, primary_key=True),
)

# Studies whose images retention has removed, so that what arrives later may be only a part.
image_removals = Table(
    "image_removals",
    metadata,
    _define_study_column(primary_key=True),
    _define_column("removed_at", Double),
)

# The latest storage commitment request for a study's results, by archive.
commitments = Table(
    "commitments",
    metadata,
    _define_study_column(primary_key=True),
    _define_column("destination", Text, primary_key=True),
    _define_column("number", Integer),  # of the report
    _define_column("transaction_uid", Text, index=True),
    _define_column("committed", Boolean, False),
    _define_column("resent", Boolean),
    _define_column("attempts", Integer),
    _define_column("retry_at", Double),
)

messages = Table(
    "messages",
    metadata,
    _define_column("id", Integer, primary_key=True),
    _define_column("digest", Text, unique=True),
    _define_column("raw", LargeBinary),
    _define_column("received_at", Double, index=True),
    _define_column("usable", Boolean),
    Column("encoding", Text),  # the codec that it was read with on arrival; null for ASCII
    _define_column("merges", Boolean),
    _define_column("concerns_glioma", Boolean),
    _define_column("is_new", Boolean, index=True),
)

message_patients = Table(
    "message_patients",
    metadata,
    Column("message_id", Integer, ForeignKey("messages.id", ondelete="CASCADE"), primary_key=True),
    _define_column("patient_id", Text, primary_key=True),
    _define_column("merges", Boolean, False),  # a copy of the message's, for the index
    Index("ix_message_patients_patient", "patient_id", "message_id"),
    Index(
        "ix_message_patients_merges",
        "patient_id",
        "merges",
        "message_id",
        sqlite_where=text("merges = 1"),
        postgresql_where=text("merges"),
    ),
)

entered_facts = Table(
    "entered_facts",
    metadata,
    _define_column("patient_id", Text, primary_key=True),
    _define_column("issuer", Text, primary_key=True),
    _define_column("name", Text, primary_key=True),
    _define_column("record", Text),
)

jobs = Table(
    "jobs",
    metadata,
    _define_study_column(primary_key=True),
    _define_column("key", Text, primary_key=True),
    _define_column("kind", Text),
    _define_column("failures", Integer, 0),
    _define_column("retry_at", Double, 0),
    Column("error", Text),
    Column("result", Text),
)

issues = Table(
    "issues",
    metadata,
    _define_study_column(primary_key=True),
    _define_column("number", Integer, primary_key=True),
    _define_column("record", Text),
)

predictions = Table(
    "predictions",
    metadata,
    _define_column("id", Integer, primary_key=True),
    _define_study_column(index=True),
    _define_column("number", Integer),
    _define_column("finding", Text),
    _define_column("model", Text),
    _define_column("version", Text),
    _define_column("value", Double),
    _define_column("reported", Boolean),  # false for a shadow finding that the report left out
    Index("ix_predictions_model", "model", "version"),
)

deliveries = Table(
    "deliveries",
    metadata,
    _define_column("id", Integer, primary_key=True),
    _define_study_column(index=True),
    _define_column("number", Integer),
    _define_column("destination", Text),
    _define_column("file", Text),
    _define_column("retraction", Boolean),
    _define_column("state", Text, "waiting"),  # or delivered, or cancelled
    _define_column("attempts", Integer, 0),
    _define_column("retry_at", Double, 0),
    _define_column("patient_id", Text, ""),
    _define_column("may_have_arrived", Boolean, False),  # an attempt was confirmed, or ended without a response
    Column("error", Text),
    Index("ix_deliveries_state", "state", "destination"),
)

events = Table(
    "events",
    metadata,
    _define_column("id", Integer, primary_key=True),
    _define_column("at", Double),
    Column("study_uid", Text, ForeignKey("studies.uid", ondelete="CASCADE"), index=True),
    _define_column("actor", Text),  # a person; empty for the daemon
    _define_column("text", Text),
)

reviews = Table(
    "reviews",
    metadata,
    _define_column("id", Integer, primary_key=True),
    _define_study_column(index=True),
    _define_column("at", Double),
    _define_column("actor", Text),
    _define_column("decision", Text),
    Column("record", Text),  # of an acceptance
    Column("withdrawn", Text),  # of a rejection: the study's `withdrawn`
    Column("measurement_key", Text),  # the MRI measurement that the reviewer saw
    Column("model_version", Text),  # its segmenter, unless a person had drawn it
)

review_queue = Table("review_queue", metadata, _define_study_column(primary_key=True), _define_column("reasons", Text))

access_log = Table(
    "access_log",
    metadata,
    _define_column("id", Integer, primary_key=True),
    _define_study_column(index=True),
    _define_column("at", Double),
    _define_column("actor", Text),
    _define_column("text", Text),
)
