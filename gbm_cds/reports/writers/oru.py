"""The HL7 v2 result message for the EHR."""

import secrets
from collections.abc import Sequence

from gbm_cds.domain.issued_report import ORU_KIND
from gbm_cds.domain.media_types import HL7_MEDIA_TYPE
from gbm_cds.reports.hl7.order_history import parse_order_history
from gbm_cds.reports.hl7.oru import write_oru
from gbm_cds.reports.output_writer import OutputContext, OutputWriter

MESSAGE_FILE = "report.hl7"


class OruWriter(OutputWriter):
    kind = ORU_KIND
    media_type = HL7_MEDIA_TYPE

    def write_artifacts(self, context: OutputContext) -> Sequence[str]:
        if not context.report.patient_id:
            return ()
        settings = context.settings
        # Random, so that a store restored from a backup reuses no message ID.
        control_id, receiver = secrets.token_hex(10), (settings.ehr_application, settings.ehr_facility)
        history = parse_order_history(context.order_number, context.read_earlier_files(MESSAGE_FILE))
        pdf = context.pdf if settings.ehr_pdf else b""
        message = write_oru(context.report, context.chart, context.summary, control_id, receiver, pdf, history)
        return [context.write_file(MESSAGE_FILE, message)]
