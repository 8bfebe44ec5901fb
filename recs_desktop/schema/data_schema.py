"""The data schema: how files are read, and which column holds each variable.

These records are the `[layout]` table of a specification, and their field names are part of the file formats.
"""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from recs_desktop.core.record import Record
from recs_desktop.schema.responses import ResponseMapping, UecSettings

SchemeName = Literal[
    "",
    "fay",
    "brr",
    "jackknife",
    "stratified-jackknife",
    "paired-jackknife",
    "bootstrap",
    "successive-difference",
    "other",
]
SingletonPolicy = Literal["stop", "certainty", "centre", "average"]
UnitSystem = Literal["", "us", "metric"]
"""An empty value means that none has been chosen, and displays US units."""
Noun = Annotated[str, Meta(min_length=1, max_length=40)]
DEFAULT_SURVEY_UNIT = ("home", "homes")
_HOUSEHOLD_NOUNS = (
    "home",
    "household",
    "dwelling",
    "house",
    "residence",
    "apartment",
    "flat",
    "housing unit",
)


def format_end_use_key(index: int) -> str:
    """Return the default key of the end use at `index`: x1 for 0. `EndUse.key` overrides it."""
    return f"x{index + 1}"


def parse_end_use_key(key: str) -> int:
    """Return the index for which `key` is the default key: 0 for x1."""
    return int(key[1:]) - 1


class EndUse(Record, frozen=True):
    column: str
    label: str
    typical: UecSettings | UnsetType = UNSET
    """Set if `column` is not in the file, but computed as ownership times unit energy consumption."""
    key: str = ""
    """Set if it differs from the positional default, as for the column x4 of a file that has no x3."""
    metered: str = ""
    """The column of the year's meter readings, in the fuel's unit and blank where a home has none."""
    saturation_assumed: bool = False
    """The survey does not ask which homes have this built-in end use. Set when the dataset is built."""
    size_assumed: bool = False
    """The survey lacks what determines this built-in end use's size. Set when the dataset is built."""


class EndUseGroup(Record, frozen=True):
    label: str
    end_uses: tuple[str, ...]
    """Keys, such as x1."""


class OfficialEstimateSpec(EndUseGroup, frozen=True):
    """An official estimate: each home's sum of `columns` or, without them, a published `total` and `se`."""

    columns: tuple[str, ...] = ()
    total: float = 0.0
    se: float = 0.0


class SolarColumns(Record, frozen=True):
    """If either column is set, the bills are net of on-site generation, and may be negative."""

    generation: str = ""
    """The column of each home's generation in the year, in the fuel's unit."""
    size: str = ""
    """The column of the system's size in kW, for homes whose generation is blank or not given."""
    kwh_per_kw: float = 1400.0
    """The annual generation per kW of system size."""


class Fuel(Record, frozen=True):
    name: str = "Electricity"
    unit: str = "kWh"
    bill: str = ""
    end_uses: tuple[EndUse, ...] = ()
    unknown: str = ""
    """The key of the residual end use; the last one if empty. The schema proposal turns "add" into a new one.
    """
    officials: tuple[OfficialEstimateSpec, ...] = ()
    groups: tuple[EndUseGroup, ...] = ()
    btu_per_unit: float = 0.0
    """0 if unknown. In a `FuelDataset` it is filled in for the recognized units."""
    unit_assumed: bool = False
    """Neither the file nor the user has specified the unit."""
    imputed: str = ""
    """The column that flags imputed bills."""
    imputed_codes: tuple[str, ...] = ()
    """The flag's values that mean imputed. With none, every value but blank, 0 and no does."""
    cost: str = ""
    """The column of what each home paid for the fuel in the year."""
    solar: SolarColumns = SolarColumns()

    @property
    def keys(self) -> list[str]:
        return [end_use.key or format_end_use_key(index) for index, end_use in enumerate(self.end_uses)]

    @property
    def labels(self) -> list[str]:
        return [end_use.label for end_use in self.end_uses]

    @property
    def unknown_index(self) -> int:
        """The index of the residual end use."""
        return self.keys.index(self.unknown) if self.unknown else len(self.end_uses) - 1


class ReadOptions(Record, frozen=True):
    """Options for parsing a file. An empty option is detected from the file."""

    sheet: str = ""
    """A worksheet, or a file within a zip archive."""
    decimal: Literal["", ".", ","] = ""
    encoding: str = ""


class Join(Record, frozen=True):
    """Another file, whose columns are added to the homes with the same ID."""

    path: str
    """Absolute, or relative to the main file's directory."""
    id: str = ""
    """Its ID column, where that is not named as in the main file."""
    reading: ReadOptions = ReadOptions()


