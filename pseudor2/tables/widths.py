"""How much room text takes, and how much a number needs around it to be aligned."""

from collections import Counter
from functools import lru_cache, reduce
from operator import or_

from .numbers import split_number, true_minus
from .parts import Grid, column

#: Characters beyond which a typeset label wraps.
LONG_LABEL = 40

#: The numbers of one column, each with a text for its left and for its right side.
Sides = dict[str, tuple[str, str]]

# Glyph widths of Times in em: exact for those in numbers, rough for letters.
_EM = {
    **dict.fromkeys(" .,;", 0.25),
    **dict.fromkeys("()[]-", 0.333),
    **dict.fromkeys("−+±<>≤≥", 0.564),
    **dict.fromkeys("ABCDEFGHKLNOPQRSTUVXYZ&mw", 0.75),
    **dict.fromkeys("%MW@", 0.833),
    "e": 0.444,
}
_SAME_WIDTH = str.maketrans("123456789,)]+<>", "000000000.([−−−")


def width(text: str) -> int:
    """Count the terminal cells that `text` takes."""
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth

    return wcswidth(text)


@lru_cache(maxsize=4096)  # a table is measured at several sizes of type
def ems(text: str) -> float:
    """Estimate the width of `text` in a serif font, as a multiple of the type size."""
    return sum(_EM.get(char) or 0.5 * width(char) for char in text)


def halves(grid: Grid, index: int) -> Sides:
    """Cut the numbers of a column at their point, as they are typeset."""
    cells = [] if index in grid.text_columns else column(grid, index)
    return {cell: parts for cell in cells if (parts := split_number(true_minus(cell)))}


def widest(numbers: Sides) -> tuple[str, str]:
    """Find the widest left half and the widest right half."""
    lefts, rights = zip(("", ""), *numbers.values(), strict=True)
    return max(lefts, key=ems), max(rights, key=ems)


def fillers(grid: Grid, index: int) -> Sides:
    """List the glyphs whose room each number of a column lacks on its left and on its right.

    With that room added, all are equally wide on both sides of the point, in any font.
    """
    numbers = halves(grid, index)
    lefts, rights = (_lacking({parts[side] for parts in numbers.values()}) for side in (0, 1))
    return {cell: (lefts[left], rights[right]) for cell, (left, right) in numbers.items()}


def _lacking(texts: set[str]) -> dict[str, str]:
    glyphs = {text: Counter(text.translate(_SAME_WIDTH)) for text in texts}
    most = reduce(or_, glyphs.values(), Counter[str]())
    return {text: "".join(sorted((most - own).elements())) for text, own in glyphs.items()}


def column_ems(grid: Grid) -> list[float]:
    """Estimate the width that each column needs, its share of a spanner included."""
    sizes = []
    for index, name in enumerate(grid.columns):
        texts = [text[:LONG_LABEL] for text in (name, *column(grid, index))]
        sizes.append(max(map(ems, [*texts, "".join(widest(halves(grid, index)))])))
    for spanner in grid.spanners:
        under = range(spanner.start, spanner.stop)
        lacking = max(ems(spanner.label) - sum(sizes[index] for index in under), 0)
        for index in under:
            sizes[index] += lacking / len(under)
    return sizes
