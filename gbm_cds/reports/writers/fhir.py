"""The FHIR transaction bundle, for a site with a FHIR destination."""

from collections.abc import Sequence

from gbm_cds.domain.media_types import FHIR_MEDIA_TYPE
from gbm_cds.reports.fhir.bundle import FhirBundleBuilder
from gbm_cds.reports.output_writer import OutputContext, OutputWriter

BUNDLE_FILE = "report.fhir.json"


class FhirBundleWriter(OutputWriter):
    kind = "fhir"
    media_type = FHIR_MEDIA_TYPE

    def write_artifacts(self, context: OutputContext) -> Sequence[str]:
        report, settings, earlier_bundles = context.report, context.settings, context.read_earlier_files(BUNDLE_FILE)
        if not (report.patient_id and (settings.has_fhir_destination or earlier_bundles)):
            return ()
        builder = FhirBundleBuilder(report, context.chart, context.order_number, settings.fhir_identifier_systems)
        return [context.write_file(BUNDLE_FILE, builder.write_bundle(context.summary, context.pdf, earlier_bundles))]
