"""The row-by-row program and the marginal one define the same posterior.

Given the population's parameters, the row-by-row log density is quadratic in the standard normals
`z`. So its own gradients give, exactly, its integral over `z` and the speakers' conditional law.
"""

import cmdstanpy
import numpy as np
import polars as pl
import pytest
from scipy import stats

from scripts import stan, vowels

DESIGNS = {
    "as the real data": ({"A": 2, "B": 2, "C": 1}, ("A",)),
    "two mixed languages": ({"A": 1, "B": 2, "C": 2}, ("B", "C")),
    "one language, no monosyllables": ({"A": 3}, ()),
}


def study(name, rng):
    """Ragged tokens: unequal cells, some missing, and a speaker with a single token."""
    speakers, mixed = DESIGNS[name]
    tokens = vowels.design(speakers, 4, rng, mixed)
    tokens = tokens.filter(pl.Series(rng.random(len(tokens)) < 0.7))
    tokens = pl.concat([tokens, tokens.tail(1).with_columns(participant=pl.lit("terse"))])
    return vowels.predict(vowels.draw_prior(vowels.TIGHTER_PRIORS, tokens, rng), tokens, rng)


def population(data, rng):
    """Parameter values, with SDs unequal and correlations strong enough to expose a transpose."""
    root = np.tril(rng.normal(size=(5, 5)), -1) + np.eye(5)
    return {
        "intercept": rng.normal(4.6, 0.3, data["L"]),
        "b_voicing": rng.normal(0, 0.2, data["L"]),
        "b_syllables": rng.normal(0, 0.2, data["M"]),
        "b_voicing_syllables": rng.normal(0, 0.2, data["M"]),
        "b_rate": rng.normal(0, 0.1),
        "sigma": rng.uniform(0.1, 0.3),
        "sigma_participant": rng.uniform(0.02, 0.4, 5),
        "L_participant": root / np.linalg.norm(root, axis=1, keepdims=True),
    }


def freed(values, data):
    """The same values as the marginal program takes them, with the SDs on its own scale."""
    rest = {name: value for name, value in values.items() if name != "sigma_participant"}
    return rest | {"free_sd": vowels.free_sd(values["sigma_participant"], data)}


def marginal_density(data, values):
    """Stan's log density, carried to the row-by-row program's log SDs by a numerical Jacobian."""
    up, down = (
        vowels.free_sd(values["sigma_participant"] * np.exp(h), data) for h in (1e-5, -1e-5)
    )
    stretch = np.log((up - down) / 2e-5).sum()
    return log_density(vowels.MARGINAL, data, freed(values, data))[0] + stretch


def log_density(program, data, values):
    """Stan's log density, and its gradient in `z` with a row for each speaker."""
    with cmdstanpy.disable_logging():
        result = stan.build(program).log_prob(values, data, sig_figs=17)
    return result["lp__"].item(), result.filter(regex=r"z\W").to_numpy().reshape(-1, 5)


def integrate(data, values, rng):
    """The row-by-row density's log integral over `z`, and each speaker's mean and covariance."""

    def at(z):
        return log_density(vowels.ROW_BY_ROW, data, values | {"z": z.T})

    zero = np.zeros((data["P"], 5))
    height, slope = at(zero)
    precision = np.stack([slope - at(zero + unit)[1] for unit in np.eye(5)], axis=1)
    z = rng.normal(size=zero.shape)
    quadratic = height + (slope * z).sum() - np.einsum("pi,pij,pj", z, precision, z) / 2
    assert at(z)[0] == pytest.approx(quadratic, abs=1e-7)

    covariance = np.linalg.inv(precision)
    mean = np.einsum("pij,pj->pi", covariance, slope)
    integral = height + (slope * mean).sum() / 2 + np.linalg.slogdet(covariance)[1].sum() / 2
    return integral, mean, covariance


