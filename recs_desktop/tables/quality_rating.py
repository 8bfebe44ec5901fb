"""The quality rating of a fit, and the display names of stored rating and checklist values.

`reporting.summary.rating` computes the rating.
"""

from typing import Literal

from recs_desktop.core.record import Record

RatingLevel = Literal["sound", "caution", "unsound"]
"""The values in project files, CSV files and the Python API. Users see `RATING_LABELS`."""
RATING_LEVELS: tuple[RatingLevel, ...] = ("sound", "caution", "unsound")
"""From best to worst."""

RATING_LABELS: dict[RatingLevel, str] = {
    "sound": "checks passed",
    "caution": "passed with warnings",
    "unsound": "checks failed",
}
RATING_MEANINGS: dict[RatingLevel, str] = {
    "sound": "The checks that decide this rating found no conflict between the model and the data.",
    "caution": "Use these totals with care.",
    "unsound": "Do not use these totals.",
}

_CHECK_LABELS = {
    "Needs a look": "Warning",
    "Remarks on the data": "Data warnings",
    "Priors against data": "Prior-data conflict",
    "Size of the unknown": "Residual end use",
    "Replicated surveys": "Posterior predictive",
    "Reliance on priors": "Prior sensitivity",
}
"""The display names of the checklist's statuses and steps, where they differ from the stored values."""


def get_check_label(stored_value: str) -> str:
    """Return the display name of a value in the `status` or `step` column of a checklist."""
    return _CHECK_LABELS.get(stored_value, stored_value)


class RatingReason(Record, frozen=True):
    level: RatingLevel
    step: str
    """The stored name of the checklist step that gave this reason."""
    text: str
    remedy: str
    link: str = ""
    """The key of the table that shows the details."""

    @property
    def step_label(self) -> str:
        return get_check_label(self.step)


class QualityRating(Record, frozen=True):
    level: RatingLevel
    reasons: tuple[RatingReason, ...] = ()
    """The worst first. Empty if the checks passed."""

    @property
    def label(self) -> str:
        return RATING_LABELS[self.level]

    @property
    def meaning(self) -> str:
        return RATING_MEANINGS[self.level]

    @property
    def summary_line(self) -> str:
        """The rating in one line, for a table or a figure."""
        steps = "; ".join(reason.step_label.lower() for reason in self.reasons)
        return f"Quality rating: {self.label}" + (f" ({steps}). {self.meaning}" if steps else ".")
