"""Links, families, the record, the solver, the block runner, tables and errors."""