def from_the_equations(tokens, priors, values):
    """The log posterior as chapter 1 writes it, with SciPy and the Jacobians left aside."""
    names, total = vowels.coords(tokens), 0.0
    root = values["sigma_participant"][:, None] * values["L_participant"]
    for own in tokens.partition_by("participant"):
        language = own["language"][0]
        at = names["language"].index(language)
        beta = np.array([values["intercept"][at], values["b_voicing"][at], 0, 0, values["b_rate"]])
        if language in names["mixed"]:
            at = names["mixed"].index(language)
            beta[2:4] = values["b_syllables"][at], values["b_voicing_syllables"][at]
        v, s, rate, y = own["voicing", "syllables", "rate", "y"].to_numpy().T
        Z = np.column_stack([np.ones(len(own)), v, s, v * s, rate])
        covariance = Z @ root @ root.T @ Z.T + values["sigma"] ** 2 * np.eye(len(own))
        total += stats.multivariate_normal.logpdf(y, Z @ beta, covariance)
    for k, name in enumerate(vowels.COEFFICIENTS):
        total += np.sum(
            stats.norm.logpdf(values[name], priors["prior_mean"][k], priors["prior_sd"][k])
        )
    for name in ("sigma", "sigma_participant"):
        total += np.sum(
            stats.t.logpdf(values[name], priors["prior_df"], 0, priors[f"prior_{name}"])
        )
    powers = 2 * priors["prior_lkj"] + 2 - np.arange(5)  # LKJ, on the Cholesky factor
    return total + powers @ np.log(np.diag(values["L_participant"]))


@pytest.mark.parametrize("name", DESIGNS)
def test_the_marginal_density_is_the_integral_of_the_other(name):
    rng = np.random.default_rng(1)
    tokens = study(name, rng)
    rows = vowels.stan_data(tokens) | vowels.TIGHTER_PRIORS
    cells = vowels.stan_data(vowels.condense(tokens)) | vowels.TIGHTER_PRIORS
    points = [population(rows, rng) for _ in range(3)]
    integrals = np.array([integrate(rows, values, rng)[0] for values in points])
    marginals = np.array([marginal_density(cells, values) for values in points])
    assert np.ptp(integrals - marginals) < 1e-6 < 1 < np.ptp(marginals)


@pytest.mark.parametrize("priors", [vowels.PRIORS, vowels.TIGHTER_PRIORS])
def test_the_marginal_density_is_that_of_the_equations(priors):
    rng = np.random.default_rng(2)
    tokens = study("two mixed languages", rng)
    cells = vowels.stan_data(vowels.condense(tokens)) | priors
    gaps = []
    for values in (population(cells, rng) for _ in range(3)):
        with cmdstanpy.disable_logging():
            ours = stan.build(vowels.MARGINAL).log_prob(
                freed(values, cells), cells, jacobian=False, sig_figs=17
            )
        gaps.append(ours["lp__"].item() - from_the_equations(tokens, priors, values))
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("name", DESIGNS)
def test_speaker_effects_follow_the_row_by_row_conditional(name):
    rng, draws = np.random.default_rng(3), 3000
    tokens = study(name, rng)
    rows = vowels.stan_data(tokens) | vowels.PRIORS
    values = population(rows, rng)
    _, mean, covariance = integrate(rows, values, rng)

    def hold(program, data, inits, draws):
        with cmdstanpy.disable_logging():
            return stan.build(program).sample(
                data, inits=inits, chains=1, seed=1, iter_warmup=0, iter_sampling=draws,
                adapt_engaged=False, fixed_param=True, show_progress=False, sig_figs=12,
            )  # fmt: skip

    root = values["sigma_participant"][:, None] * values["L_participant"]
    stated = hold(vowels.ROW_BY_ROW, rows, values | {"z": mean.T}, 1).stan_variable("r_participant")
    np.testing.assert_allclose(stated[0], mean @ root.T, atol=1e-9)

    cells = vowels.stan_data(vowels.condense(tokens)) | vowels.PRIORS
    drawn = hold(vowels.MARGINAL, cells, freed(values, cells), draws)
    sds = drawn.stan_variable("sigma_participant")[0]
    np.testing.assert_allclose(sds, values["sigma_participant"], atol=1e-9)
    correlations = (values["L_participant"] @ values["L_participant"].T)[*vowels.LOWER]
    np.testing.assert_allclose(drawn.stan_variable("corr_participant")[0], correlations, atol=1e-9)

    def worst_error(root):
        """In standard errors, over the moments of what should be independent standard normals."""
        z = drawn.stan_variable("r_participant") @ np.linalg.inv(root).T - mean
        whitener = np.linalg.inv(np.linalg.cholesky(covariance))
        white = np.einsum("pij,dpj->dpi", whitener, z).reshape(draws, -1)
        identity = np.eye(white.shape[1])
        second = (white.T @ white / draws - identity) / np.sqrt(1 + identity)
        return max(np.abs(white.mean(0)).max(), np.abs(second).max()) * np.sqrt(draws)

    limit = stats.norm.isf(1e-3 / (5 * rows["P"]) ** 2)
    assert worst_error(root) < limit < worst_error(root.T)
