"""What a fit says of its population: `fitstat`, intervals, validation, tests and nesting."""
