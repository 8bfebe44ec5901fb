"""The start page."""

from collections.abc import Callable

from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QFrame, QLabel, QPushButton, QVBoxLayout, QWidget

from recs_desktop.ui.widgets import build_button, build_column, build_label, build_row


def _build_card(title: str, text: str, action: QPushButton, role: str = "card") -> QFrame:
    card = QFrame()
    card.setProperty("role", role)
    card.setLayout(
        layout := build_column(
            build_label(title, "title"),
            build_label(text, "secondary", wrap=True),
            None,
            build_row(action, None),
        )
    )
    layout.setContentsMargins(18, 16, 18, 16)
    layout.setSpacing(10)
    return card


class StartPage(QWidget):
    def __init__(
        self, icon: QIcon, open_example: Callable[[bool], object], import_data: Callable[[], object]
    ) -> None:
        """`open_example` is called with True for the example with monthly bills, and False for the other."""
        super().__init__()
        self.example_button = build_button("Open the example", lambda: open_example(False))
        self.bills_button = build_button("Open the example with bills", lambda: open_example(True))
        self.import_button = build_button("Choose files…", import_data, "primary")
        icon_label = QLabel()
        icon_label.setPixmap(icon.pixmap(72, 72))
        purpose = "Calibrate end-use estimates to billed totals, and report survey totals with intervals."
        example_text = "A simulated survey of 5,686 homes and 25 end uses, with a year's total for each home."
        bills_text = "A simulated survey of 1,500 homes with monthly bills, weather and a few meters."
        import_text = (
            "Drop the homes, bills, weather and sales together, in any order, or their directory. "
            "RECS Desktop works out the setup, and you review it on one page.\n\n"
            "It reads CSV, Excel, SAS, Stata, SPSS and Parquet, and recognises EIA's public RECS files."
        )
        self.recent_layout = QVBoxLayout()
        """The layout to which the window adds the list of recent projects."""
        cards = build_row(
            _build_card("Drop your files here", import_text, self.import_button, "dropzone"),
            _build_card("Try it", example_text, self.example_button),
            _build_card("Try the seasons", bills_text, self.bills_button),
        )
        for index, stretch in enumerate((5, 3, 3)):
            cards.setStretch(index, stretch)
        content = QWidget(maximumWidth=1000)
        content.setLayout(
            layout := build_column(
                build_row(
                    icon_label,
                    build_column(build_label("RECS Desktop", "display"), build_label(purpose, "secondary")),
                    None,
                ),
                cards,
                self.recent_layout,
                build_label(
                    "Everything stays on this computer: RECS Desktop never uses the network.", "secondary"
                ),
            )
        )
        layout.setSpacing(20)
        self.setLayout(build_column(None, centered_row := build_row(None, content, None), None))
        centered_row.setStretch(1, 100)
