"""The colors, symbols and dash patterns of figures. Series never differ by color alone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

CIRCLE, SQUARE, UP, DOWN, DIAMOND, LEFT, RIGHT = SYMBOLS = ("o", "s", "t1", "t", "d", "t3", "t2")
"""pyqtgraph's symbol codes."""
DASHES = ((), (4, 2), (1, 2), (5, 2, 1, 2), (8, 3), (2, 2), (5, 2, 1, 2, 1, 2), (12, 2, 3, 2))

# These series have the same style in every figure: (color index, symbol, dash index, is_hollow).
# Baselines, which no model has corrected, are hollow.
_FIXED_SERIES_STYLES = {
    "Model II": (0, CIRCLE, 7, False),
    "Model IV": (1, SQUARE, 1, False),
    "Model V": (6, RIGHT, 4, False),
    "Model VI": (4, LEFT, 3, False),
    "Model III": (2, DOWN, 3, False),
    "Prorated": (3, UP, 5, True),
    "Model I": (4, UP, 2, False),
    "Engineering": (5, SQUARE, 4, True),
    "Minimum variance": (2, DOWN, 6, True),
    "Official": (7, DIAMOND, 0, False),
    "Billed": (7, DIAMOND, 0, True),
}


@dataclass(frozen=True)
class SeriesStyle:
    color: str
    symbol: str = CIRCLE
    dash: tuple[int, ...] = ()
    """Alternating dash and gap lengths, in line widths. Empty for a solid line."""
    is_hollow: bool = False
    is_muted: bool = False


@dataclass(frozen=True)
class Palette:
    background: str
    band: str
    grid: str
    text: str
    secondary_text: str
    muted: str
    warning: str
    negative: str
    positive: str
    series: tuple[str, ...]
    """Series colors. Each has a contrast ratio of at least 3:1 with `background` and `band`."""
    layers: tuple[str, ...]
    """Colors for stacked areas. Adjacent colors differ in lightness as well as hue."""

    def assign_styles(self, names: Sequence[str], muted: Collection[str] = ()) -> list[SeriesStyle]:
        """Return a style for each series in `names`. Those in `muted`, and the prior, are gray and hollow."""
        styles = {}
        for index, name in enumerate(name for name in names if name in muted or name == "Prior"):
            symbol = SYMBOLS[index % len(SYMBOLS)]
            dash = DASHES[index % len(DASHES)]
            styles[name] = SeriesStyle(self.muted, symbol, dash, is_hollow=True, is_muted=True)
        for name in (_FIXED_SERIES_STYLES.keys() & names) - styles.keys():
            index, symbol, dash_index, is_hollow = _FIXED_SERIES_STYLES[name]
            styles[name] = SeriesStyle(self.series[index], symbol, DASHES[dash_index], is_hollow)
        for name in names:
            if name not in styles:
                styles[name] = self._choose_distinct_style(
                    [style for style in styles.values() if not style.is_muted]
                )
        return [styles[name] for name in names]

    def _choose_distinct_style(self, used_styles: list[SeriesStyle]) -> SeriesStyle:
        """Return the color, symbol and dash pattern that occur least often in `used_styles`."""
        shapes = [(symbol, is_hollow) for is_hollow in (False, True) for symbol in SYMBOLS]
        symbol, is_hollow = min(shapes, key=[(style.symbol, style.is_hollow) for style in used_styles].count)
        color = min(self.series, key=[style.color for style in used_styles].count)
        return SeriesStyle(
            color, symbol, min(DASHES, key=[style.dash for style in used_styles].count), is_hollow
        )


# The hues follow Okabe and Ito's set for color-blind readers, darkened or lightened for contrast.
LIGHT = Palette(
    background="#ffffff",
    band="#f4f6f9",
    grid="#dfe3e9",
    text="#1b2330",
    secondary_text="#556070",
    muted="#848d9a",
    warning="#9a3b00",
    negative="#e08a4c",
    positive="#5b9bd5",
    series=("#0b57b0", "#cf4a0c", "#00855f", "#bd5c97", "#2c94c9", "#b07d00", "#6a3d9a", "#1b2330"),
    layers=("#1f62b3", "#eb9455", "#0f8566", "#8cc6ea", "#a8497f", "#e8c65a", "#5b4a9e", "#9fd6b5"),
)
DARK = Palette(
    background="#1c2027",
    band="#242932",
    grid="#363d49",
    text="#e8ebf0",
    secondary_text="#a9b2c0",
    muted="#7d8796",
    warning="#ffb070",
    negative="#a04d14",
    positive="#2465a8",
    series=("#5c9dff", "#ff8347", "#2fc79b", "#ee94c6", "#9adcf7", "#e6c34a", "#b394f0", "#f2f4f7"),
    layers=("#3d7fd6", "#f0a066", "#1c9c79", "#9ad2f2", "#c25f99", "#e8cb66", "#7f6cc9", "#a5dcbb"),
)
