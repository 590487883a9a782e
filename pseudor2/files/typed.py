"""Formats that declare their columns' types: Stata, SPSS and Parquet."""

from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import require
from .cells import clean_column, is_code
from .options import Options, tidy


def read_stata(path: Path, options: Options) -> pd.DataFrame:
    """Read a .dta file, in which . and .a to .z are missing."""
    with pd.read_stata(path, iterator=True, convert_categoricals=False) as reader:
        names = list(reader.variable_labels())
        # pandas has no public way to ask which set of labels a variable uses.
        label_sets = dict(zip(names, reader._lbllist, strict=True))
        frame = reader.read(columns=_needed(names, options))
        labels = reader.value_labels()
    return _clean(frame, {name: labels.get(label_sets[name], {}) for name in frame}, options)


def read_spss(path: Path, options: Options) -> pd.DataFrame:
    """Read a .sav or .zsav file, in which user-missing values and ranges are missing."""
    read = require("pyreadstat", "files", "Reading an SPSS file").read_sav
    encoding = None if options.encoding == "utf-8" else options.encoding  # None: as the file says
    names = read(str(path), metadataonly=True, encoding=encoding)[1].column_names
    frame, meta = read(str(path), usecols=_needed(names, options), encoding=encoding)
    return _clean(frame, meta.variable_value_labels, options)


def read_parquet(path: Path, options: Options) -> pd.DataFrame:
    """Read a Parquet file, with a named index as a column."""
    parquet = require("pyarrow.parquet", "files", "Reading a Parquet file")
    schema = parquet.read_schema(path)
    names = [name for name in schema.names if not name.startswith("__index_level_")]
    table = parquet.read_table(path, columns=_needed(names, options))
    frame = table.to_pandas(ignore_metadata=True, date_as_object=False)
    for field in table.schema:
        if str(field.type).startswith("decimal"):
            frame[field.name] = frame[field.name].astype(float)
        elif field.type.num_fields:  # lists and records
            frame[field.name] = frame[field.name].map(str, na_action="ignore")
    # Parquet stores categories that are numbers as plain numbers.
    for column in (schema.pandas_metadata or {}).get("columns", []):
        if column["pandas_type"] == "categorical" and column["field_name"] in frame:
            frame[column["field_name"]] = frame[column["field_name"]].astype("category")
    return _clean(frame, {}, options)


def _needed(names: list[str], options: Options) -> list[str]:
    return [names[at] for at in options.select(names)]


def _clean(frame: pd.DataFrame, labels: dict[str, Any], options: Options) -> pd.DataFrame:
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    columns = {}
    for name, column in frame.items():
        if labels.get(name):
            column = _apply_labels(column, labels[name], options)
        columns[tidy(name)] = clean_column(column.rename(tidy(name)), options, marks=None)
    return pd.DataFrame(columns, index=frame.index)


def _apply_labels(column: pd.Series, labels: dict[Any, str], options: Options) -> pd.Series:
    """Make a fully labelled variable an ordered factor, and leave a partly labelled one numeric."""
    labels = {code: tidy(label) or tidy(code) for code, label in labels.items()}
    gaps = [
        c for c, label in labels.items() if {label.casefold(), tidy(c).casefold()} & options.missing
    ]
    column = column.mask(column.isin(gaps) | is_code(column, options))
    if column.dtype.kind == "O":  # text codes have no order
        return column.map(labels).fillna(column)
    codes, values = pd.factorize(column, sort=True)
    is_factor = tidy(column.name) in options.text or all(value in labels for value in values)
    if not is_factor or values.empty:
        return column
    names = {value: labels.get(value, tidy(value)) for value in values.tolist()}
    uses = Counter(names.values())
    levels = [name if uses[name] == 1 else f"{name} ({tidy(v)})" for v, name in names.items()]
    return pd.Series(pd.Categorical.from_codes(codes, levels, ordered=True), column.index)