DateOrder = Literal["", "day-first", "month-first"]
PeriodConvention = Literal["", "up-to-end", "through-end", "after-start"]
OverlapPolicy = Literal["", "add", "count-once"]
BillCheck = Literal["codes", "dates", "exports", "credits", "meter-gaps"]


class BillsFile(Record, frozen=True):
    """A file of dated bills. An empty setting is inferred from the file, as docs/bills.md describes."""

    path: str = ""
    """Absolute, or relative to the main file's directory."""
    reading: ReadOptions = ReadOptions()
    id: str = ""
    start: str = ""
    end: str = ""
    """With no `start` and no `days`, each bill starts at the home's previous meter read."""
    days: str = ""
    amount: str = ""
    register: str = ""
    """The column of cumulative meter readings, used in place of `amount`."""
    fuel: str = ""
    unit: str = ""
    cost: str = ""
    status: str = ""
    """The column that marks estimated reads and vacancies."""
    amounts: dict[str, str] = {}
    """For a row that holds several fuels: the column of each, by the fuel's name."""
    fuel_names: dict[str, str] = {}
    """The fuel name for each value of the `fuel` column; "" excludes those bills."""
    btu_per_unit: dict[str, float] = {}
    """Heat contents that override the defaults, by unit, such as ccf."""
    delivered: dict[str, bool] = {}
    """By a fuel's name: whether its rows are deliveries to a tank. Those of propane and oil usually are."""
    date_order: DateOrder = ""
    period: PeriodConvention = ""
    """Which of a bill's two dates are among its days: the first, both, or the last."""
    year: int = 0
    change: str = ""
    """The homes' column with each one's date of change, such as a retrofit."""
    time: str = ""
    """The column with an interval read's time of day, where the date column lacks it."""
    delivery: str = ""
    """The column with the date of a delivery, for rows with no `start` and no `end`."""
    meter: str = ""
    """The column that distinguishes a home's meters. A meter with no row for a period has a missing bill."""
    tariff: str = ""
    """The column that distinguishes a bill's tariff rows. A tariff with no row for a period has no use."""
    direction: str = ""
    """The column that distinguishes imported from exported energy."""
    exported: str = ""
    """The column of exported energy, where a row holds both directions."""
    missing: tuple[str, ...] = ()
    """Missing-value codes of this file, in addition to `DataSchema.missing`."""
    overlaps: OverlapPolicy = ""
    """How to combine a home's rows that cover the same days, where no column distinguishes them."""
    confirmed: tuple[BillCheck, ...] = ()
    """The checks whose findings the user has accepted."""
    more_paths: tuple[str, ...] = ()
    """Further files or directories, whose rows are added to those of `path`."""
    time_zone: str = ""
    """The homes' IANA time zone, to which times in UTC or with an offset are converted."""
    time_label: Literal["", "start", "end"] = ""
    """The end of its interval that the time of a read denotes."""


class WeatherFile(Record, frozen=True):
    """A file of daily or monthly temperatures. With none, homes take NOAA's monthly means for their state."""

    path: str = ""
    reading: ReadOptions = ReadOptions()
    station: str = ""
    date: str = ""
    temperature: str = ""
    unit: Literal["", "F", "C", "K", "tenths"] = ""
    date_order: DateOrder = ""
    home_station: str = ""
    """The homes' column that names their station."""
    home_state: str = ""


class SalesFile(Record, frozen=True):
    """A table of monthly sales. An empty column is inferred from the file, as docs/sales.md describes."""

    source: Literal["", "eia", "none"] = ""
    """Without a file: "eia" for the shipped sales by state, which the schema of a RECS file proposes."""
    path: str = ""
    reading: ReadOptions = ReadOptions()
    area: str = ""
    """The column of states, stations or other areas. Without one, the sales cover all the homes."""
    year: str = ""
    month: str = ""
    """The column of months, or of dates if there is no column of years."""
    amount: str = ""
    fuel: str = ""
    unit: str = ""
    customers: str = ""
    home_area: str = ""
    """The homes' column that has the values of `area`."""


class SimulatorFile(Record, frozen=True):
    """A table of runs of the user's simulator. Each output gives the homes a column `emulated_<output>`."""

    path: str = ""
    reading: ReadOptions = ReadOptions()
    inputs: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    """The inputs whose numbers are codes. An input of text is always categorical."""
    columns: dict[str, str] = {}
    """By input, the homes' column, where that has another name."""
    calibrated: tuple[str, ...] = ()
    """The numeric inputs that the survey did not ask. Model VI learns one value of each for all homes."""
    outputs: tuple[str, ...] = ()
    unit: str = ""
    """The unit of the outputs. If it is empty, each is in the unit of its fuel."""


