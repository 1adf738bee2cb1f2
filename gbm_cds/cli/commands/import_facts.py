from gbm_cds.cli import table_options
from gbm_cds.cli.options import SiteOption

ID_COLUMNS = ("patient_id", "mrn", "patient")
OPTIONAL_COLUMNS = ("issuer", "as_of", "event_date")


def command(
    table: table_options.TableArgument,
    site: SiteOption,
    column: table_options.ColumnOption = None,
    value: table_options.ValueOption = None,
    constant: table_options.ConstantOption = None,
    sheet: table_options.SheetOption = None,
    encoding: table_options.EncodingOption = None,
    mapping: table_options.MappingOption = None,
) -> None:
    """Add facts that no feed carries to patients' charts.

    Its columns are patient_id, facts, and optionally issuer and as_of (the day on which `treatment` held).
    A row with an event_date adds events to the treatment timeline.
    """
    from gbm_cds.cli.store_access import get_actor, open_store
    from gbm_cds.config.site import Site
    from gbm_cds.domain.errors import InvalidInputError
    from gbm_cds.patients.fact_import import ImportRow, prepare_import
    from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
    from gbm_cds.spreadsheets.cells import parse_dates
    from gbm_cds.spreadsheets.facts import FACT_COLUMNS, describe_unread_columns, parse_facts
    from gbm_cds.spreadsheets.identifiers import parse_patient_ids
    from gbm_cds.spreadsheets.suggestions import describe_suggestions
    from gbm_cds.spreadsheets.table import CellErrorCollector, InvalidCellsError, read_table

    table, table_mapping = table_options.resolve_table_options(table, mapping, sheet, encoding, column, value, constant)
    store, source = open_store(site), read_table(table, (*ID_COLUMNS, *OPTIONAL_COLUMNS, *FACT_COLUMNS), table_mapping)
    id_column = next((name for name in ID_COLUMNS if name in source.names), ID_COLUMNS[0])
    source.require_columns(id_column)
    collector = CellErrorCollector()
    event_dates: list[str | None] = []
    with collector.collect_errors():
        event_dates = parse_dates(source, "event_date")
    with collector.collect_errors():
        patients = parse_patient_ids(source, id_column, event_dates)
    with collector.collect_errors():
        facts_by_row = parse_facts(source)
    with collector.collect_errors():
        as_of_dates = parse_dates(source, "as_of")
    collector.raise_errors()
    rows = [ImportRow(*cells) for cells in zip(patients, facts_by_row, as_of_dates, event_dates, strict=True)]
    rules = Site(site).load_rules("hl7", Hl7Rules)
    entries, skipped_count, problems = prepare_import(rows, f"spreadsheet {table.name}", store, rules)
    if problems:
        raise InvalidCellsError(*(f"{source.locate_rows(indices)}: {problem}" for indices, problem in problems))
    if not (entries or skipped_count):
        raise InvalidInputError(
            f"{table} holds no facts; name its columns as in docs/tables.md. {describe_suggestions(source)}".strip()
        )
    store.entered_facts.save_facts(entries, get_actor())
    print(f"Entered {len(entries)} facts of {len(set(patients))} patients. Reports that they change will be reissued.")
    if skipped_count:
        print(f"Passed over {skipped_count} that had been corrected by hand; change those in the console.")
    if unread_message := describe_unread_columns(source, (id_column, *OPTIONAL_COLUMNS)):
        print(unread_message)
    if suggestion := describe_suggestions(source):
        print(suggestion)
