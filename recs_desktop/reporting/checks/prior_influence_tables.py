"""Tables of the priors' influence: posterior contraction, profile likelihood and power-scaling."""

import numpy as np
import pandas as pd

from recs_desktop.diagnostics.comparison.likelihood import (
    MIN_HOMES_PER_SIGMA,
    BetaLikelihood,
    build_beta_likelihood,
)
from recs_desktop.diagnostics.comparison.profile import CHI_SQUARE_95, compute_profile_likelihood
from recs_desktop.diagnostics.prior.contraction import (
    compute_beta_update,
    compute_kl_divergence,
    summarize_beta_prior,
)
from recs_desktop.diagnostics.prior.power_scaling import (
    SENSITIVITY_THRESHOLD,
    compute_power_scaling,
)
from recs_desktop.reporting.checks.common import PRIORS, build_end_use_frame
from recs_desktop.reporting.results.methods import (
    END_USE_COLUMNS,
    build_total_column,
    get_reconciliation_rule,
)
from recs_desktop.reporting.results.table_spec import MODEL, TableContext, TableOption
from recs_desktop.tables.disclosure_scope import FIT_STATISTICS, FitStatistics, LevelSums
from recs_desktop.tables.table import (
    Column,
    IntervalPlotSpec,
    LinePlotSpec,
    ReferenceLine,
    Table,
    build_percent_column,
    create_table,
)

END_USE = TableOption(
    "end_use",
    "End use",
    lambda context: dict(zip(context.dataset.fuel.keys, context.dataset.fuel.labels, strict=True)),
)


def format_likelihood_note(context: TableContext, likelihood: BetaLikelihood) -> str:
    if likelihood.is_exact:
        return f"From the likelihood alone. Cells of under {MIN_HOMES_PER_SIGMA} homes share one σ."
    sample = "a random sample of " if likelihood.home_count < len(context.dataset.fitted_homes) else ""
    return (
        f"From the likelihood of {sample}{likelihood.home_count:,} homes. The parameters other than β "
        "stay at their posterior means, which somewhat overstates the information in the bills."
    )


def build_contraction_table(context: TableContext) -> Table:
    update = compute_beta_update(context.fit)
    contraction_labels = np.where(update.is_prior_dominated, "Little learned", "Learned")
    data = build_end_use_frame(
        context.dataset,
        finding=np.where(update.has_conflict, "At odds with the prior", contraction_labels),
        narrowing=update.contraction,
        divergence=compute_kl_divergence(context.fit),
        surprise=update.conflict_z,
        prior_mean=update.prior.mean,
        prior_sd=update.prior.sd,
        mean=update.mean,
        sd=update.sd,
    )
    return create_table(
        f"Posterior contraction of each β, {context.fit.model.title}",
        data.sort_values("narrowing", ascending=False),
        (
            *END_USE_COLUMNS,
            Column("finding", "Finding"),
            build_percent_column("narrowing", "Posterior contraction", 0),
            Column("divergence", "KL divergence", 2, "nats"),
            Column("surprise", "Conflict z-score", 1),
            Column("prior_mean", "Prior mean", 3),
            Column("prior_sd", "Prior sd", 3),
            Column("mean", "Posterior mean", 3),
            Column("sd", "Posterior sd", 3),
        ),
        "Posterior contraction is 1 − posterior sd / prior sd. The KL divergence of the posterior from the "
        "prior also reflects a shift of the mean. The conflict z-score is standard normal under the prior.",
        figure=IntervalPlotSpec("label", "narrowing", "Posterior contraction"),
    )


