"""Regression tables, comparisons, plots, and hooks into other libraries' tables."""

from .coefficient_plot import plot_coefficients
from .comparison import Comparison, compare
from .layouts import RegressionTable
from .plots import plot_measures, plot_pairwise
from .regression import regression_table
from .summaries import summary

__all__ = [
    "Comparison",
    "RegressionTable",
    "compare",
    "plot_coefficients",
    "plot_measures",
    "plot_pairwise",
    "regression_table",
    "summary",
]
