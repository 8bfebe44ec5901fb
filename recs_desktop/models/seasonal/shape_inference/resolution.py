"""Each end use's load shape: the specified one, or else the one that its name and the bills support."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.errors import UserError
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.models.priors import Priors
from recs_desktop.models.seasonal.inputs import (
    SeasonalData,
    build_seasonal_data,
    get_unmet_seasonal_requirement,
)
from recs_desktop.models.seasonal.shape_inference.regression import CANDIDATE_SHAPES, compute_home_components
from recs_desktop.models.seasonal.shape_inference.search import (
    IS_WEATHER_DRIVEN,
    SearchResult,
    fit_regression,
    maximize_posterior,
)
from recs_desktop.models.seasonal.shape_inference.shape_priors import (
    CONTRADICTION_THRESHOLD,
    EXCLUDED_LOG_PRIOR,
    build_named_log_prior,
    build_unnamed_log_priors,
    compute_energy_shares,
    get_shape_index,
)
from recs_desktop.models.weather_response.priors import (
    LATEST_REVISION,
    SeasonalRevision,
    get_prior_balance_points,
)
from recs_desktop.models.weather_response.shapes import (
    PAPER_END_USE_COUNT,
    LoadShape,
    ResolvedShape,
    ShapeSource,
    get_named_shapes,
    get_paper_shapes,
    validate_shape_keys,
)
from recs_desktop.preprocessing.setup.residual_end_use import has_residual_name
from recs_desktop.schema.fuel_dataset import FuelDataset

# An unnamed end use with this share of the estimated energy is ambiguous if an assignment that changes
# whether it heats or cools is within this log posterior of the best.
MIN_AMBIGUOUS_SHARE, AMBIGUITY_THRESHOLD = 0.1, 2.0


@dataclass(frozen=True)
class ShapeResolution:
    shapes: tuple[ResolvedShape, ...]
    """By end use."""
    ambiguous_indices: tuple[int, ...] = ()
    """The large end uses for which neither the name nor the bills settle whether they heat or cool."""


def get_resolved_shapes(dataset: FuelDataset, priors: Priors) -> tuple[ResolvedShape, ...]:
    """Return the shapes that a run recorded in `priors`, or else resolve them."""
    recorded, keys = priors.resolved_shapes, dataset.fuel.keys
    if recorded.keys() == set(keys) and all(
        key in recorded and recorded[key].shape == shape for key, shape in priors.shapes.items()
    ):
        return tuple(recorded[key] for key in keys)
    return resolve_shapes(dataset, priors).shapes


def get_shapes(dataset: FuelDataset, priors: Priors) -> tuple[LoadShape, ...]:
    """Return each end use's shape. The bills are not read if `priors` specifies or records all of them."""
    if priors.shapes.keys() == set(dataset.fuel.keys):
        return tuple(LoadShape(priors.shapes[key]) for key in dataset.fuel.keys)
    return tuple(resolved.shape for resolved in get_resolved_shapes(dataset, priors))


def record_shapes(dataset: FuelDataset, priors: Priors) -> Priors:
    """Return `priors` with its `resolved_shapes`, or unchanged without seasonal bills or sales."""
    if get_unmet_seasonal_requirement(dataset) and not dataset.sales:
        return priors
    shapes = resolve_shapes(dataset, priors).shapes
    return replace(priors, resolved_shapes=dict(zip(dataset.fuel.keys, shapes, strict=True)))


def resolve_shapes(dataset: FuelDataset, priors: Priors) -> ShapeResolution:
    """Resolve the shapes from `priors.shapes`, the names and the bills. Ignore `priors.resolved_shapes`."""
    validate_shape_keys(priors.shapes, dataset.fuel)
    return _resolve_shapes(dataset, tuple(map(priors.shapes.get, dataset.fuel.keys)))


def get_seasonal_data(
    dataset: FuelDataset, priors: Priors, revision: SeasonalRevision = LATEST_REVISION
) -> SeasonalData:
    """Return the inputs of Model V. `dataset` must pass `get_unmet_seasonal_requirement`."""
    balance_points = tuple(get_prior_balance_points(priors))
    return build_seasonal_data(dataset, get_shapes(dataset, priors), balance_points, revision)


def raise_if_ambiguous(dataset: FuelDataset, priors: Priors) -> None:
    """Raise a `UserError` that names the end uses whose shapes only the user can settle, if there are any."""
    fuel, indices = dataset.fuel, resolve_shapes(dataset, priors).ambiguous_indices
    if not indices:
        return
    raise UserError(
        f"Neither the names nor the bills in {dataset.raw_table.name} settle the load shape of "
        f"{join_with_and([fuel.labels[index] for index in indices])} ({fuel.name}), which decides Model V's "
        "heating and cooling. Label the end uses, or set their shapes under Priors, Seasons. Or leave "
        "out Model V.",
        f'In a specification, that is shapes = {{ {fuel.keys[indices[0]]} = "heating" }}.',
    )


@memoize_on_instance
def _resolve_shapes(dataset: FuelDataset, specified: tuple[LoadShape | None, ...]) -> ShapeResolution:
    """25 nameless end uses are taken to be the paper's, unless the bills show another order."""
    named = get_named_shapes(dataset.fuel)
    if len(named) == PAPER_END_USE_COUNT and not any(named):
        resolution = _resolve_with_names(dataset, specified, get_paper_shapes())
        if not any(resolved.refutes_name for resolved in resolution.shapes):
            return resolution
    return _resolve_with_names(dataset, specified, named)


