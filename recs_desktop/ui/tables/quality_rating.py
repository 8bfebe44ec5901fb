"""Widgets for the quality rating: a badge beside each table, and a card on the Summary page."""

import math
from html import escape

from PySide6.QtCore import Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QPushButton, QSizePolicy, QTextBrowser

from recs_desktop.tables.quality_rating import RATING_LABELS, QualityRating, RatingLevel, RatingReason
from recs_desktop.ui.theme import PaletteWatcher, get_figure_palette
from recs_desktop.ui.widgets import build_column, build_label, format_tooltip, set_style_property

_LEVEL_MARKS: dict[RatingLevel, str] = {"sound": "✓", "caution": "!", "unsound": "✗"}
LEVEL_LABELS = {level: f"{mark} {RATING_LABELS[level].capitalize()}" for level, mark in _LEVEL_MARKS.items()}


def format_rating(rating: QualityRating) -> str:
    return " ".join((rating.meaning, *(f"{reason.step_label}: {reason.text}" for reason in rating.reasons)))


class RatingBadge(QPushButton):
    """A toggle button that shows the rating. The parent shows the reasons while it is checked."""

    def __init__(self) -> None:
        super().__init__()
        self.setCheckable(True)
        self.setProperty("role", "rating")

    def show_rating(self, rating: QualityRating | None) -> None:
        self.setVisible(rating is not None)
        if rating:
            self.setText(LEVEL_LABELS[rating.level])
            self.setAccessibleName(f"{rating.summary_line} Show the reasons")
            self.setToolTip(format_tooltip(f"{rating.summary_line} Click for the reasons."))
            set_style_property(self, "tone", rating.level)


class RatingCard(QFrame):
    """Shows the rating and each reason with its suggested action. Reasons that do not fit are only named."""

    result_requested = Signal(str)

    def __init__(self, all_reasons_key: str) -> None:
        """`all_reasons_key` is the key of the table that lists all the reasons."""
        super().__init__()
        self.rating: QualityRating | None = None
        self._all_reasons_key = all_reasons_key
        self.setProperty("role", "rating")
        self.level_label = build_label(role="title")
        self.meaning_label = build_label(wrap=True)
        self.reasons_browser = QTextBrowser(openLinks=False)
        self.reasons_browser.setFrameShape(QFrame.Shape.NoFrame)
        self.reasons_browser.setAccessibleName("Reasons for the quality rating")
        self.reasons_browser.setStyleSheet("QTextBrowser { background: transparent }")
        self.reasons_browser.setMinimumHeight(self.fontMetrics().height())
        self.reasons_browser.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.reasons_browser.document().setDocumentMargin(0)
        self.reasons_browser.anchorClicked.connect(lambda url: self.result_requested.emit(url.path()))
        self._layout = layout = build_column(self.level_label, self.meaning_label, self.reasons_browser)
        self.setLayout(layout)
        layout.setStretch(2, 1)
        layout.setContentsMargins(14, 10, 12, 10)
        PaletteWatcher(self, self._update_reasons)

    def show_rating(self, rating: QualityRating | None) -> None:
        self.rating = rating
        self.meaning_label.setText(rating.meaning if rating else "")
        self.setVisible(rating is not None)
        if rating:
            self.level_label.setText(LEVEL_LABELS[rating.level])
            set_style_property(self, "tone", rating.level)
            self._layout.activate()
            self._update_reasons()

    def _update_reasons(self) -> None:
        reasons = self.rating.reasons if self.rating else ()
        for visible_count in range(len(reasons), 0, -1) or [0]:
            omitted_steps = "; ".join(escape(reason.step_label.lower()) for reason in reasons[visible_count:])
            details_link = self._format_link(self._all_reasons_key, "Rating details")
            self.reasons_browser.setHtml(
                "".join(map(self._format_reason, reasons[:visible_count]))
                + (f"<p><b>Also:</b> {omitted_steps}.</p>" if omitted_steps else "")
                + f"<p>{details_link} · {self._format_link('checklist', 'The full checklist')}</p>"
            )
            required_height = self.reasons_browser.document().size().height()
            if self.rating and visible_count == len(reasons):
                # Limit the card to the height that all the reasons need.
                self.setMaximumHeight(self._compute_header_height() + math.ceil(required_height) + 2)
            if required_height <= self.reasons_browser.height():
                break

    def _compute_header_height(self) -> int:
        margins = self.height() - self._layout.contentsRect().height()
        layout = self._layout
        label_height = self.level_label.sizeHint().height() + self.meaning_label.heightForWidth(
            layout.contentsRect().width()
        )
        return margins + label_height + 2 * layout.spacing()

    def _format_reason(self, reason: RatingReason) -> str:
        step = self._format_link(reason.link, reason.step_label) if reason.link else escape(reason.step_label)
        action = f"<br><i>What to do:</i> {escape(reason.remedy)}" if reason.remedy else ""
        return f"<p><b>{step}.</b> {escape(reason.text)}{action}</p>"

    @staticmethod
    def _format_link(key: str, text: str) -> str:
        return f'<a href="{escape(key)}" style="color: {get_figure_palette().series[0]}">{escape(text)}</a>'

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._update_reasons()
