"""The words that stand for variables, categories and measures in a table."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from ..core.model import Model


@dataclass(frozen=True)
class Labels:
    """The user's `own` text for anything, and the text that the data give their `variables`."""

    own: Mapping[Any, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, own: Mapping[Any, str], models: Iterable[Model]) -> Self:
        """Gather the variable labels of the models' data frames.

        A variable that the frames label differently keeps its name, and variables that share a
        label, as a file's cut-off labels often do, are told apart by theirs.
        """
        found: dict[str, set[str]] = {}
        for model in models:
            frame = model.source.frame
            stored = {} if frame is None else frame.attrs.get("variable_labels", {})
            variables = [name for source in model.sources for name in source.variables]
            for name in (model.outcome, *variables):
                if stored.get(name):
                    found.setdefault(name, set()).add(str(stored[name]))
        agreed = {name: texts.pop() for name, texts in found.items() if len(texts) == 1}
        uses = Counter(agreed.values())
        return cls(own, {k: f"{v} ({k})" if uses[v] > 1 else v for k, v in agreed.items()})

    def value(self, value: Any) -> str:
        """The text for a category or an equation, which may be given by its spelling."""
        spelled = {str(key): text for key, text in self.own.items()}
        return str(self.own.get(value, spelled.get(str(value), value)))

    def variable(self, name: str) -> str:
        return str(self.own.get(name, self.variables.get(name, name)))
