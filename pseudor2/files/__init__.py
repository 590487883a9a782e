"""Read researchers' data files into clean data frames."""

from .reader import read_data

__all__ = ["read_data"]
