"""Tables, sentences and plots of simulated quantities."""

import io
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pseudor2 as pr
from pseudor2.cli import main
from pseudor2.reporting import plot_coefficients


@pytest.fixture
def sim(anes):
    return pr.simulate(pr.fit("party ~ selfLR + age", anes, family="multinomial"), draws=300, rng=0)


def test_a_sentence_gives_the_frames_numbers(sim):
    result = sim.first_difference({"selfLR": 3}, {"selfLR": 5}, at={"age": 40})
    pattern = (
        r"With age = 40, changing selfLR from 3 to 5 (raises|lowers|changes) the probability "
        r"that party is (\w+) by (\S+) points, 90% interval (\S+) to (\S+)\."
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


def test_a_sentence_keeps_the_tables_signs(anes):
    sim = pr.simulate(pr.fit("vote ~ educ + TVnews + selfLR", anes), rng=0)
    for result in (sim.first_difference({"TVnews": a}, {"TVnews": 7 - a}) for a in (0, 7)):
        numbers = re.findall(r"[-+][\d.]+", result.sentence())
        expected = 100 * np.append(result.estimate, result.interval())
        np.testing.assert_allclose(np.array(numbers, dtype=float), expected, atol=0.5)
        assert "changes the probability of vote" in result.sentence()


def test_binary_results_name_the_outcome(anes):
    anes["choice"] = np.where(anes["vote"], "Dole", "Clinton")
    for outcome, event in [("vote", "vote"), ("choice", "choice = Dole")]:
        model = pr.fit(f"{outcome} ~ age", anes)
        result = pr.simulate(model, draws=20).expected({"age": [30, 40, 50]})
        assert result.title == f"Probability of {event}" and outcome not in result.table().columns
        assert event in result.plot().get_ylabel() and event in pr.marginal_effects(model).title


@pytest.mark.filterwarnings("error")
def test_a_shift_is_named_and_is_no_extrapolation(sim):
    for change, label in [
        (lambda x: x + 1, "+1"),
        (lambda x: x - 2.5, "-2.5"),
        (lambda x: 1.1 * x, "×1.1"),
    ]:
        result = sim.first_difference({}, {"age": change})
        assert set(result.cells["age_end"]) == {label} and not result.extrapolated.any()
        assert f"Changing age by {label}" in result.sentence()
    with pytest.warns(pr.FitWarning, match=r"age = \+60"):
        assert sim.expected({"age": lambda x: x + 60}).extrapolated.all()


@pytest.mark.parametrize("own_axes", [False, True])
def test_each_outcome_has_a_panel_and_the_legend_hides_nothing(sim, own_axes):
    result = sim.expected({"age": [30, 60], "selfLR": range(1, 8)})
    labels = {"selfLR": "Ideology", "rep": "Republican", "age = 30": "Young"}
    figure = result.plot(labels=labels, ax=plt.subplots(1, 3)[1] if own_axes else None).figure
    figure.canvas.draw()
    assert [ax.get_title() for ax in figure.axes] == ["dem", "ind", "Republican"]
    assert "Ideology" in (figure.get_supxlabel(), figure.axes[0].get_xlabel())
    np.testing.assert_allclose(figure.axes[2].lines[1].get_ydata(), result.estimate[23::3])
    (legend,) = filter(None, (ax.get_legend() for ax in figure.axes))
    assert [text.get_text() for text in legend.get_texts()] == ["Young", "age = 60"]
    for ax in figure.axes:
        for band in ax.collections:
            corners = ax.transData.transform(band.get_paths()[0].vertices)
            assert not legend.get_window_extent().count_contains(corners)
    assert len(result.plot(ax=plt.subplots()[1]).lines) == 6


def test_effects_share_a_tables_rows(anes):
    model = pr.fit("vote ~ age + I(age**2) + party", anes)
    effects = pr.marginal_effects(model)
    lines = str(pr.regression_table([model, effects], measures=[])).splitlines()
    (row,) = (line for line in lines if line.startswith("party: rep"))
    assert row.split()[2:] == [f"{model.params['party[T.rep]']:.3f}", f"{effects.estimate[2]:.3f}"]
    several = pr.marginal_effects(pr.fit("party ~ age", anes, family="ordinal"), by="vote")
    for result in (several, several.differences()):
        assert len(pr.regression_table(result).to_frame()) >= len(result.estimate)


def test_coefficient_and_effect_plots_draw_the_estimates(anes):
    small, large = (pr.fit(f"vote ~ selfLR{more}", anes) for more in ("", " + age"))
    ax = plot_coefficients({"Small": small, "Large": large}, exponentiate=True)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["selfLR", "age"]
    np.testing.assert_allclose(ax.lines[1].get_xdata(), np.exp(large.params.iloc[1:]))
    effects = pr.marginal_effects(pr.fit("party ~ selfLR + age", anes, family="multinomial"))
    for first in (effects.plot(), plot_coefficients(effects)):
        bars = np.array(first.figure.axes[2].collections[0].get_segments())[:, :, 0]
        np.testing.assert_allclose(bars, effects.to_frame()[["lower", "upper"]][2::3])
    along = pr.marginal_effects(large, variables="selfLR", at={"age": range(20, 90, 10)})
    np.testing.assert_allclose(along.plot().lines[0].get_ydata(), along.estimate)


def test_the_command(anes, tmp_path):
    anes.to_csv(tmp_path / "anes.csv", index=False)
    formula = "vote ~ selfLR * age + C(educ)"
    line = ["effects", str(tmp_path / "anes.csv"), formula, "--by", "w", "--at", "age=30,mean"]
    line += ["--change", "selfLR=sd", "--variables", "selfLR,age", "--format", "csv"]
    done = CliRunner().invoke(main, [*line, "--plot", str(tmp_path / "effects.png")])
    options = {"at": {"age": [30, "mean"]}, "change": {"selfLR": "sd"}, "by": "w"}
    expected = pr.marginal_effects(pr.fit(formula, anes), variables=["selfLR", "age"], **options)
    np.testing.assert_allclose(pd.read_csv(io.StringIO(done.stdout))["se"], expected.se)
    assert (tmp_path / "effects.png").stat().st_size
    refused = CliRunner().invoke(main, [*line[:3], "--differences"])
    assert refused.exit_code and "--by" in refused.stderr
