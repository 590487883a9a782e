"""Foreign fits, formulas and data, turned into the core's record."""
