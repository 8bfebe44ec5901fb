"""Formatting of phrases for use in sentences."""

from collections.abc import Iterable

MAX_LISTED_PHRASES = 4


def join_with_and(phrases: Iterable[str], max_count: int = MAX_LISTED_PHRASES) -> str:
    """Format `phrases` as "a, b and c". Two or more beyond `max_count` are replaced by "N others"."""
    phrases = list(phrases)
    if len(phrases) > max_count + 1:
        phrases = [*phrases[:max_count], f"{len(phrases) - max_count} others"]
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def format_count(count: int, noun: str) -> str:
    """Format `count` with `noun`, which takes an s unless `count` is 1: "1,200 homes"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def to_mid_sentence_case(label: str) -> str:
    """Lower the first letter of `label` ("Space heating"), unless it has other capitals ("TVs", "HVAC")."""
    return label[:1].lower() + label[1:] if label[1:].islower() else label
