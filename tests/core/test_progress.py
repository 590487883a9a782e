"""Calls that can take long move a progress bar."""

import pytest
import tqdm.auto

import pseudor2 as pr


@pytest.fixture
def bars(monkeypatch):
    """Every bar that is opened, as its total and the steps that it was given."""
    opened = []

    class Bar:
        def __init__(self, total, **look):
            self.total, self.steps = total, []
            self.update = self.steps.append
            opened.append(self)

        def __enter__(self):
            return self

        def __exit__(self, *error):
            pass

    monkeypatch.setattr(tqdm.auto, "tqdm", Bar)
    return opened


@pytest.mark.parametrize(
    "call",
    [
        lambda m: pr.fitstat(m, ci=0.95, draws=50),
        lambda m: pr.compare(m.refit(drop=["age"]), m, measures="auc", ci=0.95, draws=50),
        lambda m: pr.simulate(m, method="bootstrap", draws=50),
        lambda m: pr.simulate(m, draws=50).expected({"age": [30, 60]}),
        lambda m: pr.simulate(m, draws=50).whole_sample({"age": [30, 60]}),
        lambda m: pr.bootstrap_validate(m, draws=50),
        lambda m: pr.anova(m),
    ],
)
def test_a_bar_runs_to_its_end(anes, bars, call):
    call(pr.fit("vote ~ selfLR + age", anes))
    assert bars
    assert all(0.99 * bar.total <= sum(bar.steps) <= bar.total for bar in bars)


def test_a_mixture_counts_its_steps_unless_told_not_to(anes, bars):
    theories = {"ideas": "PID ~ selfLR", "status": "PID ~ income"}
    options = {"family": "linear", "starts": 8, "rng": 0}
    pr.fit_mixture(theories, anes, progress=False, **options)
    assert not bars
    mixture = pr.fit_mixture(theories, anes, **options)
    mixture.mixing_curve("age", smooth=True)
    assert [len(bar.steps) > 2 for bar in bars] == [True, True]
