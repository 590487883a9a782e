import matplotlib
import pytest
from matplotlib import pyplot
from matplotlib.colors import is_color_like
from matplotlib.font_manager import FontProperties

from pseudor2.errors import OptionError
from pseudor2.tables.style import COLORS, axes, color, plain

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_new_axes_are_despined_and_leave_the_global_style_alone():
    before = dict(matplotlib.rcParams)
    ax = axes(figsize=(3, 2))
    assert [side for side, spine in ax.spines.items() if spine.get_visible()] == ["left", "bottom"]
    assert ax.figure.get_constrained_layout()
    assert tuple(ax.figure.get_size_inches()) == (3, 2)
    assert dict(matplotlib.rcParams) == before


def test_given_axes_are_untouched():
    _, ax = pyplot.subplots()
    assert axes(ax) is ax
    assert ax.spines["top"].get_visible()


def test_a_figure_or_an_array_of_axes_is_refused():
    for wrong in pyplot.subplots(2):
        with pytest.raises(OptionError, match="one matplotlib Axes"):
            axes(wrong)


def test_colors_are_distinct_and_repeat():
    assert len(set(COLORS)) == len(COLORS)
    assert all(map(is_color_like, COLORS))
    assert color(len(COLORS) + 1) == color(1) == COLORS[1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("label", ["$x$", r"$\nonsense{$", r"a\$b$c", "_cons", "5$", "R&D_50%"])
def test_plain_text_is_drawn_literally_and_reaches_the_legend(label):
    ax = axes()
    ax.plot([0, 1], label=plain(label))
    (entry,) = ax.legend().get_texts()
    ax.figure.canvas.draw()
    font = FontProperties(size=entry.get_fontsize())
    literal = ax.text(0, 0, label, parse_math=False, fontproperties=font)
    assert entry.get_window_extent().width == pytest.approx(
        literal.get_window_extent().width, abs=1
    )
