"""The Bayesian method: priors, the sampler, and what is made from its draws."""
