"""The declaration that a piece of text quotes the values of some end uses."""

from collections.abc import Iterable

from recs_desktop.core.record import Record


class Quotation(Record, frozen=True):
    """Disclosure control removes `text`, whatever its wording, if any of `labels` is suppressed."""

    text: str
    """Whole sentences, exactly as they occur in a note, a warning or a cell."""
    labels: tuple[str, ...]
    """The labels of the end uses, groups, official figures or cells whose values `text` depends on."""
    is_lowercase: bool = False
    """Whether the sentence that replaces `text` writes `labels` without their initial capitals."""


def build_quotations(sentences: Iterable[tuple[str, tuple[str, ...]]]) -> tuple[Quotation, ...]:
    """Return a quotation for each pair of a text and its labels, except those with no labels."""
    return tuple(Quotation(text, labels) for text, labels in sentences if labels)
