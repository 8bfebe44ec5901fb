"""Agreement between the solid fuels that a home reports and those that it has bills for."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.engineering.assumptions import load_characteristic_definitions
from recs_desktop.engineering.fuels import SOLID_FUELS
from recs_desktop.engineering.questionnaire.fuel_use import FuelUse
from recs_desktop.engineering.questionnaire.imputation import Response


def match_billed_solid_fuels(responses: Sequence[Response], billed_use: FuelUse) -> None:
    """Recode, in place, a solid fuel that has no bills to the one that the home is billed for.

    A home that answers "wood" and buys pellets would otherwise be heated with both.
    """
    for reported, billed in permutations(SOLID_FUELS, 2):
        if reported in billed_use or billed not in billed_use:
            continue
        for response in responses:
            if {reported, billed} <= set(response.domain.categories):
                is_recoded = response.matches([reported]) & (billed_use[billed] == 1)
                response.values[is_recoded] = response.domain.categories.index(billed)
            elif response.subject == f"secondary_{reported}":
                response.values[billed_use[billed] == 1] = 0


def infer_secondary_heating(inputs: dict[str, FloatArray], billed_use: FuelUse) -> dict[str, FloatArray]:
    """Return regular secondary heating for the homes that buy a solid fuel and report another main fuel.

    `inputs` has the imputed characteristics by name, none of which the result replaces.
    """
    if "heating_fuel" not in inputs:
        return {}
    definitions = load_characteristic_definitions().categorical
    main_fuel = inputs["heating_fuel"]
    inferred = {}
    for fuel_type in SOLID_FUELS:
        if fuel_type in billed_use and f"secondary_{fuel_type}" not in inputs:
            is_main_fuel = main_fuel == definitions["heating_fuel"].categories.index(fuel_type)
            is_secondary = (billed_use[fuel_type] == 1) & ~is_main_fuel & ~np.isnan(main_fuel)
            inferred[f"secondary_{fuel_type}"] = is_secondary.astype(float)
    if inferred and "secondary_use" not in inputs:
        regular_use = definitions["secondary_use"].categories.index("regular")
        inferred["secondary_use"] = np.where(np.any(list(inferred.values()), axis=0), regular_use, np.nan)
    return inferred
