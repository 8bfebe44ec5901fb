import dataclasses

from msgspec import structs

from recs_desktop import study
from recs_desktop.models.priors import BETA_MEAN, Priors
from recs_desktop.project.applied_settings import format_applied_settings
from tests.studies import fit_study, simulate_small_frame


def test_only_the_settings_that_applied_are_listed():
    run = fit_study(simulate_small_frame(), ("II",))
    priors = {"Electricity": Priors().replace_value(BETA_MEAN, 0.7, "x1")}
    resolved = study.resolve_default_priors(structs.replace(run.specification, priors=priors))
    settings = format_applied_settings(dataclasses.replace(run, specification=resolved))
    assert settings["Prior mean of x1 (Electricity)"] == "0.7"
    assert "Model II: a cell's residual sd, prior mean (Electricity)" in settings
    labels = " ".join(label for label, value in settings.items() if value)
    for unused in ("Prior mean of x2", "Tree depth", "balance point", "Model I:", "Bills", "Fay", "Balance"):
        assert unused not in labels
