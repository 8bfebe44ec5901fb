"""Serialisation of a project to the members of its file."""

from recs_desktop.billing.column_names import iter_retained_columns
from recs_desktop.core.progress import Progress
from recs_desktop.emulation.homes import RUNS_ROLE
from recs_desktop.inference.fit import Fit
from recs_desktop.preprocessing.loaded_survey import LoadedSurvey
from recs_desktop.project.file import records
from recs_desktop.project.file.billing import pack_bills, pack_weather
from recs_desktop.project.file.column_selection import collect_referenced_names, select_stored_columns
from recs_desktop.project.file.linearization import pack_linearization
from recs_desktop.project.file.members import MemberWriter
from recs_desktop.project.file.records import Member
from recs_desktop.project.file.sales import pack_sales
from recs_desktop.project.project import Project, SavedRun
from recs_desktop.run import Calibration, TableKey
from recs_desktop.schema.clusters import Clusters
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.tables.table import Table

STAGE = "Saving the project"


class Packer:
    """Writes a project's members. A raw table or dataset that several runs share is written once."""

    def __init__(self, project: Project, writer: MemberWriter, progress: Progress) -> None:
        self._project = project
        self._writer = writer
        self._progress = progress
        self._referenced_names = collect_referenced_names(project)
        if project.data and not project.data.datasets:
            # Until the roles are assigned, any column may be needed.
            self._referenced_names |= set(project.data.source.frame.columns)
        self._member_cache: dict[RawTable | FuelDataset, Member] = {}

    def pack_project(self) -> records.StoredProject:
        project = self._project
        run_members = []
        self._progress.report(STAGE)
        stored_survey = self._pack_loaded_survey(project.data) if project.data else None
        for number, saved_run in enumerate(project.runs, 1):
            self._progress.report(STAGE, number / (len(project.runs) + 1))
            run_members.append(self._pack_run(saved_run))
        return records.StoredProject(stored_survey, project.specification, tuple(run_members), project.lock)

    def _pack_loaded_survey(self, loaded_survey: LoadedSurvey) -> records.StoredLoadedSurvey:
        dataset_members = tuple(map(self._pack_dataset, loaded_survey.datasets))
        path = str(loaded_survey.path.absolute()) if loaded_survey.path else ""
        return records.StoredLoadedSurvey(
            self._pack_raw_table(loaded_survey.source), loaded_survey.layout, dataset_members, path
        )

    def _pack_raw_table(self, raw_table: RawTable, role: str = "") -> Member:
        """Write the required columns. `role` is that of an attached file, and empty for the homes."""
        if raw_table not in self._member_cache:
            frame = raw_table.frame
            write_column = self._writer.write_column
            if role in ("weather", "sales"):
                # Which columns matter depends on their values, and none identifies a customer.
                stored_names = iter(frame.columns)
            elif role == RUNS_ROLE:
                referenced_columns = set(map(raw_table.find_column, self._referenced_names))
                stored_names = (name for name in frame.columns if name in referenced_columns)
            elif role:
                stored_names = iter_retained_columns(raw_table, self._referenced_names)
            else:
                stored_names = select_stored_columns(raw_table, self._referenced_names, self._progress)
            columns = {name: write_column(frame[name]) for name in stored_names}
            stored = records.StoredRawTable(
                name=raw_table.name,
                rows=write_column(frame.index.to_numpy()),
                columns=columns,
                column_labels={
                    name: label for name, label in raw_table.column_labels.items() if name in columns
                },
                value_labels={
                    name: dict(codes) for name, codes in raw_table.value_labels.items() if name in columns
                },
                simulated=raw_table.simulated,
                history=raw_table.history,
                attached={
                    role: self._pack_raw_table(attached_table, role)
                    for role, attached_table in raw_table.attached.items()
                },
            )
            self._member_cache[raw_table] = self._writer.write_record(stored, "sources")
        return self._member_cache[raw_table]

    def _pack_dataset(self, dataset: FuelDataset) -> Member:
        if dataset not in self._member_cache:
            write_column = self._writer.write_column
            stored = records.StoredFuelDataset(
                source=self._pack_raw_table(dataset.raw_table),
                fuel=dataset.fuel,
                bills=write_column(dataset.annual_bills),
                estimates=self._writer.write_array(dataset.estimates),
                kinds=write_column(dataset.home_statuses),
                weights=write_column(dataset.design.weights),
                replicates=tuple(map(write_column, dataset.design.replicates)),
                variance_factor=dataset.design.variance_factor,
                replicate_factors=dataset.design.replicate_factors,
                design_description=dataset.design.description,
                clusters=self._pack_clusters(dataset.design.clusters),
                cells=write_column(dataset.cells.index),
                cell_codes=dataset.cells.codes,
                cell_labels=dataset.cells.labels,
                officials=tuple(
                    records.StoredOfficial(
                        official.label,
                        official.end_uses,
                        None if official.values is None else write_column(official.values),
                        official.total,
                        official.se,
                    )
                    for official in dataset.officials
                ),
                id_column=dataset.id_column,
                notes=dataset.notes,
                cautions=dataset.data_warnings,
                linearization=pack_linearization(dataset.linearization, self._writer)
                if dataset.linearization
                else None,
                calibrated_on=self._pack_dataset(dataset.calibrated_on) if dataset.calibrated_on else None,
                dated_bills=None if dataset.bills is None else pack_bills(dataset.bills, self._writer),
                weather=pack_weather(dataset.weather, self._writer) if dataset.weather else None,
                sales=pack_sales(dataset.sales, self._writer) if dataset.sales else None,
            )
            self._member_cache[dataset] = self._writer.write_record(stored, "surveys")
        return self._member_cache[dataset]

    def _pack_clusters(self, clusters: Clusters | None) -> records.StoredClusters | None:
        if clusters is None:
            return None
        cluster_indices, strata, factors = map(self._writer.write_column, clusters.fingerprint_arrays)
        return records.StoredClusters(cluster_indices, strata, factors, clusters.averaged_strata)

    def _pack_run(self, saved_run: SavedRun) -> Member:
        run = saved_run.run
        calibrations = {
            fuel: self._pack_calibration(calibration) for fuel, calibration in run.calibrations.items()
        }
        # Copied, because the window's thread may add a table during the save.
        tables = tuple(self._pack_table(key, table) for key, table in run.tables.copy().items())
        stored = records.StoredRun(
            saved_run.name,
            saved_run.note,
            run.specification,
            run.provenance,
            calibrations,
            tables,
            has_declarations=True,
        )
        return self._writer.write_record(stored, "runs")

    def _pack_calibration(self, calibration: Calibration) -> records.StoredCalibration:
        fits = {name: self._pack_fit(fit) for name, fit in calibration.fits.items()}
        return records.StoredCalibration(self._pack_dataset(calibration.survey), fits)

    def _pack_fit(self, fit: Fit) -> records.StoredFit:
        draws = {name: self._writer.write_array(values) for name, values in fit.draws.items()}
        stats = {name: self._writer.write_array(values) for name, values in fit.sampler_stats.items()}
        dataset = self._pack_dataset(fit.model.dataset) if fit.model.learns_assumptions else None
        return records.StoredFit(fit.settings, draws, fit.seconds, stats, fit.model.revision, dataset)

    def _pack_table(self, key: TableKey, table: Table) -> records.StoredTable:
        parts = self._writer.write_frame(table.data)
        return records.StoredTable(
            *key,
            table.title,
            parts,
            table.columns,
            table.all_notes,
            table.figure,
            table.warnings,
            table.rating,
            table.depends_on,
            bool(table.suppression_note),
            table.quotations,
            table.row_subjects,
        )
