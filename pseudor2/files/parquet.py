"""Parquet files."""

from pathlib import Path

import pandas as pd

from ..errors import require
from .cells import clean_column
from .options import Options
from .precision import keep_whole


def read_parquet(path: Path, options: Options) -> pd.DataFrame:
    """Read a Parquet file, with a named index as a column."""
    parquet = require("pyarrow.parquet", "files", "Reading a Parquet file")
    schema = parquet.read_schema(path)
    names = [name for name in schema.names if not name.startswith("__index_level_")]
    needed = {names[at]: name for at, name in options.select(names).items()}
    table = parquet.read_table(path, columns=list(needed))
    frame = table.to_pandas(ignore_metadata=True, date_as_object=False)
    for field in table.schema:
        if str(field.type).startswith("decimal"):
            frame[field.name] = frame[field.name].astype(float)
        elif "int" in str(field.type) and frame[field.name].dtype.kind == "f":
            frame[field.name] = keep_whole(
                frame[field.name].to_numpy(), table[field.name].to_pylist
            )
        elif field.type.num_fields:  # lists and records
            frame[field.name] = frame[field.name].map(str, na_action="ignore")
    # Parquet stores categories that are numbers as plain numbers.
    for column in (schema.pandas_metadata or {}).get("columns", []):
        if column["pandas_type"] == "categorical" and column["field_name"] in frame:
            frame[column["field_name"]] = frame[column["field_name"]].astype("category")
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    columns = {
        new: clean_column(frame[old].rename(new), options, None) for old, new in needed.items()
    }
    return pd.DataFrame(columns, index=frame.index)
