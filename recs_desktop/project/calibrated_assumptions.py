"""Reuse of Model VI's assumptions: as a specification for another survey, or applied to other homes."""

import dataclasses

import numpy as np
from msgspec.structs import replace

from recs_desktop.core.errors import UserError
from recs_desktop.engineering.assumptions import resolve_assumptions
from recs_desktop.estimation.assumption_posterior import compute_assumption_posterior, get_linearization
from recs_desktop.inference.fit import Fit
from recs_desktop.models.assumption_calibration.model import ModelVI
from recs_desktop.models.assumption_calibration.simulator import SurveySimulator, build_simulator
from recs_desktop.run import Run
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.parameter_space import MAX_LOGIT_SD
from recs_desktop.specification import Specification


def build_calibrated_specification(run: Run) -> Specification:
    """Return a specification whose assumptions are the posterior means of `run`, and their priors its sds."""
    if not run.calibrations:
        raise UserError("This copy leaves out the household data and the draws. Use the full project.")
    if not (fits := run.get_fits(ModelVI.name)):
        raise UserError("This run has no calibrated assumptions. Fit Model VI first.")
    posterior = compute_assumption_posterior(fits)
    if not resolve_assumptions({}).keys() >= set(posterior.space.keys):
        raise UserError("Only the assumptions of the built-in engineering model can be saved.")
    schema = run.specification.layout
    values = dict(schema.assumptions)
    overrides = dict(run.specification.assumption_priors)
    for index in np.flatnonzero(posterior.is_calibrated):
        draws = posterior.values[:, index]
        prior = replace(posterior.space.priors[index], default=float(f"{draws.mean():.5g}"))
        sd = min(float(draws.std()), 0.99 * MAX_LOGIT_SD * prior.sd_per_logit)
        values[prior.key] = prior.default
        overrides[prior.key] = {**overrides.get(prior.key, {}), "sd": float(f"{sd:.3g}")}
    return Specification(layout=DataSchema(assumptions=values), assumption_priors=overrides)


def apply_assumptions(fit: Fit, dataset: FuelDataset, schema: DataSchema) -> FuelDataset:
    """Return `dataset`, of other homes under `schema`, with its estimates at the assumptions of `fit`."""
    linearization = get_linearization(fit)
    space = linearization.space
    calibrated = space.to_mapping(space.compute_values(linearization.basis @ linearization.center))
    simulator = build_simulator([dataset], schema, {})
    # A later release may have assumptions that the fit did not.
    values = np.array([calibrated.get(prior.key, prior.default) for prior in simulator.space.priors])
    home_count = len(dataset.estimates)
    (estimates,) = SurveySimulator(simulator, [dataset], np.arange(home_count)).compute_estimates(values)
    # Like the confounding effects, the slopes enter no calibrated value.
    slopes = np.zeros((len(linearization.center), home_count), np.float32)
    return dataclasses.replace(
        dataset,
        estimates=np.ascontiguousarray(estimates / linearization.center_levels),
        linearization=dataclasses.replace(linearization, slopes=slopes),
        calibrated_on=fit.model.dataset,
    )
