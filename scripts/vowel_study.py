"""One replicate of a vowel study: simulate it, then fit it with one short chain."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import xarray as xr

from scripts import stan, vowels

ONE_SHORT_CHAIN: dict[str, Any] = {
    "chains": 1,
    "iter_warmup": 100,
    "adapt_init_phase": 15,
    "adapt_metric_window": 60,
    "adapt_step_size": 25,
    "adapt_delta": 0.8,
    "iter_sampling": 300,
    "min_ess": 100,
    "max_rhat": 1.05,  # of the chain's halves, which at 100 effective draws differ by chance
    "show": False,
}


@dataclass(frozen=True)
class VowelStudy:
    """English against Italian, with `speakers` of each and `repeats` tokens in each condition.

    The population is `truth`, or else is drawn anew from `priors`; the speakers are always new.
    English has monosyllables too if `monosyllables`. The fit assumes `priors`, but with
    `equal_slopes` it wrongly holds that speakers differ in their intercepts alone. `everything`
    chooses between all of `quantities` and the two voicing effects with their difference, which
    cost less. A study carries its Stan program, so it runs where the file is absent.
    """

    speakers: int = 8
    repeats: int = 10
    truth: xr.Dataset | None = None
    priors: Mapping[str, Any] = field(default_factory=vowels.TIGHTER_PRIORS.copy)
    monosyllables: bool = True
    equal_slopes: bool = False
    everything: bool = True
    program: str = field(default_factory=vowels.MARGINAL.read_text, repr=False)

    def simulate(self, rng: np.random.Generator) -> tuple[xr.Dataset, pl.DataFrame]:
        """The true `quantities` of one new study, and its cells."""
        speakers = {"English": self.speakers, "Italian": self.speakers}
        tokens = vowels.design(speakers, self.repeats, rng, ("English",) * self.monosyllables)
        if self.truth is None:
            truth = vowels.draw_prior(self.priors, tokens, rng).isel(draw=0)
        else:
            truth = vowels.recruit(self.truth[vowels.POPULATION], tokens, rng)
        cells = vowels.condense(vowels.predict(truth, tokens, rng))
        return self.quantities(truth, cells), cells

    def fit(self, cells: pl.DataFrame, rng: np.random.Generator) -> xr.DataTree:
        """At least 100 effective draws of each of the `quantities`, or `stan.NotConverged`."""
        data = vowels.stan_data(cells) | dict(self.priors)
        data["draw_effects"] = int(self.everything)
        if self.equal_slopes:
            data["prior_sigma_participant"] = [data["prior_sigma_participant"][0], *[1e-4] * 4]
        settings = vowels.settings(cells) | ONE_SHORT_CHAIN
        sds = np.minimum(data["prior_sigma_participant"], 0.2) / 2  # never from the truth
        settings["inits"] |= {"free_sd": vowels.free_sd(sds, data), "L_participant": np.eye(5)}
        derive = partial(self.quantities, cells=cells)
        seed = int(rng.integers(2**31))
        return stan.sample(self.program, data, seed=seed, derive=derive, **settings)

    def quantities(self, parameters: xr.Dataset, cells: pl.DataFrame) -> xr.Dataset:
        """What is compared with the truth: scalars in log ms, under names fit for a plot."""

        def pick(name: str, **label: str) -> xr.Variable:
            ((dim, value),) = label.items()
            return parameters[name].variable.isel({dim: parameters.indexes[dim].get_loc(value)})

        english, italian = (pick("b_voicing", language=name) for name in ("English", "Italian"))
        found = {
            "voicing, English": english,
            "voicing, Italian": italian,
            "English − Italian": english - italian,
        }
        if self.everything:
            own = parameters["r_participant"].sel(term="voicing", participant="English 1")
            found |= {
                "intercept, English": pick("intercept", language="English"),
                "rate": parameters["b_rate"].variable,
                "residual SD": parameters["sigma"].variable,
                "speaker SD, intercept": pick("sigma_participant", term="intercept"),
                "speaker SD, voicing": pick("sigma_participant", term="voicing"),
                "correlation, intercept & voicing": pick(
                    "corr_participant", pair="intercept & voicing"
                ),
                "correlation, voicing & rate": pick("corr_participant", pair="voicing & rate"),
                "one speaker's voicing": own.variable,
                "log-likelihood": vowels.log_likelihood(parameters, cells).variable,
            }
        return xr.Dataset(found, parameters["sigma"].coords)
