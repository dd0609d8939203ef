"""R's stream, the sums that stand for tokens, and simulation from the model."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats

from scripts import vowels

SEEDS = st.integers(0, 2**32 - 1)
quick = settings(max_examples=15, deadline=None, derandomize=True)


def study(seed, repeats=3):
    rng = np.random.default_rng(seed)
    tokens = vowels.design({"A": 2, "B": 3}, repeats, rng, ("B",))
    truth = vowels.draw_prior(vowels.TIGHTER_PRIORS, tokens, rng).isel(draw=0)
    return truth, vowels.predict(truth, tokens, rng).drop("draw"), rng


def test_normals_are_those_of_r():
    in_r = [-0.084586071371023794, 0.840400125597476122, -0.463482772187991221]
    np.testing.assert_allclose(vowels.RStream(8).rnorm(3), in_r, rtol=1e-15)


@quick
@given(SEEDS)
def test_cells_do_not_depend_on_the_order_of_tokens(seed):
    _, tokens, rng = study(seed)
    assert vowels.condense(tokens).equals(vowels.condense(tokens[rng.permutation(len(tokens))]))


@quick
@given(SEEDS, st.integers(1, 5))
def test_cells_give_the_likelihood_of_their_tokens(seed, repeats):
    truth, tokens, rng = study(seed, repeats)
    mean = vowels.predict(truth.assign(sigma=0.0), tokens, rng)["y"]
    direct = stats.norm.logpdf(tokens["y"], mean, 0.2).sum()
    from_cells = vowels.log_likelihood(truth.assign(sigma=0.2), vowels.condense(tokens))
    assert float(from_cells) == pytest.approx(direct, abs=1e-5)


@quick
@given(SEEDS, st.integers(1, 5))
def test_expanded_cells_keep_their_counts_and_rates(seed, repeats):
    _, tokens, rng = study(seed, repeats)
    cells, kept = vowels.condense(tokens), [*vowels.CELL, "n", "rate", "rate_rate"]
    again = vowels.condense(vowels.expand(cells, rng).with_columns(y=0.0))
    assert_frame_equal(again[kept], cells[kept], abs_tol=1e-8)


def test_a_prediction_adds_up_the_terms_by_name():
    truth, tokens, rng = study(1)
    token = tokens.filter(participant="B 2", syllables=1, voicing=1).head(1)
    own = truth["r_participant"].sel(participant="B 2")
    b, rate = truth.sel(language="B", mixed="B"), token["rate"].item()
    by_hand = sum(b[name] for name in vowels.COEFFICIENTS[:4]) + own[:4].sum()
    by_hand = by_hand + rate * (b["b_rate"] + own.sel(term="rate"))
    shuffled = truth.isel(term=[2, 0, 4, 1, 3], language=[1, 0]).assign(sigma=0.0)
    assert vowels.predict(shuffled, token, rng)["y"].item() == pytest.approx(float(by_hand))
    with pytest.raises(ValueError, match="lack one of these speakers"):
        vowels.predict(truth, token.with_columns(participant=pl.lit("new")), rng)


def test_ratios_and_durations_are_those_that_the_model_predicts():
    truth, tokens, rng = study(2)
    typical = truth.assign(sigma=0.0, r_participant=0 * truth["r_participant"])
    still = tokens.with_columns(rate=0.0).unique(vowels.CELL).sort(vowels.CELL)
    ms = vowels.quantiles(vowels.predict(typical, still, rng)).filter(percent=50)["ms"].to_numpy()
    np.testing.assert_allclose(vowels.voiceless(truth, tokens), ms[::2])
    np.testing.assert_allclose(vowels.ratios(truth, tokens), ms[1::2] / ms[::2])
    contexts = ["A disyllables", "B disyllables", "B monosyllables"]
    assert vowels.ratios(truth, tokens)["context"].values.tolist() == contexts
    y = vowels.predict(truth.assign(sigma=0.0), still.filter(syllables=0), rng)["y"].to_numpy()
    np.testing.assert_allclose(vowels.own_ratios(truth, tokens), np.exp(y[1::2] - y[::2]))


def test_draws_follow_the_priors():
    _, tokens, rng = study(3)
    draws = vowels.draw_prior(vowels.TIGHTER_PRIORS, tokens, rng, draws=5000)

    def lkj(shape):  # of one correlation among five variables
        return stats.beta(shape + 1.5, shape + 1.5, -1, 2).cdf

    voicing = draws.sel(term="voicing", language="B", participant="A 1")
    laws = [(pair, lkj(2)) for pair in draws["corr_participant"].T] + [
        (voicing["b_voicing"], stats.norm(0, 0.2).cdf),
        (voicing["sigma_participant"], lambda x: 2 * stats.t.cdf(x / 0.1, 10) - 1),
        (voicing["r_participant"] / voicing["sigma_participant"], stats.norm.cdf),
    ]
    assert min(stats.kstest(x.values, law).pvalue for x, law in laws) > 1e-3 / len(laws)
    assert stats.kstest(laws[0][0].values, lkj(0.5)).pvalue < 1e-6


def test_recruits_have_the_correlations_of_their_population():
    truth, _, rng = study(4)
    crowd = vowels.design({"A": 4000}, 1, rng)
    effects = vowels.recruit(truth[vowels.POPULATION], crowd, rng)["r_participant"].values
    found = np.arctanh(np.corrcoef(effects.T)[*vowels.LOWER])
    wanted = np.arctanh(truth["corr_participant"].values)
    assert np.abs(found - wanted).max() < 4 / np.sqrt(4000) < np.abs(found - wanted[::-1]).max()


def test_a_language_of_monosyllables_has_no_syllable_terms():
    tokens = study(5)[1].with_columns(
        syllables=pl.when(language="A").then(1).otherwise("syllables")
    )
    data = vowels.stan_data(tokens)
    assert (data["M"], data["mixed"]) == (1, [2])
    assert sum(data["syllables"]) == len(tokens.filter(language="B", syllables=1))


def test_one_participant_may_not_speak_two_languages():
    with pytest.raises(ValueError, match="two languages"):
        vowels.stan_data(study(6)[1].with_columns(participant=1))
