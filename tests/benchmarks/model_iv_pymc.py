"""Model IV in PyMC, for nutpie, with the same density and parameterization as the Stan program."""

import numpy as np

from recs_desktop.models.measurement_error.annual_design import MEAN_FLOOR_SHARE


def collect_data(model):
    """Return the Stan data, with the features that the Stan program builds from it."""
    likelihood = model.build_annual_likelihood()
    inputs, confounding = likelihood.inputs, likelihood.design.confounding
    return model.build_stan_input().data | {
        "bill": likelihood.bills,
        "relative_estimate": inputs.relative_estimates.T.astype(float),
        "log_size": inputs.log_sizes,
        "bill_floor": MEAN_FLOOR_SHARE * inputs.estimated_totals.astype(float),
        "outlier_median": inputs.outlier_medians.astype(float),
        "outlier_odds_multiplier": inputs.odds_multipliers.astype(float),
        "confounding_loadings": confounding.loadings,
        "dilution": confounding.dilution,
    }


def build_pymc_model(model_iv):
    """`model_iv` must have cells, and no meters or sales."""
    import pymc as pm
    import pytensor.tensor as pt

    data = collect_data(model_iv)
    end_use_count = data["K"]
    relative = data["relative_estimate"]
    features = np.column_stack([relative**2, relative, relative > 0, np.ones(data["N"])])
    outlier_log_density = -0.5 * (np.log(data["bill"] / data["outlier_median"]) / data["outlier_log_sd"]) ** 2
    outlier_log_density -= np.log(data["outlier_log_sd"] * np.sqrt(2 * np.pi))

    def define_transformed(name, inverse_link=lambda unconstrained: unconstrained, size=1):
        return pm.Deterministic(
            name,
            inverse_link(data[f"{name}_mean"] + data[f"{name}_sd"] * pm.Normal(f"{name}_raw", shape=size)),
        )

    with pm.Model() as model:
        prior_inflation, misreporting, outlier_probability = (
            define_transformed(name, pt.sigmoid) for name in ("widening", "misreporting", "odd_share")
        )
        confounding_scale = define_transformed("company_spread", pt.exp)
        size_effect = define_transformed("size_effect")
        cell_effect = define_transformed("cell_effect", size=data["C"])
        unconstrained = data["reliability_mean"] + data["reliability_cholesky"] @ pm.Normal(
            "reliability_raw", shape=end_use_count
        )
        reliability = pm.Deterministic("reliability", pt.sigmoid(unconstrained))

        softplus_scale = np.minimum(data["beta_sd"], 0.5)
        unsheared = np.maximum(data["beta_mean"], 0) / softplus_scale + pm.Flat(
            "beta_raw", shape=end_use_count
        )
        raw = unsheared - data["shear_direction"] * (pt.softplus(-unsheared) @ data["sum_weight"])
        beta = pm.Deterministic("beta", softplus_scale * pt.softplus(raw))
        sds = data["beta_sd"] * (1 + prior_inflation[0] * data["inflation_multiplier"])
        prior = pt.sum(-0.5 * ((beta - data["beta_mean"]) / sds) ** 2 - pt.log(sds) - pt.softplus(-raw))
        prior -= pt.sum(pt.log(pt.erfc(-data["beta_mean"] / sds / np.sqrt(2))))

        prior += pt.log1p(pt.sigmoid(-unsheared) @ (data["sum_weight"] * data["shear_direction"]))

        divisors = data["divisor_base"] + data["divisor_slope"] * beta
        xx, xp, pp = data["leverage"]
        leverage = (beta / divisors) ** 2 * (
            reliability**2 * xx + 2 * reliability * (1 - reliability) * xp + (1 - reliability) ** 2 * pp
        )
        share_raw = data["share_center"] + 2 * pm.Flat("spread_raw", shape=end_use_count + 1)
        factors = pt.concatenate([(leverage / xx) ** (1 - data["centering"]), [1.0]])
        shares = data["share_width"] * pt.softplus(share_raw) * factors
        home_raw = (1 - shares.sum()) / data["share_width"]
        home_share = data["share_width"] * pt.softplus(home_raw)
        log_unit = (
            np.log(data["total_cv"])
            + pm.Flat("total_spread_raw", shape=1)
            - 0.5 * pt.log(shares.sum() + home_share)
        )
        logs = log_unit[0] + 0.5 * pt.log(shares / pt.concatenate([leverage, [data["base_leverage"]]]))
        home = log_unit + 0.5 * pt.log(home_share) - data["home_spread_mean"]
        prior -= pt.sum(pt.softplus(-share_raw) + pt.log(pt.softplus(share_raw)))
        prior += pt.log1p(shares.sum() * pt.sigmoid(home_raw) / home_share)
        means = np.append(data["spread_mean"], data["base_spread_mean"])
        prior -= 0.5 * pt.sum((np.linalg.inv(data["spread_cholesky"]) @ (logs - means)[:-1]) ** 2)
        prior -= 0.5 * (
            ((logs - means)[-1] / data["base_spread_sd"]) ** 2 + (home[0] / data["home_spread_sd"]) ** 2
        )
        cv = pm.Deterministic("spread", pt.exp(logs[:-1]) / divisors)
        base_cv = pm.Deterministic("base_spread", pt.exp(logs[-1:]))
        home_cv = pm.Deterministic("home_spread", pt.exp(data["home_spread_mean"] + home))

        slopes = pt.concatenate([beta * reliability, beta * (1 - reliability), misreporting])
        variances = 1 / (1 + data["confounding_precision"] * confounding_scale[0] ** 2)
        standard = (
            confounding_scale[0]
            * variances
            * (data["confounding_score"] - data["confounding_score_coefficients"] @ slopes)
        )
        standard += pt.sqrt(variances) * pm.Flat("company_raw", shape=data["E"])
        confounding = pm.Deterministic("company", data["confounding_axes"] @ standard)
        prior += 0.5 * pt.sum(pt.log(variances) - standard**2)

        on_x = data["mean_estimate"] * slopes[:end_use_count]
        on_p = data["mean_estimate"] * slopes[end_use_count:-1]
        shifts = (
            confounding_scale[0] * (confounding @ data["confounding_loadings"])
            + misreporting[0] * data["dilution"]
        )
        mean = np.ascontiguousarray(features[:, end_use_count:]) @ (
            pt.concatenate([on_x, on_p, [0.0]]) + shifts
        )
        mean = (mean + pt.sqrt(mean**2 + 4 * data["bill_floor"] ** 2)) / 2
        squares = [(cv * on_x) ** 2, 2 * cv**2 * on_x * on_p, (cv * on_p) ** 2, base_cv**2]
        shape = 1 / (features @ pt.concatenate(squares) / mean**2 + home_cv[0] ** 2 + data["bill_error"] ** 2)
        factor = (cell_effect - cell_effect @ data["cell_share"])[data["cell"] - 1]
        scaled = np.log(data["bill"]) + pt.log(shape / mean) - factor - size_effect[0] * data["log_size"]
        inlier_log_density = shape * scaled - pt.exp(scaled) - pt.gammaln(shape)
        odds = outlier_probability[0] / (1 - outlier_probability[0]) * data["outlier_odds_multiplier"]
        joint = outlier_log_density + pt.log(odds)
        pm.Potential(
            "density", prior + pt.sum(joint + pt.softplus(inlier_log_density - joint) - pt.log1p(odds))
        )
    return model