FilterOperator = Literal["is", "is not", "<", "<=", ">", ">=", "is blank", "is not blank"]


class Filter(Record, frozen=True):
    """A condition that a home must satisfy to be retained."""

    column: str
    test: FilterOperator = "is"
    values: tuple[str, ...] = ()


CorrectionAction = Literal["rescale", "missing", "leave out", "confirm"]


class Correction(Record, frozen=True):
    """The resolution of a suspected data error in `columns`.

    It applies to `rows`, to one `level` of the column `by`, or else to every home. It identifies homes by row
    number and holds none of their values, so it can be exported unchanged.
    """

    columns: tuple[str, ...]
    action: CorrectionAction
    factor: float = 1.0
    """The multiplier of the action "rescale"."""
    rows: tuple[int, ...] = ()
    """Row numbers in the main file."""
    by: str = ""
    level: str = ""


class Regrouping(Record, frozen=True):
    """A derived column that recodes or merges the values of `column`, or cuts them into bands."""

    column: str
    recode: dict[str, str | float] = {}
    """From a code or label to its new value. Values that are not listed stay as they are."""
    bands: tuple[float, ...] = ()
    """Increasing cut points. A band includes its lower cut point and excludes its upper one."""
    labels: tuple[str, ...] = ()
    """For the bands: one more than there are cut points, or none."""


class DataSchema(Record, frozen=True):
    """The mapping from the columns of the input files to the variables of a study."""

    id: str = ""
    weight: str = ""
    replicates: tuple[str, ...] = ()
    scheme: SchemeName = ""
    """When empty, it is inferred from the replicate weights."""
    fay: float = 0.5
    replicate_factor: float = 1.0
    """For the scheme "other": the multiplier of the sum of the replicates' squared deviations."""
    replicates_are: Literal["", "weights", "multipliers"] = ""
    """When empty, it is inferred from their values."""
    strata: str = ""
    clusters: str = ""
    population: str = ""
    """The column with each stratum's number of clusters in the population, or its sampling fraction."""
    lone_cluster: SingletonPolicy = "stop"
    """How a singleton stratum (one with a single cluster) contributes to the variance."""
    cells: tuple[str, ...] = ()
    fuels: tuple[Fuel, ...] = ()
    recognised: str = ""
    """The key of the public survey that the file was recognised as."""
    assumptions: dict[str, float] = {}
    """Changes to the built-in engineering assumptions."""
    questions: dict[str, ResponseMapping] = {}
    """The source of each home characteristic among the survey's responses, by characteristic."""
    reading: ReadOptions = ReadOptions()
    joins: tuple[Join, ...] = ()
    missing: tuple[str, ...] = ()
    """Codes that stand for a missing value, such as -9 or refused."""
    missing_columns: tuple[str, ...] = ()
    """Where those codes apply. With none named, in every column but the ID and the weights."""
    blank_is_zero: bool = False
    """A blank estimate or official value means that the home lacks the end use."""
    filters: tuple[Filter, ...] = ()
    corrections: tuple[Correction, ...] = ()
    codes: dict[str, dict[str, float | Literal["leave out"]]] = {}
    """By column, the amount that a code stands for."""
    derived: dict[str, str | Regrouping] = {}
    """New columns, each a formula or a regrouping, computed in order before any variable is read."""
    stated: tuple[str, ...] = ()
    """Fields that a specification explicitly sets to their defaults, so that they are not inferred."""
    bills: BillsFile = BillsFile()
    weather: WeatherFile = WeatherFile()
    simulator: SimulatorFile = SimulatorFile()
    sales: SalesFile = SalesFile()
    unit_system: UnitSystem = ""
    """The units in which quantities are displayed and entered. The fields here always hold model units."""
    survey_unit: tuple[Noun, Noun] = DEFAULT_SURVEY_UNIT
    """The singular and plural names of what each row of the survey is."""


PRESENTATION_FIELDS = ("unit_system", "survey_unit")
"""The fields of `DataSchema` that affect no fit."""


def is_household_survey(schema: DataSchema) -> bool:
    """Return whether the survey's units are homes, which the built-in engineering model requires."""
    return schema.survey_unit[0].casefold().endswith(_HOUSEHOLD_NOUNS)
