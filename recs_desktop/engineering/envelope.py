"""The building envelope: its conductances, air leakage and solar gain, and the mean indoor temperature."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.engineering.assumptions import EngineeringParameters
from recs_desktop.engineering.characteristics import HomeCharacteristics
from recs_desktop.engineering.degree_days import TemperatureBins
from recs_desktop.engineering.regions import get_regional_factor
from recs_desktop.engineering.units import AIR_SENSIBLE_HEAT_FACTOR

LEAKAGE_AREA_PER_CFM = 7.3
"""ASHRAE 62.2: infiltration in cfm = normalized leakage × weather factor × floor area / 7.3."""


@dataclass(frozen=True, eq=False)
class Envelope:
    """The thermal properties of each home. `walls`, `roof`, `glass` and `ground` are in Btu/h·°F."""

    walls: FloatArray
    roof: FloatArray
    glass: FloatArray
    ground: FloatArray
    infiltration: FloatArray
    """The annual mean air flow, in cfm."""
    solar_aperture: FloatArray
    """The unobstructed area in sq ft that admits the same solar gain in an average climate, before blinds."""
    duct_efficiency: FloatArray

    def compute_conductance(self, infiltration: FloatArray) -> FloatArray:
        """Return the total conductance in Btu/h·°F, given the air flow `infiltration` in cfm."""
        return self.walls + self.roof + self.glass + self.ground + AIR_SENSIBLE_HEAT_FACTOR * infiltration

    def compute_ambient_temperature(self, weather: TemperatureBins, infiltration: FloatArray) -> FloatArray:
        """Return the conductance-weighted mean of the air and ground temperatures, of shape (homes, bins)."""
        ground_share = self.ground / self.compute_conductance(infiltration)
        return weather.outdoor + ground_share[:, None] * (weather.ground - weather.outdoor)


def _count_floors(
    homes: HomeCharacteristics, parameters: EngineeringParameters
) -> tuple[FloatArray, FloatArray]:
    """Return the numbers of floors above and below ground.

    RECS includes a basement in the floor area, except in apartment buildings.
    """
    is_apartment = homes.categorical["housing"].is_in("apartment_2_to_4", "apartment_5_or_more")
    basement = homes["basement"] * ~is_apartment
    return homes["storeys"] + parameters["attic_floor"] * homes["finished_attic"], basement


def compute_finished_area(homes: HomeCharacteristics, parameters: EngineeringParameters) -> FloatArray:
    stories, basement = _count_floors(homes, parameters)
    return homes["floor_area"] * (stories + basement * homes["finished_basement"]) / (stories + basement)


def _compute_glazing(
    homes: HomeCharacteristics, parameters: EngineeringParameters
) -> tuple[FloatArray, FloatArray]:
    """Return the windows' U-factor and solar heat gain coefficient.

    RECS records only the number of panes, so the shares of storm windows and low-e coatings are inferred.
    """
    glazing = homes.categorical["glazing"]
    single_share = glazing.get_share("single")
    heating_degree_days = homes.as_surveyed["heating_degree_days"]
    storm_share = single_share * parameters.interpolate("storm_windows", heating_degree_days)
    share_by_age = parameters.interpolate("low_e_share", homes["year_built"])
    low_e_share = (1 - single_share) * (share_by_age + (1 - share_by_age) * homes["efficient_windows"])

    def compute_property(key: str, coating_key: str, frame_key: str) -> FloatArray:
        reported = parameters.get_by_category(key, glazing)
        uncoated = reported + storm_share * (parameters[f"{key}_double"] - parameters[f"{key}_single"])
        coating_factor = 1 - low_e_share * (1 - parameters[coating_key])
        frame_factor = 1 + homes["metal_frames"] * (parameters[frame_key] - 1)
        return uncoated * coating_factor * frame_factor

    u_factor = compute_property("window_u", "low_e_u", "metal_frame_u")
    return u_factor, compute_property("solar_gain", "low_e_gain", "metal_frame_gain")


def _compute_normalized_leakage(homes: HomeCharacteristics, parameters: EngineeringParameters) -> FloatArray:
    """Return the normalized leakage: lower in newer, larger or lower homes, and in cold or dry climates."""
    climate = homes.categorical["climate"]
    humid_climate_factor = parameters.interpolate("humid_leakage", homes.as_surveyed["heating_degree_days"])
    return (
        parameters.interpolate("leakage", homes["year_built"])
        * parameters.get_by_category("climate_leakage", climate)
        * np.where(climate.is_in("humid"), humid_climate_factor, 1)
        * parameters["storey_leakage"] ** (homes["storeys"] - 1)
        * parameters.interpolate("size_leakage", homes["floor_area"])
        * parameters.get_by_category("housing_leakage", homes.categorical["housing"])
        * parameters.get_by_category("draft_leakage", homes.categorical["drafts"])
    )


def build_envelope(homes: HomeCharacteristics, parameters: EngineeringParameters) -> Envelope:
    """Model each home as a box of its floor area and stories, built as is typical of its age and climate."""
    housing = homes.categorical["housing"]
    year_built = homes["year_built"]
    stories, basement = _count_floors(homes, parameters)
    footprint = homes["floor_area"] / (stories + basement)
    perimeter = (
        parameters.get_by_category("perimeter", housing)
        * np.sqrt(footprint)
        * parameters.get_by_category("exposed_wall", housing)
    )
    height = parameters["storey_height"] + parameters["high_ceiling_extra"] * homes["high_ceilings"]
    facade_area = perimeter * height * stories
    glass_area = (
        homes["windows"] * parameters["window_area"] + homes["glass_doors"] * parameters["glass_door_area"]
    )
    glass_area = np.minimum(glass_area, parameters["most_glass"] * facade_area)
    roof_area = footprint * parameters.get_by_category("exposed_roof", housing)

    heating_degree_days = homes.as_surveyed["heating_degree_days"]
    insulation_factor = parameters.get_by_category("insulation", homes.categorical["insulation"])
    insulation_factor *= np.where(housing.is_in("mobile"), parameters["mobile_shell"], 1)
    insulation_factor *= get_regional_factor(homes, "opaque_loss", parameters)
    window_u, solar_gain = _compute_glazing(homes, parameters)
    leakage_flow = (
        _compute_normalized_leakage(homes, parameters)
        * homes["weather_factor"]
        * footprint
        * stories
        / LEAKAGE_AREA_PER_CFM
    )
    duct_loss = 1 - parameters.get_by_category("duct_efficiency", housing)
    duct_loss *= parameters.interpolate("ducts_outside", stories) * homes["ducted"]
    sunshine = parameters.get_by_category("sunshine", homes.categorical["climate"])
    solar_exposure = parameters["unshaded"] * sunshine
    return Envelope(
        walls=(facade_area - glass_area)
        * (1 - parameters["garage_shelter"] * homes["garage"])
        * parameters.interpolate("wall_u", year_built)
        * parameters.interpolate("wall_practice", heating_degree_days)
        * insulation_factor,
        roof=roof_area
        * parameters.interpolate("roof_u", year_built)
        * parameters.interpolate("roof_practice", heating_degree_days)
        * insulation_factor,
        glass=glass_area * window_u,
        ground=roof_area * parameters.interpolate("floor_u", year_built)
        + basement * perimeter * parameters["basement_loss"],
        infiltration=leakage_flow + parameters["exhaust"],
        solar_aperture=glass_area * solar_gain * solar_exposure,
        duct_efficiency=1 - duct_loss * (1 - basement * parameters["basement_duct_recovery"]),
    )


def compute_conditioned_share(homes: HomeCharacteristics, area_name: str, coupling: float) -> FloatArray:
    """Return the share of the whole home's load that is served when only part of it is conditioned.

    `area_name` is "heated_area" or "cooled_area". `coupling` is the load of an unconditioned room relative to
    a conditioned one.
    """
    share = np.minimum(homes.get_or_default(area_name, homes["floor_area"]) / homes["floor_area"], 1)
    return share + coupling * (1 - share)


def compute_indoor_temperature(
    homes: HomeCharacteristics, season: str, parameters: EngineeringParameters
) -> FloatArray:
    """Return the weekly mean indoor temperature in °F, from the home, away and night setpoints.

    `season` is "winter" or "summer". Each reported setpoint is shrunk toward its default, because reports
    are noisy. A scenario's change to a setpoint applies in full.
    """
    night_share = parameters["night_hours"] / 24
    away_share = parameters["away_hours"] / 24 * np.maximum(5 - homes["weekdays_home"], 0) / 7
    mean = np.zeros_like(away_share)
    for period, share in (
        ("home", 1 - night_share - away_share),
        ("away", away_share),
        ("night", night_share),
    ):
        default_setpoint = parameters[f"typical_{season}_{period}"]
        reported = homes.as_surveyed[f"{season}_{period}"]
        realized = default_setpoint + parameters["setting_realised"] * (reported - default_setpoint)
        mean += share * (realized + (homes[f"{season}_{period}"] - reported))
    return mean