def _resolve_with_names(
    dataset: FuelDataset, specified: tuple[LoadShape | None, ...], named: list[LoadShape | None]
) -> ShapeResolution:
    fuel = dataset.fuel
    defaults = [
        LoadShape.LEARNED if index == fuel.unknown_index else LoadShape.STEADY for index in range(len(named))
    ]
    if get_unmet_seasonal_requirement(dataset):
        return ShapeResolution(tuple(map(_select_shape, specified, named, defaults, strict=True)))

    # The residual end use keeps its learned shape unless the bills contradict it, provided that more than
    # its position makes it the residual end use.
    expected = list(named)
    if fuel.unknown or has_residual_name(fuel.end_uses[-1]):
        expected[fuel.unknown_index] = named[fuel.unknown_index] or LoadShape.LEARNED
    result = _search_assignment(dataset, specified, expected)
    log_evidence = result.regression.compute_conditional_log_evidence(result.assignment)
    shapes = []
    for index, shape_index in enumerate(result.assignment):
        inferred = CANDIDATE_SHAPES[shape_index]
        if specified_shape := specified[index]:
            alternatives = log_evidence[index] + build_named_log_prior(specified_shape, 0.0)
            inferred = CANDIDATE_SHAPES[alternatives.argmax()]
        elif index == fuel.unknown_index and inferred == LoadShape.STEADY and named[index] != inferred:
            inferred = LoadShape.LEARNED
        shapes.append(_select_shape(specified[index], named[index], defaults[index], inferred))
    return ShapeResolution(tuple(shapes), _find_ambiguous_end_uses(dataset, result))


def _select_shape(
    specified: LoadShape | None,
    named: LoadShape | None,
    default: LoadShape,
    inferred: LoadShape | None = None,
) -> ResolvedShape:
    if specified:
        is_contradicted = inferred and inferred != CANDIDATE_SHAPES[get_shape_index(specified)]
        return ResolvedShape(
            LoadShape(specified), ShapeSource.SPECIFICATION, inferred if is_contradicted else None
        )
    if inferred and inferred != (named or default):
        return ResolvedShape(inferred, ShapeSource.BILLS, named)
    return ResolvedShape(named or default, ShapeSource.NAME if named else ShapeSource.DEFAULT)


def _search_assignment(
    dataset: FuelDataset, specified: tuple[LoadShape | None, ...], expected: list[LoadShape | None]
) -> SearchResult:
    """Search with and without the names' shapes, `expected`, and return the more probable result.

    The second wins where the names are misaligned as a whole, as for 25 columns in another order than the
    paper's. The small end uses' names, which the bills cannot check, are then discarded too.
    """
    unnamed = _fit_unnamed(dataset)
    results = []
    for shapes in dict.fromkeys([tuple(expected), (None,) * len(expected)]):
        log_priors = unnamed.log_priors.copy()
        start = unnamed.assignment.copy()
        for index, (specified_shape, named_shape) in enumerate(zip(specified, shapes, strict=True)):
            if shape := specified_shape or named_shape:
                start[index] = get_shape_index(shape)
                log_priors[index] = build_named_log_prior(shape, EXCLUDED_LOG_PRIOR if specified_shape else 0)
        results.append(maximize_posterior(unnamed.regression, log_priors, start))
    with_names, without_names = results[0], results[-1]
    log_odds = without_names.compute_log_marginal() - with_names.compute_log_marginal()
    return without_names if log_odds > CONTRADICTION_THRESHOLD else with_names


@memoize_on_instance
def _fit_unnamed(dataset: FuelDataset) -> SearchResult:
    """Fit the regression without names or priors, so that an edit of those does not repeat this work."""
    end_use_count = len(dataset.fuel.end_uses)
    seasonal_data = build_seasonal_data(
        dataset, (LoadShape.STEADY,) * end_use_count, tuple(get_prior_balance_points(Priors()))
    )
    result = fit_regression(compute_home_components(seasonal_data), build_unnamed_log_priors(dataset))
    log_priors = build_unnamed_log_priors(dataset, result.assignment)
    return maximize_posterior(result.regression, log_priors, result.assignment)


def _find_ambiguous_end_uses(dataset: FuelDataset, result: SearchResult) -> tuple[int, ...]:
    # 0 for the minor shapes, 1 for those that heat, 2 for cooling.
    classes = IS_WEATHER_DRIVEN.astype(int) + [shape == LoadShape.COOLING for shape in CANDIDATE_SHAPES]
    current_classes = classes[result.assignment]
    is_plausible = result.compute_conditionals() > -AMBIGUITY_THRESHOLD
    is_ambiguous = (is_plausible & (classes != current_classes[:, None])).any(axis=1)
    swaps, gains = result.evaluate_swaps()
    is_ambiguous |= (classes[swaps[gains > -AMBIGUITY_THRESHOLD]] != current_classes).any(axis=0)
    is_large = compute_energy_shares(dataset) >= MIN_AMBIGUOUS_SHARE
    return tuple(np.flatnonzero(is_ambiguous & is_large).tolist())
