"""The help window, which displays the manual bundled with the application."""

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QImage, QTextDocument
from PySide6.QtWidgets import QDialog, QTabBar, QTextBrowser, QWidget

from recs_desktop.core.files import get_resource_path
from recs_desktop.ui.screens import resize_within_screen
from recs_desktop.ui.widgets import NavigationList, build_column, build_row

PAGES_BY_PART = {
    "Using it": (
        "tutorial",
        "own-survey",
        "setup",
        "recs-2015-study",
        "projects",
        "reusing-a-calibration",
        "glossary",
    ),
    "Data": (
        "data",
        "data-checks",
        "units",
        "public-files",
        "estimates-from-answers",
        "own-simulator",
        "survey-design",
        "derived-columns",
    ),
    "Evidence": ("bills", "smart-meters", "sales", "weather", "meters"),
    "Results": (
        "trust",
        "precision",
        "results-by-day",
        "energy-balance",
        "costs-and-emissions",
        "scenarios",
        "exports",
        "disclosure",
    ),
    "Methods": ("method", "model-iv", "model-v", "model-vi", "checks", "accuracy"),
    "Reference": ("command-line", "python", "install"),
}
"""Pages that are not listed here are appended to the last part."""
IMAGE_WIDTH = 720


class _Browser(QTextBrowser):
    def loadResource(self, resource_type: int, name: QUrl | str) -> object:
        if resource_type != QTextDocument.ResourceType.ImageResource.value:
            return super().loadResource(resource_type, name)
        image = QImage(str(get_resource_path("docs") / QUrl(name).path()))
        # Scaled here, because QTextBrowser scales without smoothing, which makes text jagged.
        pixel_ratio = self.devicePixelRatioF()
        image = image.scaledToWidth(
            round(IMAGE_WIDTH * pixel_ratio), Qt.TransformationMode.SmoothTransformation
        )
        image.setDevicePixelRatio(pixel_ratio)
        return image


class HelpWindow(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("RECS Desktop manual")
        resize_within_screen(self, 1040, 660)
        self.page_list = NavigationList("Pages of the manual", 24)
        self.browser = _Browser(openLinks=False)
        self.browser.setAccessibleName("Manual")
        self.browser.setFrameShape(QTextBrowser.Shape.NoFrame)
        self.browser.document().setDocumentMargin(20)
        self.part_tabs = QTabBar(expanding=False, drawBase=False)
        self.part_tabs.setAccessibleName("Parts of the manual")
        files = {path.stem: path for path in sorted(get_resource_path("docs").glob("*.md"))}
        self._part_index_by_page = {
            name: part_index
            for part_index, names in enumerate(PAGES_BY_PART.values())
            for name in names
            if name in files
        }
        for name in files:
            self._part_index_by_page.setdefault(name, len(PAGES_BY_PART) - 1)
        for title in PAGES_BY_PART:
            self.part_tabs.addTab(title)
        for name in self._part_index_by_page:
            self.page_list.add_entry(
                name, files[name].read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
            )
        self.setLayout(layout := build_column(self.part_tabs, build_row(self.page_list, self.browser)))
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        self.part_tabs.currentChanged.connect(self._open_part)
        self.page_list.currentRowChanged.connect(self._load_page)
        self.browser.anchorClicked.connect(
            lambda url: self.page_list.select_entry(url.fileName().removesuffix(".md"))
        )

    def _open_part(self, part: int) -> None:
        if self._part_index_by_page.get(self.page_list.current_key) != part:
            self.page_list.select_entry(
                next(name for name, page_part in self._part_index_by_page.items() if page_part == part)
            )

    def show_page(self, name: str) -> None:
        self.page_list.select_entry(name)
        self.show()
        self.raise_()

    def _load_page(self) -> None:
        self.part_tabs.setCurrentIndex(part := self._part_index_by_page[self.page_list.current_key])
        for name, page_part in self._part_index_by_page.items():
            self.page_list.set_entry_visible(name, page_part == part)
        self.browser.setMarkdown(
            (get_resource_path("docs") / f"{self.page_list.current_key}.md").read_text(encoding="utf-8")
        )
