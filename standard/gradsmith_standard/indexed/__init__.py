"""The array namespace that the portable form of an indexed formula calls."""

from .domain import IndexedDomain

__all__ = ["IndexedDomain"]
