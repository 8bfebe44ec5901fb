"""The JSON records of a project file. Field names are the file format: see docs/project-format.md."""

import msgspec

from recs_desktop.core.record import Record
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.project.project import Lock
from recs_desktop.run import Provenance
from recs_desktop.schema.data_schema import DataSchema, Fuel
from recs_desktop.schema.issues import ValidationIssue
from recs_desktop.schema.raw_table import TableHistory
from recs_desktop.specification import Specification
from recs_desktop.tables.quality_rating import QualityRating
from recs_desktop.tables.quotation import Quotation
from recs_desktop.tables.table import Column, FigureSpec

FORMAT = "recs-desktop-project"
VERSION = 2
HEADER_MEMBER = "format.json"
PROJECT_MEMBER = "project.json"

Member = str
"""The name of another file in the archive."""


class FormatHeader(msgspec.Struct, frozen=True):
    """The format and the release that wrote the file. Unknown fields are allowed, for older releases."""

    format: str
    version: int
    written_by: str


class StoredRawTable(Record, frozen=True):
    name: str
    rows: Member
    columns: dict[str, Member]
    column_labels: dict[str, str]
    value_labels: dict[str, dict[str, str]]
    simulated: bool
    history: TableHistory
    attached: dict[str, Member] = {}


class StoredOfficial(Record, frozen=True):
    label: str
    end_uses: tuple[int, ...]
    values: Member | None
    total: float
    se: float


class StoredClusters(Record, frozen=True):
    of_home: Member
    strata: Member
    factors: Member
    averaged_strata: tuple[int, ...] = ()


class StoredFuelDataset(Record, frozen=True):
    source: Member
    fuel: Fuel
    bills: Member
    estimates: Member
    kinds: Member
    weights: Member
    replicates: tuple[Member, ...]
    variance_factor: float
    design_description: str
    cells: Member
    cell_codes: tuple[str, ...]
    cell_labels: tuple[str, ...]
    officials: tuple[StoredOfficial, ...]
    id_column: str
    notes: tuple[str, ...]
    cautions: tuple[ValidationIssue, ...]
    clusters: StoredClusters | None = None
    dated_bills: Member | None = None
    weather: Member | None = None
    calibrated_on: Member | None = None
    replicate_factors: tuple[float, ...] = ()
    sales: Member | None = None
    linearization: Member | None = None


class StoredLoadedSurvey(Record, frozen=True):
    source: Member
    layout: DataSchema
    surveys: tuple[Member, ...]
    path: str


class StoredFit(Record, frozen=True):
    settings: SamplingSettings
    draws: dict[str, Member]
    seconds: float
    sampler_stats: dict[str, Member]
    revision: int
    """The revision of the model that produced the draws."""
    survey: Member | None = None
    """The dataset of a model that has other estimates than its calibration, as Model VI does."""


class StoredCalibration(Record, frozen=True):
    survey: Member
    fits: dict[str, StoredFit]


class StoredTable(Record, frozen=True):
    fuel: str
    result: str
    picks: tuple[tuple[str, str], ...]
    title: str
    parts: tuple[Member, ...]
    """Each member holds all rows of some of the columns."""
    columns: tuple[Column, ...]
    notes: tuple[str, ...]
    figure: FigureSpec | None
    warnings: tuple[str, ...]
    trust: QualityRating | None
    depends_on: tuple[str, ...]
    is_suppressed: bool = False
    """If true, the last of `notes` is the table's suppression note."""
    quotations: tuple[Quotation, ...] = ()
    row_subjects: tuple[tuple[str, ...], ...] = ()


class StoredRun(Record, frozen=True):
    name: str
    note: str
    specification: Specification
    provenance: Provenance
    calibrations: dict[str, StoredCalibration]
    tables: tuple[StoredTable, ...]
    has_declarations: bool = False
    """Whether its quotations and row subjects are declared. If not, they are inferred when it is read."""


class StoredProject(Record, frozen=True):
    data: StoredLoadedSurvey | None
    specification: Specification
    runs: tuple[Member, ...]
    lock: Lock | None
