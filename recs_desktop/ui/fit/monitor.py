"""The progress, trace plot and convergence status of a fit."""

import time
from html import escape

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QFormLayout, QFrame, QPlainTextEdit, QProgressBar

from recs_desktop.run import FitRecord
from recs_desktop.ui.theme import PaletteWatcher, get_figure_palette
from recs_desktop.ui.widgets import build_button, build_column, build_label, build_row
from recs_desktop.ui.workspace import FIT_CHANNEL, Workspace

MAX_TRACE_POINTS = 300


def _describe_fit(fit: FitRecord) -> str:
    return f"{'✓' if fit.converged else '✗'} {fit.verdict} Sampling took {fit.sampling_seconds:.2f} s."


class FitMonitor(QFrame):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.setProperty("role", "card")
        self.stage_label = build_label(role="heading")
        self.time_left_label = build_label(role="secondary")
        self.fit_button = build_button("Fit", workspace.start_fit, "primary")
        self.cancel_button = build_button("Cancel", lambda: workspace.tasks.cancel(FIT_CHANNEL))
        self.chain_bars: list[QProgressBar] = []
        self._form = QFormLayout()
        self._form.setVerticalSpacing(2)
        self.trace_plot = pg.PlotWidget(enableMenu=False)
        self.trace_plot.setAccessibleName("Live trace of the first correction factor")
        self.trace_plot.setMouseEnabled(False, False)
        self.trace_plot.hideButtons()
        for side in ("left", "bottom"):
            self.trace_plot.getAxis(side).enableAutoSIPrefix(False)
        self.trace_plot.setMinimumHeight(140)
        self.convergence_text = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.convergence_text.setFrameShape(QFrame.Shape.NoFrame)
        self.convergence_text.setAccessibleName("Convergence")
        self.convergence_text.setStyleSheet("background: transparent")
        top = build_row(self.stage_label, self.time_left_label, None, self.cancel_button, self.fit_button)
        layout = build_column(
            top, self._form, self.trace_plot, build_label("Convergence", "heading"), self.convergence_text
        )
        layout.setContentsMargins(16, 14, 16, 12)
        layout.setStretchFactor(self.trace_plot, 3)
        layout.setStretchFactor(self.convergence_text, 2)
        self.setLayout(layout)
        self._stage = ""
        self._stage_start_time = 0.0
        self._stage_start_fraction = 0.0
        for signal in (
            workspace.tasks.changed,
            workspace.displayed_run_changed,
            workspace.specification_changed,
        ):
            signal.connect(self._refresh)
        workspace.tasks.polled.connect(self._update_progress)
        PaletteWatcher(self, self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        workspace = self.workspace
        is_fitting = FIT_CHANNEL in workspace.tasks.active
        context = workspace.table_context
        self.fit_button.setEnabled(workspace.can_fit)
        self.cancel_button.setEnabled(is_fitting)
        self._set_chain_count(
            workspace.specification.sampling.chains if not is_fitting else len(self.chain_bars)
        )
        lines = ["A fit passes when every R-hat is below 1.01, every ESS above 400, and no draw diverges."]
        if context and workspace.run and (fuel := workspace.run.provenance.fuels.get(context.fuel)):
            lines = [_describe_fit(fit) for fit in fuel.models.values() if not fit.converged]
            lines += [
                f"✗ {name}: {fit.verdict}"
                for name, fuel_record in workspace.run.provenance.fuels.items()
                for fit in fuel_record.models.values()
                if name != context.fuel and not fit.converged
            ]
            lines += [_describe_fit(fit) for fit in fuel.models.values() if fit.converged]
        if self.convergence_text.toPlainText() != (text := "\n\n".join(lines)):
            self.convergence_text.setPlainText(text)
        if not is_fitting:
            fit = context.fit if context and context.run.calibrations else None
            idle_text = f"The chains of Model {fit.model.name}" if fit else "Ready to fit"
            self.stage_label.setText(idle_text if workspace.dataset else "Open some data first")
            self.time_left_label.clear()
            if fit:
                self._draw_traces(list(fit.draws["beta"][..., 0]), fit.model.dataset.fuel.labels[0])
            else:
                self._draw_traces([])
            for bar in self.chain_bars:
                bar.setValue(100 if fit else 0)

    def _set_chain_count(self, chain_count: int) -> None:
        while len(self.chain_bars) > chain_count:
            self._form.removeRow(self.chain_bars.pop())
        while len(self.chain_bars) < chain_count:
            self.chain_bars.append(QProgressBar(textVisible=False, maximum=100))
            self.chain_bars[-1].setAccessibleName(f"Chain {len(self.chain_bars)}")
            self._form.addRow(f"Chain {len(self.chain_bars)}", cell := build_column(self.chain_bars[-1]))
            cell.setContentsMargins(0, self.fontMetrics().height() // 2 - 2, 0, 0)

    def _update_progress(self) -> None:
        if not (self.isVisible() and (task := self.workspace.tasks.active.get(FIT_CHANNEL))):
            return
        update = task.latest_update
        now = time.monotonic()
        if update.stage != self._stage or update.fraction < self._stage_start_fraction:
            self._stage = update.stage
            self._stage_start_time = now
            self._stage_start_fraction = update.fraction
        elapsed_seconds = now - self._stage_start_time
        completed_fraction = update.fraction - self._stage_start_fraction
        self.stage_label.setText(update.stage or "Starting")
        can_estimate = completed_fraction > 0.02 and elapsed_seconds > 0.5
        self.time_left_label.setText(
            f"about {elapsed_seconds * (1 - update.fraction) / completed_fraction:,.0f} s left"
            if can_estimate
            else ""
        )
        if update.chains:
            self._set_chain_count(len(update.chains))
            for bar, chain in zip(self.chain_bars, update.chains, strict=True):
                bar.setValue(int(100 * chain.fraction))
            self._draw_traces([np.asarray(chain.trace) for chain in update.chains])

    def _draw_traces(self, traces: list[np.ndarray], end_use_label: str = "the first end use") -> None:
        if not self.isVisible():
            return
        palette = get_figure_palette()
        self.trace_plot.setBackground(palette.band)
        curves = self.trace_plot.listDataItems()
        for unused_curve in curves[len(traces) :]:
            self.trace_plot.removeItem(unused_curve)
        for chain, trace in enumerate(traces):
            curve = curves[chain] if chain < len(curves) else self.trace_plot.plot()
            draw_indices = np.arange(0, len(trace), len(trace) // MAX_TRACE_POINTS + 1)
            curve.setData(draw_indices, trace[draw_indices], pen=palette.series[chain % len(palette.series)])
        for side, title in (("left", f"β of {escape(end_use_label)}"), ("bottom", "Draw")):
            self.trace_plot.showAxis(side, bool(traces))
            axis = self.trace_plot.getAxis(side)
            axis.setPen(palette.muted)
            axis.setTextPen(palette.secondary_text)
            axis.setLabel(title)

    def showEvent(self, event: object) -> None:
        self._refresh()
