"""Deserialisation and validation of a project file. Nothing is recomputed, so the values are those saved."""

from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

from recs_desktop.inference.fit import Fit
from recs_desktop.models.model import Model
from recs_desktop.models.registry import MODELS, get_model_class
from recs_desktop.preprocessing.loaded_survey import LoadedSurvey
from recs_desktop.project.file import records
from recs_desktop.project.file.billing import read_index_column, unpack_bill_weather, unpack_bills
from recs_desktop.project.file.legacy_disclosure import infer_declarations
from recs_desktop.project.file.linearization import unpack_linearization
from recs_desktop.project.file.members import MemberReader, require_valid
from recs_desktop.project.file.migrations import SUPPRESSION_NOTE_IN_FORMAT_2, declare_interval_bound
from recs_desktop.project.file.records import Member
from recs_desktop.project.file.sales import unpack_sales
from recs_desktop.project.project import Project, SavedRun
from recs_desktop.run import Calibration, Run
from recs_desktop.schema.clusters import Clusters
from recs_desktop.schema.design import SurveyDesign
from recs_desktop.schema.fuel_dataset import FuelDataset, HomeStatus, Levels, OfficialEstimate
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.tables.table import Table


class Unpacker:
    """Rebuilds a project from its members. A raw table or dataset that several runs share is loaded once."""

    def __init__(self, reader: MemberReader) -> None:
        self._reader = reader
        self._raw_tables: dict[Member, RawTable] = {}
        self._datasets: dict[Member, FuelDataset] = {}

    def unpack_project(self, stored: records.StoredProject) -> Project:
        loaded_survey = self._unpack_loaded_survey(stored.data) if stored.data else None
        runs: dict[str, SavedRun] = {}
        for saved_run in map(self._unpack_run, stored.runs):
            require_valid(saved_run.id not in runs, "it holds a run twice")
            runs[saved_run.id] = saved_run
        dates = [saved_run.run.provenance.created for saved_run in runs.values()]
        dates += [stored.lock.date] if stored.lock else []
        require_valid(all(datetime.fromisoformat(date).tzinfo for date in dates), "a date has no time zone")
        return Project(loaded_survey, stored.specification, tuple(runs.values()), stored.lock)

    def _unpack_loaded_survey(self, stored: records.StoredLoadedSurvey) -> LoadedSurvey:
        datasets = tuple(map(self._unpack_dataset, stored.surveys))
        return LoadedSurvey(
            self._unpack_raw_table(stored.source),
            stored.layout,
            datasets,
            Path(stored.path) if stored.path else None,
        )

    def _unpack_raw_table(self, member: Member, is_attached: bool = False) -> RawTable:
        if member not in self._raw_tables:
            stored = self._reader.read_record(member, records.StoredRawTable)
            require_valid(
                not (is_attached and stored.attached), "a file of bills or weather has files of its own"
            )
            row_numbers = self._reader.read_column(stored.rows)
            columns = {
                name: self._reader.read_column(column_member, len(row_numbers))
                for name, column_member in stored.columns.items()
            }
            frame = pd.DataFrame(columns, copy=False).set_axis(pd.Index(row_numbers))
            attached = {
                role: self._unpack_raw_table(table_member, is_attached=True)
                for role, table_member in stored.attached.items()
            }
            self._raw_tables[member] = RawTable(
                stored.name,
                frame,
                stored.column_labels,
                stored.value_labels,
                stored.simulated,
                stored.history,
                attached,
            )
        return self._raw_tables[member]

    def _unpack_dataset(self, member: Member) -> FuelDataset:
        if member not in self._datasets:
            self._datasets[member] = self._build_dataset(
                self._reader.read_record(member, records.StoredFuelDataset)
            )
        return self._datasets[member]

    def _build_dataset(self, stored: records.StoredFuelDataset) -> FuelDataset:
        raw_table = self._unpack_raw_table(stored.source)
        home_count = len(raw_table.frame)
        end_use_count = len(stored.fuel.end_uses)

        def read_numbers(member: Member) -> np.ndarray:
            values = self._reader.read_column(member, home_count)
            require_valid(values.dtype.kind in "fiu", f"{member} does not hold numbers")
            return values

        def read_indices(member: Member, level_count: int) -> np.ndarray:
            return read_index_column(self._reader, member, home_count, level_count)

        official_indices = [index for official in stored.officials for index in official.end_uses]
        require_valid(
            set(official_indices) <= set(range(end_use_count)),
            "an official figure covers an end use that is not there",
        )
        require_valid(
            len(stored.cell_codes) == len(stored.cell_labels), "the cells do not match their labels"
        )
        replicates = tuple(map(read_numbers, stored.replicates))
        require_valid(
            len(stored.replicate_factors) in (0, len(replicates)), "its replicates lack variance factors"
        )
        bills = unpack_bills(stored.dated_bills, self._reader, home_count) if stored.dated_bills else None
        return FuelDataset(
            raw_table=raw_table,
            fuel=stored.fuel,
            annual_bills=read_numbers(stored.bills),
            estimates=self._reader.read_array(stored.estimates, (home_count, end_use_count)),
            home_statuses=read_indices(stored.kinds, len(HomeStatus)),
            design=SurveyDesign(
                read_numbers(stored.weights),
                replicates,
                stored.variance_factor,
                stored.design_description,
                self._unpack_clusters(stored.clusters, home_count) if stored.clusters else None,
                stored.replicate_factors,
            ),
            cells=Levels(
                read_indices(stored.cells, len(stored.cell_codes)), stored.cell_codes, stored.cell_labels
            ),
            officials=tuple(
                OfficialEstimate(
                    official.label,
                    official.end_uses,
                    read_numbers(official.values) if official.values else None,
                    official.total,
                    official.se,
                )
                for official in stored.officials
            ),
            id_column=stored.id_column,
            notes=stored.notes,
            data_warnings=stored.cautions,
            linearization=unpack_linearization(stored.linearization, self._reader, home_count, end_use_count)
            if stored.linearization
            else None,
            calibrated_on=self._unpack_dataset(stored.calibrated_on) if stored.calibrated_on else None,
            bills=bills,
            weather=unpack_bill_weather(stored.weather, self._reader, bills) if stored.weather else None,
            sales=unpack_sales(stored.sales, self._reader, home_count) if stored.sales else None,
        )

    def _unpack_clusters(self, stored: records.StoredClusters, home_count: int) -> Clusters:
        read_column = self._reader.read_column
        clusters = Clusters(
            read_column(stored.of_home, home_count),
            read_column(stored.strata),
            read_column(stored.factors),
            stored.averaged_strata,
        )
        require_valid(clusters.is_valid, "its clusters do not match its strata")
        return clusters

    def _unpack_run(self, member: Member) -> SavedRun:
        stored = self._reader.read_record(member, records.StoredRun)
        fuels = stored.provenance.fuels
        specification = stored.specification
        fuel_names = {fuel.name for fuel in specification.layout.fuels}
        require_valid(
            fuels
            and fuels.keys() == specification.priors.keys() == fuel_names
            and stored.calibrations.keys() in (set(), fuels.keys())
            and all(record.headline in record.models for record in fuels.values())
            and all(
                calibration.fits.keys() == fuels[fuel].models.keys()
                for fuel, calibration in stored.calibrations.items()
            ),
            f"the fuels or models of “{stored.name}” do not match",
        )
        calibrations = {}
        for fuel, calibration in stored.calibrations.items():
            dataset = self._unpack_dataset(calibration.survey)
            fits = {}
            for name, fit in calibration.fits.items():
                require_valid(name in MODELS, f"it has a Model {name}, which this version does not know")
                require_valid(
                    1 <= fit.revision <= MODELS[name].latest_revision,
                    f"it has a revision of Model {name} that this version does not know",
                )
                model_class = get_model_class(name, fit.revision)
                fit_dataset = self._unpack_dataset(fit.survey) if fit.survey else dataset
                require_valid(
                    model_class.learns_assumptions == bool(fit_dataset.linearization)
                    and fit_dataset.estimates.shape == dataset.estimates.shape,
                    f"the emulator of Model {name} does not match its data",
                )
                model = model_class(fit_dataset, specification.priors[fuel], None, fit.revision)
                fits[name] = self._unpack_fit(fit, model)
            calibrations[fuel] = Calibration(dataset, fits)
        tables = {
            (table.fuel, table.result, table.picks): self._unpack_table(table, stored.has_declarations)
            for table in stored.tables
        }
        run = Run(specification, stored.provenance, calibrations, tables)
        return SavedRun(run if stored.has_declarations else infer_declarations(run), stored.name, stored.note)

    def _unpack_fit(self, stored: records.StoredFit, model: Model) -> Fit:
        shape = (stored.settings.chains, stored.settings.draws)
        sizes = {group.name: len(group.parameter_names) for group in model.parameter_groups}
        require_valid(
            sizes.keys() == stored.draws.keys(), f"the draws of {model.title} are not of its parameters"
        )
        draws = {
            name: self._reader.read_array(stored.draws[name], (*shape, size)) for name, size in sizes.items()
        }
        stats = {
            name: self._reader.read_array(member, shape) for name, member in stored.sampler_stats.items()
        }
        return Fit(model, stored.settings, draws, stored.seconds, stats)

    def _unpack_table(self, stored: records.StoredTable, has_declarations: bool) -> Table:
        data = self._reader.read_frame(stored.parts)
        require_valid(
            all(column.key in data for column in stored.columns), f"“{stored.title}” lacks a column"
        )
        require_valid(len(stored.row_subjects) in (0, len(data)), f"“{stored.title}” lacks some rows")
        # Earlier copies for sharing record suppression only in their last note.
        is_suppressed = stored.is_suppressed or stored.notes[-1:] == (SUPPRESSION_NOTE_IN_FORMAT_2,)
        note_count = len(stored.notes) - is_suppressed
        return Table(
            stored.title,
            data,
            stored.columns if has_declarations else tuple(map(declare_interval_bound, stored.columns)),
            stored.notes[:note_count],
            stored.figure,
            stored.warnings,
            stored.trust,
            stored.depends_on,
            "".join(stored.notes[note_count:]),
            stored.quotations,
            stored.row_subjects,
        )
