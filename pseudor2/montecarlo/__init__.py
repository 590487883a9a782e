"""Monte Carlo studies of the measures: a design in, bias, RMSE and verdicts out.

`plan` checks a study and `grid` expands it into cells. `population`, a user's `generator` or a
`fitted` model draws the data, `replicate` fits and measures them, and `tally` sums the values.
`running` drives these into a `Study`, which `folder`, `report` and `figures` write out.

The names load on first use, so that a worker process imports only what it runs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
