"""The load profiles of a model of annual bills that monthly sales inform."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks
from recs_desktop.core.calendar import get_year_boundaries
from recs_desktop.estimation.reconciler import Reconciler
from recs_desktop.estimation.seasonal.period_use import PeriodUse
from recs_desktop.models.measurement_error.model import ModelIV
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.sales.area_response import OFFSETS, evaluate_curves
from recs_desktop.models.sales.likelihood import SalesLikelihood
from recs_desktop.models.sales.loadings import COOLING, HEATING, SUMMER
from recs_desktop.models.weather_response import weather_basis
from recs_desktop.schema.sales import Sales

MAX_CHUNK_VALUES = 200_000


@dataclass(frozen=True)
class SalesProfiles:
    """Each end use follows its load shape, at the balance points that its region's sales show."""

    model: ModelIV

    @property
    def sales(self) -> Sales:
        assert self.model.dataset.sales
        return self.model.dataset.sales

    @property
    def likelihood(self) -> SalesLikelihood:
        assert self.model.sales_likelihood
        return self.model.sales_likelihood

    @property
    def year(self) -> int:
        return self.sales.year

    @property
    def has_normal_year(self) -> bool:
        return self.sales.weather.normal_temperatures is not None

    @property
    def normal_year_description(self) -> str:
        return self.sales.weather.normal_description

    @property
    def description(self) -> str:
        return (
            f"{self.model.title} spreads each end use over the year by its load shape and the weather, "
            "at the balance points that the monthly sales show. No home's own months are observed."
        )

    def iter_period_use(
        self, draws: ParameterDraws, home_indices: IndexArray, boundaries: IndexArray
    ) -> Iterator[PeriodUse]:
        basis = self.likelihood.responses.basis
        sums = basis.sum_between(basis.weather.station_by_home[:, None], boundaries[:-1], boundaries[1:])
        return self._iter_use(draws, home_indices, sums)

    def iter_normal_year_use(self, draws: ParameterDraws, home_indices: IndexArray) -> Iterator[PeriodUse]:
        basis = self.likelihood.responses.basis
        assert basis.normal_year_sums is not None
        year_sums = basis.sum_between(
            basis.weather.station_by_home, *np.array(get_year_boundaries(self.year))
        )
        return self._iter_use(draws, home_indices, np.stack([basis.normal_year_sums, year_sums], axis=1))

    def _iter_use(
        self, draws: ParameterDraws, home_indices: IndexArray, sums: FloatArray
    ) -> Iterator[PeriodUse]:
        """`sums` is (areas, periods, basis functions)."""
        likelihood = self.likelihood
        sales = likelihood.sales
        curves = evaluate_curves(sums, likelihood.responses.coefficients[:, OFFSETS]).clip(0)
        base_load = sums[..., [weather_basis.BASE_LOAD]]
        columns = np.concatenate([curves, sums[..., weather_basis.MINOR_COLUMNS]], axis=-1)
        columns[..., [HEATING, COOLING, SUMMER]] -= base_load
        regions = sales.region_by_home[home_indices]
        region_columns = np.tensordot(sales.aggregation, np.concatenate([base_load, columns], axis=-1), 1)
        basis_sums = region_columns[regions].transpose(2, 0, 1)[:, None].astype(np.float32)
        multipliers = likelihood.loadings.multipliers[regions].swapaxes(0, 1)[:, None].astype(np.float32)
        reconciler = Reconciler(self.model.dataset, self.model.priors, "minvar")
        value_count = len(home_indices) * len(likelihood.shapes)
        for draw_slice in iter_chunks(len(draws["beta"]), value_count, MAX_CHUNK_VALUES):
            chunk = {name: values[draw_slice] for name, values in draws.items()}
            values = reconciler.reconcile_draws(self.model, chunk, home_indices).astype(np.float32)
            weights = likelihood.loadings.compute_weights(chunk).swapaxes(0, 1)[:, :, None].astype(np.float32)
            loadings = np.concatenate([values[None], values * weights * multipliers])
            shape = (*loadings.shape[:3], basis_sums.shape[-1])
            yield PeriodUse(draw_slice, loadings, np.broadcast_to(basis_sums, shape))
