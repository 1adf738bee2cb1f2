from gbm_cds.cli.options import SiteArgument, StudyArgument


def command(site: SiteArgument, study: StudyArgument) -> None:
    """Analyse a study again with today's models and rules. A report is sent if it differs from the last."""
    from gbm_cds.cli.store_access import get_actor, open_store
    from gbm_cds.store.study_lookup import find_study

    store = open_store(site)
    store.studies.request_rerun(find_study(store, study).uid, get_actor())
    print("Queued for the daemon.")
