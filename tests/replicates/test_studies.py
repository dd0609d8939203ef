"""Chapter 4's studies."""

import numpy as np
import pytest
from scipy import stats

from scripts import pmwg, vowels
from scripts.cache.key import fingerprint
from scripts.replicates import lba_study, vowel_study


@pytest.mark.slow
def test_replicates_cover_the_truth_unless_the_fit_ignores_slopes():
    rng = np.random.default_rng(2)
    pair = vowels.design({"English": 1, "Italian": 1}, 1, rng)
    population = vowels.draw_prior(vowels.TIGHTER_PRIORS, pair, rng).isel(draw=0)
    population["sigma_participant"][:] = 0.1
    population["sigma"] = 0.1
    population, compared = population[vowels.POPULATION], vowel_study.voicing_effects

    def squared_errors(**priors):
        total = 0.0
        for seed in range(12):
            rng = np.random.default_rng(seed)
            true, cells = vowel_study.simulate(rng, 10, 40, (), population, compared)
            fit = vowel_study.fit(cells, seed, vowels.TIGHTER_PRIORS | priors, compared)
            draws = fit["posterior"]["English − Italian"]
            total += float((draws.mean() - true["English − Italian"]) / draws.std()) ** 2
        return total

    low, high = stats.chi2(12).interval(0.999)
    equal_slopes = [0.2, 1e-4, 1e-4, 1e-4, 1e-4]
    assert low < squared_errors() < high < squared_errors(prior_sigma_participant=equal_slopes)


def test_another_prior_makes_another_study(monkeypatch):
    before = fingerprint(lba_study.fit)
    monkeypatch.setattr(lba_study, "PRIOR", pmwg.Prior(sd=0.5))
    assert fingerprint(lba_study.fit) != before