def build_profile_plot(context: TableContext) -> Table:
    fit = context.fit
    fuel = context.dataset.fuel
    likelihood = build_beta_likelihood(fit)
    end_use_index = fuel.keys.index(context.selections[END_USE.key])
    grid, deviance = compute_profile_likelihood(
        likelihood, end_use_index, float(summarize_beta_prior(fit.model).sd[end_use_index]), context.progress
    )
    interval_note = "The bills alone do not bound this β within the range shown."
    if deviance[-1] > CHI_SQUARE_95 and (deviance[0] > CHI_SQUARE_95 or grid[0] == 0):
        minimum_index = int(np.nanargmin(deviance))
        lower, upper = (
            np.interp(CHI_SQUARE_95**0.5, deviance[side] ** 0.5, grid[side])
            for side in (np.s_[minimum_index::-1], np.s_[minimum_index:])
        )
        interval_note = f"The bills alone put this β between {lower:z.2f} and {upper:z.2f} (95%)."
    posterior = ReferenceLine(float(likelihood.start[end_use_index]), "Posterior mean")
    return create_table(
        f"Profile likelihood of β for {fuel.labels[end_use_index]}, {fit.model.title}",
        pd.DataFrame({"beta": grid, "fall": deviance}),
        (Column("beta", "β", 3), Column("fall", "Twice the drop in log-likelihood", 2)),
        interval_note,
        format_likelihood_note(context, likelihood),
        figure=LinePlotSpec(
            "beta", "fall", vertical=(posterior,), horizontal=(ReferenceLine(CHI_SQUARE_95, "95% limit"),)
        ),
    )


def build_power_scaling_table(context: TableContext) -> Table:
    rule = get_reconciliation_rule(context, context.fit.model.name)
    scaling = compute_power_scaling(context.fit, rule, progress=context.progress)
    findings = {
        "Cannot move": np.isnan(scaling.likelihood.values),
        "Rests on the prior": scaling.depends_on_prior,
        "Prior and data both matter": scaling.beta_prior.is_sensitive | scaling.other_priors.is_sensitive,
    }
    data = build_end_use_frame(
        context.dataset,
        finding=np.select(list(findings.values()), list(findings), "Rests on the data"),
        total=scaling.totals,
        shift=scaling.shift / np.where(scaling.totals == 0, np.nan, np.abs(scaling.totals)),
        **{name: getattr(scaling, name).values for name in ("beta_prior", "other_priors", "likelihood")},
    )
    prior_dominated_labels = list(
        data[scaling.depends_on_prior].sort_values("total", ascending=False)["label"]
    )
    noise_floors = ", ".join(
        f"{sensitivity.noise_floor:.2f}"
        for sensitivity in (scaling.beta_prior, scaling.other_priors, scaling.likelihood)
    )
    return create_table(
        f"Sensitivity of the national totals to the priors, {context.fit.model.title}",
        data.sort_values("beta_prior", ascending=False),
        (
            *END_USE_COLUMNS,
            Column("finding", "Finding"),
            build_total_column(context.dataset, "total", "Total"),
            build_percent_column("shift", "Change if β's priors counted twice"),
            Column("beta_prior", "Sensitivity to β's priors", 3),
            Column("other_priors", "To the other priors", 3),
            Column("likelihood", "To the likelihood", 3),
        ),
        f"These depend mainly on the prior: {', '.join(prior_dominated_labels)}."
        if prior_dominated_labels
        else "",
        "Power-scaling measures how far a total's posterior moves as a prior or the likelihood gains weight. "
        f"From {SENSITIVITY_THRESHOLD} it is sensitive. It depends mainly on the prior if the data removed "
        "less than half of the prior variance of its β.",
        f"From {scaling.draw_count:,} draws, with which Monte Carlo error alone can give {noise_floors} "
        "in the three sensitivity columns. A finding must exceed that too.",
        figure=IntervalPlotSpec(
            "label",
            "beta_prior",
            "Sensitivity to β's priors",
            references=(ReferenceLine(SENSITIVITY_THRESHOLD, "Sensitive"),),
        ),
    )


TABLE_SPECS = (
    PRIORS.create_spec(
        "learning", "What the bills taught", build_contraction_table, disclosure_scope=FIT_STATISTICS
    ),
    PRIORS.create_spec(
        "profile", "Profile likelihood", build_profile_plot, (MODEL, END_USE), disclosure_scope=FIT_STATISTICS
    ),
    PRIORS.create_spec(
        "power_scaling",
        "Reliance on the priors",
        build_power_scaling_table,
        disclosure_scope=(FitStatistics(), LevelSums(columns=("total", "shift"))),
    ),
)
