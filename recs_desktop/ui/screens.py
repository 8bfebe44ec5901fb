"""Window sizing and scrolling for small screens."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QFrame, QScrollArea, QStackedWidget, QWidget

_WINDOW_FRAME_SIZE = QSize(16, 40)
"""An allowance for the title bar and borders, whose size is known only after a window is shown."""


def resize_within_screen(window: QWidget, width: int, height: int) -> bool:
    """Resize `window` to `width` by `height`, limited to its screen. Return whether the full size fits."""
    screen = (window.parentWidget() or window).screen()
    size = QSize(width, height).boundedTo(screen.availableSize() - _WINDOW_FRAME_SIZE)
    window.resize(size)
    return size == QSize(width, height)


class PageStack(QStackedWidget):
    """A stacked widget whose minimum size is that of its current page."""

    def __init__(self) -> None:
        super().__init__()
        self.currentChanged.connect(self.updateGeometry)

    def minimumSizeHint(self) -> QSize:
        return page.minimumSizeHint() if (page := self.currentWidget()) else QSize()

    def heightForWidth(self, width: int) -> int:
        """Return the minimum height, or a scroll area would use the largest preferred height of any page."""
        return self.minimumSizeHint().height()


def wrap_in_scroll_area(content: QWidget) -> QScrollArea:
    """Return a scroll area that resizes `content`, and scrolls only below its minimum size."""
    area = QScrollArea(widgetResizable=True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setWidget(content)
    return area
