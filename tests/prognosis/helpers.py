from gbm_cds.cli.main import app
from gbm_cds.config.site import Site
from gbm_cds.findings.survival import assess_prognosis
from gbm_cds.prognosis.eligibility import EligibilityRules

ELIGIBILITY = Site().load_rules("eligibility", EligibilityRules)


def get_findings(facts, moment=None, site=None, shadow=False, radiomics=None):
    """Return the findings by name. With no `moment`, `facts` is a table's row."""
    return {
        finding.name: finding
        for finding in assess_prognosis(facts, moment, ELIGIBILITY, Site(site).models, shadow, radiomics)
    }


def run_command(*arguments):
    """Run the CLI in this process, which has imported the libraries already. Invalid input raises."""
    app([*map(str, arguments)], standalone_mode=False)


def train_model(name, table, site, *options):
    site.mkdir(exist_ok=True)
    table.to_csv(site / "table.csv", index=False)
    run_command("train", name, site / "table.csv", "--site", site, *options)
    return Site(site).models.list_versions(name)[-1]


def train_and_promote(name, table, site, *options):
    model = train_model(name, table, site, *options)
    run_command("models", "promote", name, "--site", site)
    return model
