"""A test of whether some linear combination of released sums is a sum over one or two homes.

A sum is represented by its vector of terms, with one element for each home. A combination of sums involves
only the homes i and j exactly if the projection on their span has the eigenvalue 1 in rows and columns i, j.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray

RANK_TOLERANCE = 1e-6
DOMINANCE_TOLERANCE = 1e-4
"""A combination exposes two homes if all others hold less than this share of its sum of squares."""


@dataclass(frozen=True, eq=False)
class _Span:
    basis: FloatArray
    """(rank, homes), orthonormal."""
    leverages: FloatArray
    """(homes,): the diagonal of the projection."""
    protected: FloatArray
    """(protected sums, homes): their components outside the span."""

    def add_vector(self, vector: FloatArray) -> _Span | None:
        """Return the span with the unit `vector`, or None if that exposes homes or a protected sum."""
        # Gram-Schmidt twice is accurate to rounding error.
        for _ in range(2):
            vector = vector - (self.basis @ vector) @ self.basis
        if (norm := np.linalg.norm(vector)) < RANK_TOLERANCE:
            return self
        direction = vector / norm
        protected = self.protected - np.outer(self.protected @ direction, direction)
        if (np.linalg.norm(protected, axis=1) < RANK_TOLERANCE).any():
            return None
        span = _Span(np.vstack([self.basis, direction]), self.leverages + direction**2, protected)
        return None if span.has_exposed_pair() else span

    def has_exposed_pair(self) -> bool:
        complements = 1 - self.leverages
        # The larger leverage of an exposed pair is at least one half.
        candidates = np.flatnonzero(complements <= 0.5 + DOMINANCE_TOLERANCE)
        products = self.basis[:, candidates].T @ self.basis
        products[np.arange(len(candidates)), candidates] = 0.0
        own = complements[candidates, None]
        min_eigenvalues = (own + complements) / 2 - np.hypot((own - complements) / 2, products)
        return bool((min_eigenvalues < DOMINANCE_TOLERANCE).any())


@dataclass(frozen=True, eq=False)
class HomeGroup:
    """The terms of sums over one group of homes. Each array is (homes, sums)."""

    published: FloatArray
    """The sums that other tables release."""
    protected: FloatArray
    """The sums that other tables suppress."""
    candidates: FloatArray


def _normalize_rows(vectors: FloatArray) -> FloatArray:
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.divide(vectors, norms, out=np.zeros_like(vectors), where=norms > 0)


def _prepare_group(group: HomeGroup) -> tuple[_Span, FloatArray]:
    """Return the span of the published sums, and the candidates (sums, homes) on its scale.

    Every home is scaled to unit length, so that only the structure of the sums matters.
    """
    vectors = _normalize_rows(np.hstack([group.published, group.protected, group.candidates]).T)
    vectors = _normalize_rows(_normalize_rows(vectors[:, vectors.any(axis=0)].T).T)
    published, protected, candidates = np.split(
        vectors, np.cumsum([group.published.shape[1], group.protected.shape[1]])
    )
    span = _Span(vectors[:0], np.zeros(vectors.shape[1]), protected[protected.any(axis=1)])
    for vector in published:
        # Sums over a few homes can outnumber them, although a reader does not know their terms.
        span = span.add_vector(vector) or span
    return span, candidates


def select_releasable_sums(groups: Iterable[HomeGroup], is_eligible: Sequence[bool]) -> BoolArray:
    """Return a mask of the candidates that can be released in every one of the disjoint `groups`.

    The candidates are tried in order, so an earlier one has priority. Only the eligible ones are tried.
    """
    prepared = [_prepare_group(group) for group in groups]
    spans = [span for span, _ in prepared]
    is_released = np.zeros(len(is_eligible), bool)
    for index in np.flatnonzero(is_eligible):
        extended = []
        for span, (_, candidates) in zip(spans, prepared, strict=True):
            if not (new_span := span.add_vector(candidates[index])):
                break
            extended.append(new_span)
        else:
            spans = extended
            is_released[index] = True
    return is_released
