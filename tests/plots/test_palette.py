import numpy as np
import pytest

from recs_desktop.plots.palette import DARK, LIGHT

METHODS = ["Official", "Engineering", "Prorated", "Minimum variance"]
METHODS += [f"Model {name}" for name in ("I", "II", "III", "IV")]


def compute_contrast(*colors):
    """Return the WCAG 2 contrast ratio of two colors."""
    channels = np.array([list(bytes.fromhex(color[1:])) for color in colors]) / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    darker, lighter = sorted(linear @ [0.2126, 0.7152, 0.0722] + 0.05)
    return lighter / darker


@pytest.mark.parametrize("palette", [LIGHT, DARK])
def test_marks_and_text_have_enough_contrast(palette):
    for background in (palette.background, palette.band):
        assert min(compute_contrast(color, background) for color in (*palette.series, palette.muted)) >= 3
        assert (
            min(
                compute_contrast(text_color, background)
                for text_color in (palette.text, palette.secondary_text, palette.warning)
            )
            >= 4.5
        )
    assert (
        min(compute_contrast(palette.text, fill_color) for fill_color in (palette.negative, palette.positive))
        >= 4.5
    )


def test_a_method_has_the_same_style_whatever_the_other_series():
    styles = LIGHT.assign_styles(["Other", *METHODS])[1:]
    assert styles == [LIGHT.assign_styles([name])[0] for name in METHODS]


@pytest.mark.parametrize("names", [[*METHODS, "Prior"], ["Truth", "Model II", "Other"], list("ABCDEFG")])
def test_symbols_alone_distinguish_series(names):
    assert len({(style.symbol, style.is_hollow) for style in LIGHT.assign_styles(names)}) == len(names)


@pytest.mark.parametrize("names", [METHODS, ["Replicate", "Official", "Model IV", "Bill"], list("ABCDEFG")])
def test_dashes_alone_distinguish_curves(names):
    assert len({style.dash for style in LIGHT.assign_styles(names)}) == len(names)
