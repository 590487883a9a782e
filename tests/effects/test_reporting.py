"""Tables, sentences and plots of simulated quantities."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pytest

import pseudor2 as pr


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def sim(anes):
    return pr.simulate(pr.fit("party ~ selfLR + age", anes, family="multinomial"), draws=300, rng=0)


def test_a_sentence_gives_the_frames_numbers(sim):
    result = sim.first_difference({"selfLR": 3}, {"selfLR": 5}, at={"age": 40})
    pattern = (
        r"With age = 40, changing selfLR from 3 to 5 (raises|lowers|changes) the probability that party "
        r"is (\w+) by (\S+) points, 90% interval (\S+) to (\S+)\."
    )
    rows = result.to_frame(0.9).itertuples()
    for line, row in zip(result.sentence(level=0.9).splitlines(), rows, strict=True):
        verb, outcome, *numbers = re.fullmatch(pattern, line).groups()
        found = np.array(numbers, dtype=float) * [-1 if verb == "lowers" else 1, 1, 1]
        assert outcome == row.outcome and (verb == "changes") == (row.lower < 0 < row.upper)
        np.testing.assert_allclose(found / 100, [row.estimate, row.lower, row.upper], atol=0.005)


def test_every_kind_prints(anes):
    sim = pr.simulate(pr.fit("np.log(age) ~ educ", anes, family="linear"), draws=50, rng=0)
    at, end = {"educ": 2}, {"educ": 5}
    for result, words in [
        (sim.expected(at), "the expected age is"),
        (sim.predicted(at), "one case's age is on average"),
        (sim.whole_sample(at), "the sample's mean age is"),
        (sim.first_difference(at, end), "lowers the expected age by"),
        (sim.risk_ratio(at, end), "multiplies the expected age by"),
        (sim.probability(at, above=60), "probability that age is above 60 is"),
        (sim.quantile(at), "the median of age is"),
        (sim.apply(lambda b: b["educ"], name="slope"), "slope is"),
    ]:
        assert words in result.sentence()
        assert f"{result.estimate[0]:.3f}" in result.to_text()
        assert "<table" in result._repr_html_() and result.plot().get_xlabel()


def test_bands_are_the_intervals(sim):
    result = sim.expected({"age": [30, 60], "selfLR": range(7, 0, -1)})
    ax = result.plot(outcome="rep", level=0.9)
    frame = result.to_frame(0.9).query("outcome == 'rep' and age == 60").sort_values("selfLR")
    assert ax.get_xlabel() == "selfLR"
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["age = 30", "age = 60"]
    np.testing.assert_allclose(ax.lines[1].get_ydata(), frame["estimate"])
    edge = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert set(edge) == {*frame["lower"], *frame["upper"]}


def test_densities_integrate_to_one(anes):
    sim = pr.simulate(pr.fit("age ~ educ", anes, family="weibull"), rng=0)
    for result in (sim.expected({"educ": [2, 6]}), sim.predicted({"educ": [2, 6]})):
        lines = result.plot_density().lines
        areas = [np.trapezoid(line.get_ydata(), line.get_xdata()) for line in lines]
        assert areas == pytest.approx([1, 1], abs=0.06)


def test_ternary_dots_are_the_shares(sim):
    result = sim.whole_sample({"selfLR": [2, 6]})
    dots = result.plot_ternary().collections[1].get_offsets()
    np.testing.assert_allclose(dots[:, 1], result.draws[:, 5] * np.sqrt(0.75))
    np.testing.assert_allclose(dots[:, 0], result.draws[:, 4] + result.draws[:, 5] / 2)
    with pytest.raises(pr.OptionError, match="shares of categories"):
        sim.first_difference({"age": 30}, {"age": 40}).plot_ternary()


def test_names_stay_text_and_do_not_clash(anes):
    anes["mean"], anes["g"] = anes["age"], np.where(anes["educ"] > 3, "$a_{$", "<b>")
    sim = pr.simulate(pr.fit("vote ~ mean + g", anes), draws=20, rng=0)
    result = sim.expected({"mean": [30, 40, 50], "g": ["$a_{$", "<b>"]})
    assert result.to_frame()["mean_value"].tolist() == [30, 30, 40, 40, 50, 50]
    assert "<b>" not in result.to_html()
    result.plot().figure.canvas.draw()
