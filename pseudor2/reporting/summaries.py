"""`summary`."""

from typing import Any


def summary(result: Any) -> Any:
    raise NotImplementedError
