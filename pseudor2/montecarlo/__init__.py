"""Monte Carlo studies of measures and tests: a design in; bias, rejections and verdicts out.

`plan` checks a study and `grid` expands it into cells. `population`, a user's `generator` or a
`fitted` model draws the data, `replicate` fits and measures them, and `tally` sums the values.
`subjects` are the tests, which see a batch as a `trial`; `rejections` gives their rates.
`running` drives these into a `Study`, which `folder`, `report` and `figures` write out.

The names load on first use, so that a worker process imports only what it runs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
