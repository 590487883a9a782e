"""How often the tests of marginal effects reject a true null at 5%, and their intervals miss.

Run as ``python benchmarks/level_effects.py [replications] [choices [part of a design's name]]``.
In every logit z and the factor g have no effect, and the slope of x is the same in groups that are
assigned at random.
With ``choices``, the models are conditional and nested logits among the alternatives a to d.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import special

import pseudor2 as pr

DESIGNS = {
    "independent": {"n": 400},
    "40 clusters": {"n": 800, "clusters": 40},
    "10 clusters": {"n": 400, "clusters": 10},
    "sampling weights": {"n": 800, "weighted": True},
    "rare events (about 35)": {"n": 1200, "intercept": -3.8},
}
MARKETS = {
    "conditional, 150 choosers": {"n": 150},
    "conditional, 30 clusters": {"n": 450, "clusters": 30},
    "conditional, sampling weights": {"n": 400, "weighted": True},
    "conditional, about 15 choose d": {"n": 500, "last": -2.4},
    "nested, 200 choosers": {"n": 200, "dissimilarity": 0.5},
    "nested, 30 clusters": {"n": 450, "dissimilarity": 0.5, "clusters": 30},
    "nested, sampling weights": {"n": 400, "dissimilarity": 0.5, "weighted": True},
}


def one_sample(rng, n, clusters=0, weighted=False, intercept=-0.5):
    """Whether each test rejects, and whether the interval for the slope of x misses it."""
    firm = np.arange(n) % max(clusters, 1)
    shared = rng.normal(size=(2, max(clusters, 1)))[:, firm] * (0.5 if clusters else 0)
    own = np.sqrt(0.75) if clusters else 1
    x, z = rng.normal(size=n), shared[0] + own * rng.normal(size=n)
    chance = special.expit(intercept + 0.7 * x)
    y = special.ndtr(shared[1] + own * rng.normal(size=n)) < chance
    groups = {"g": rng.choice(["a", "b"], n, p=[0.7, 0.3]), "third": rng.integers(3, size=n)}
    data = pd.DataFrame({"y": y, "x": x, "z": z, "firm": firm, **groups})
    weights = rng.lognormal(0, 0.6, n) if weighted else np.ones(n)
    options = {"cluster": "firm"} if clusters else {}
    options |= {"weights": weights, "weight_type": "sampling"} if weighted else {}
    frame = pr.marginal_effects(pr.fit("y ~ x + z + g", data, **options)).to_frame()
    truth = np.average(0.7 * chance * (1 - chance), weights=weights)
    crossed = pr.fit("y ~ x * C(third)", data, **options)
    gap = (
        pr.marginal_effects(crossed, variables="x", at={"third": [0, 1, 2]}).test_equal().to_frame()
    )
    apart = pr.marginal_effects(crossed, variables="x", by="third").test_equal().to_frame()
    return {
        "slope of z": frame["p"][1] < 0.05,
        "contrast of g": frame["p"][2] < 0.05,
        "equal, at=": gap["p"][0] < 0.05,
        "equal, by=": apart["p"][0] < 0.05,
        "interval of x": not frame["lower"][0] < truth < frame["upper"][0],
    }


def shares(utility, dissimilarity):
    """Each chooser's probabilities, where the alternatives c and d form a nest."""
    within = special.softmax(utility[:, 2:] / dissimilarity, axis=1)
    inclusive = dissimilarity * special.logsumexp(utility[:, 2:] / dissimilarity, axis=1)
    upper = special.softmax(np.column_stack([utility[:, :2], inclusive]), axis=1)
    return np.column_stack([upper[:, :2], upper[:, 2:] * within])


def one_market(rng, n, dissimilarity=1.0, clusters=0, weighted=False, last=0.0):
    """Whether a null attribute's test rejects, and whether intervals for d's share miss."""
    (cost, noise), income = rng.normal(size=(2, n, 4)), rng.normal(size=(n, 1))
    by_income, person = np.array([0, 0.3, -0.3, 0.2]), np.arange(n) % max(clusters, 1)
    utility = [0, 0.2, 0.2, last] - 0.7 * cost + by_income * income
    luck = rng.normal(size=n)
    if clusters:
        luck = np.sqrt(0.75) * luck + 0.5 * rng.normal(size=clusters)[person]
    picked = (special.ndtr(luck)[:, None] > shares(utility, dissimilarity).cumsum(axis=1)).sum(1)
    weights = rng.lognormal(0, 0.6, n) if weighted else np.ones(n)
    traits = {"chooser": np.arange(n), "income": income[:, 0], "person": person, "w": weights}
    data = pd.DataFrame({name: values.repeat(4) for name, values in traits.items()}).assign(
        mode=np.tile(list("abcd"), n),
        cost=cost.ravel(),
        noise=noise.ravel(),
        y=np.eye(4)[picked].ravel(),
    )
    options = {"groups": "chooser", "alternative": "mode", "case_specific": "~ income"}
    options |= {"cluster": "person"} if clusters else {}
    options |= {"weights": "w", "weight_type": "sampling"} if weighted else {}
    options |= {"nests": {"a": "a", "b": "b", "cd": ["c", "d"]}} if dissimilarity < 1 else {}
    model = pr.fit("y ~ cost + noise", data, family="conditional", **options)
    frame = pr.marginal_effects(model).to_frame().query("outcome == 'd'").set_index("variable")

    def misses(variable, move):
        up, down = (shares(utility + step * move, dissimilarity)[:, 3] for step in (1e-5, -1e-5))
        truth = np.average(up - down, weights=weights) / 2e-5
        return not frame["lower"][variable] < truth < frame["upper"][variable]

    return {
        "null attribute": frame["p"]["noise of d"] < 0.05,
        "own cost": misses("cost of d", -0.7 * np.eye(4)[3]),
        "cost of c": misses("cost of c", -0.7 * np.eye(4)[2]),
        "cost of a": misses("cost of a", -0.7 * np.eye(4)[0]),
        "income": misses("income", by_income),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", pr.Pseudor2Warning)
    count, rng = int(sys.argv[1]) if len(sys.argv) > 1 else 1000, np.random.default_rng(0)
    one, designs = (one_market, MARKETS) if "choices" in sys.argv else (one_sample, DESIGNS)
    print(f"Percent of {count:,} samples")
    for name, design in designs.items():
        if "".join(sys.argv[3:]) not in name:
            continue
        rates = pd.DataFrame([one(rng, **design) for _ in range(count)]).mean()
        print(name, (100 * rates).round(1).to_dict(), flush=True)
