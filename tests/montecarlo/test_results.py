"""A study's result shows all that was asked for, and a folder knows its own fit."""

import pytest
import statsmodels.api as sm
from click.testing import CliRunner

import pseudor2 as pr
from pseudor2.cli.study import study as command


def run(design=None, **settings):
    return pr.run_study({"replications": 4, "design": design or {"n": 100}, **settings}, rng=0)


def test_replications_keep_the_measures_of_every_table():
    design = [{"n": 100, "only": ["mcfadden"]}, {"n": 120, "only": ["tjur"]}]
    study = run(design, measures=["mcfadden", "tjur"])
    means = study.replications()[["mcfadden", "tjur"]].mean()
    assert means.tolist() == pytest.approx(study.to_frame()["mean"].tolist())


def test_tests_hide_neither_measures_nor_claims():
    claim = {"text": "Tjur is near.", "measures": ["tjur"], "at_most": 1}
    study = run(tests=["link_test"], measures=["tjur"], claims=[claim], ci=0.8, draws=100)
    text = " ".join(str(study).split())
    assert f"tjur {study.ranking()['rmse'][0]:.3f}" in text and "Tjur is near." in text
    assert "should miss 20%" in text and "3 to 8% (12 to 32% for the measures'" in text


def test_methods_take_names_in_any_case():
    from matplotlib.figure import Figure

    study, figure = run({"n": [100, 120]}, tests=["link"], measures=["tjur"]), Figure()
    for name in ("OLS", "ALL"):
        assert study.to_frame(benchmark=name).equals(study.to_frame(benchmark=name.lower()))
    assert study.regression(benchmark="Risk").equals(study.regression(benchmark="risk"))
    assert study.plot("TJUR", ax=figure.add_subplot()).get_title() == "Tjur R²"
    assert study.plot_bias("Tjur", by="N", ax=figure.add_subplot()).get_xlabel() == "Sample size"
    assert study.plot_power(by="N", ax=figure.add_subplot()).get_xlabel() == "Sample size"


def test_the_command_takes_all_in_any_case(tmp_path):
    (path := tmp_path / "s.toml").write_text("replications = 2\n[design]\nn = 100\n")
    found = CliRunner().invoke(command, ["run", str(path), "--measures", "ALL", "--jobs", "1"])
    assert found.exit_code == 0 and "Tjur" in found.output


def test_a_folder_tells_apart_fits_with_the_same_predictions(tmp_path):
    data = sm.datasets.anes96.load_pandas().data[:300]
    data = data.assign(w=1 + data.index % 3, psu=data.index % 20, size=25)
    sampled = {"weights": "w", "clusters": "psu"}
    pairs = [
        ({}, {"cov_type": "robust"}),
        ({}, {"data": data.assign(age=data["age"] - 40)}),
        ({"survey": pr.Survey(**sampled)}, {"survey": pr.Survey(**sampled, fpc="size")}),
    ]

    def study(options, out):
        model = pr.fit("vote ~ age * selfLR", **{"data": data} | options)
        return pr.run_study(model, tests="term_wald", measures=[], replications=2, rng=0, out=out)

    for number, (first, second) in enumerate(pairs):
        out = tmp_path / str(number)
        assert study(first, out).rejections().equals(study(first, out).rejections())
        with pytest.raises(pr.DataError, match="differs in 'fit'"):
            study(second, out)
