"""The result of `FitStats.pairwise`."""

import os

import pandas as pd

from ..tables import Table


class Pairwise(pd.DataFrame):
    """A data frame of a measure for each pair of categories, which prints as a table.

    Whatever is selected or computed from it is a plain data frame.
    """

    def to_frame(self) -> pd.DataFrame:
        """Return the same numbers as a plain data frame."""
        return pd.DataFrame(self, copy=True)

    def table(self, digits: int = 3) -> Table:
        """Return the matrix as a table of rounded numbers, which has every format."""
        return Table.from_frame(
            self.rename(index=str),
            digits=digits,
            title="McKelvey-Zavoina R² of each pair of categories",
        )

    def to_text(self, digits: int = 3) -> str:
        """Render as plain text."""
        return self.table(digits).to_text()

    def save(self, path: str | os.PathLike[str], digits: int = 3) -> None:
        """Write a .txt, .md, .tex, .html, .csv, .docx or .xlsx file, as the suffix says."""
        self.table(digits).save(path)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.table().to_html()
