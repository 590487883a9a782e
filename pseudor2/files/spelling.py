"""One spelling for names, cells and categories."""

import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any

# "None" is absent: it is a real answer far more often than a gap. So are "Na" and "Nan".
_GAPS = ["NA", "N/A", "N.A.", "#N/A", "#NA", "<NA>", "NULL", "NAN"]
_ERRORS = ["#NULL!", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?"]  # a spreadsheet's
MISSING = frozenset(
    ["", ".", "NaN", "N/a", "Null", *_ERRORS, *_GAPS, *map(str.lower, _GAPS)]
    + [f".{letter}" for letter in string.ascii_lowercase]
)
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\ufeff"))


def tidy(cell: Any) -> str:
    """Spell a cell or a name with composed accents and without padding."""
    text = f"{cell:.15g}" if isinstance(cell, float) else str(cell)
    if not text.isprintable():
        text = text.translate(_INVISIBLE)
    return unicodedata.normalize("NFC", " ".join(text.split()))


def tidy_all(items: Any) -> list[str]:
    """Tidy a collection of names or codes, or a single one."""
    single = isinstance(items, str) or not isinstance(items, Iterable)
    return [tidy(item) for item in ([items] if single else items)]


def find_name(name: str, names: Collection[str]) -> str | None:
    """Return the column that `name` means, in any letter case unless that fits two."""
    alike = [name] if name in names else [n for n in names if n.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def _essence(word: str) -> str:
    """Return what all spellings of a category share."""
    key = unicodedata.normalize("NFKC", word).casefold().rstrip(".")
    is_genotype = len(key) == 2 and key[0] == key[1]  # AA, Aa and aa
    return word if is_genotype else key


def one_spelling(words: Collection[str]) -> dict[str, str]:
    """Map yes, Yes and YES to one of them, by the column's style and never by their counts."""
    if len(set(map(_essence, words))) == len(set(words)):
        return {}
    groups = defaultdict(list)
    for word in set(words):
        groups[_essence(word)].append(word)

    def style(word: str) -> int:
        return 0 if word.islower() else 2 if word.isupper() else 1

    settled = Counter(style(group[0]) for group in groups.values() if len(group) == 1)
    offered = Counter(kind for group in groups.values() for kind in set(map(style, group)))
    usual = max(range(3), key=lambda kind: (offered[kind], settled[kind]))

    def rank(word: str) -> tuple[bool, bool, int, str]:
        return word[0].islower() != (usual == 0), style(word) != usual, len(word), word

    chosen = {word: min(group, key=rank) for group in groups.values() for word in group}
    if len({word[0].islower() for word in chosen.values() if word[0].isalpha()}) > 1:
        return {word: best.lower() for word, best in chosen.items()}  # "Yes" sorts before "no"
    return chosen
