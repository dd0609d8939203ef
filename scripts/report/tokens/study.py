"""A study of durations from a report's options: its model, and the comparisons that it can make."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from itertools import chain, combinations
from typing import Any

import numpy as np
import polars as pl
import xarray as xr

from scripts import vowels, words
from scripts.durations import Durations
from scripts.pmwg.io.columns import DataError
from scripts.pmwg.io.labels import levels
from scripts.report.interval import Interval
from scripts.report.options import from_text
from scripts.vowels.effects import summary_quantiles
from scripts.words.effects import Posterior, contrast_weights
from scripts.words.predictors import Typed, read_terms

IS_HEADLINE = pl.col("baseline") == pl.col("baseline").first().over("context")


class Study:
    """The tokens with labels for codes, and a model of them.

    `compared` is the column of the contrast. A `context` is a language, a length of word and a
    label of any predictor that is crossed with the contrast. Each has an effect of its own.
    """

    def __init__(
        self,
        read: Durations,
        priors: str | Mapping[str, Any] = "wide",
        slopes: Typed = "all",
        noise: str = "shared",
        interval: object = 90,
    ) -> None:
        if noise not in ("shared", "speaker"):
            raise ValueError(f"Set noise to 'shared' or 'speaker', not {noise!r}.")
        self.read, self.levels, self.interval = read, read.levels, Interval.read(interval)
        self.compared = "contrast" if "contrast" in read.columns else "voicing"
        self.tokens = self._labelled_tokens()
        self.model = words.Model(
            self._formula(read.terms),
            self._formula(self._varying(slopes)),
            own_noise=noise == "speaker",
            priors=self._priors(priors),
        )
        self.design = words.Design(self.model, self.tokens)
        self.comparisons = self._comparisons()

    def ratios(self, posterior: Posterior, of_these_words: bool = False) -> xr.DataArray:
        """Duration at a `level` over that at a `baseline`, for each row of `comparisons`."""
        found = []
        for (level, baseline), rows in _by_levels(self.comparisons):
            at, before = {self.compared: level}, {self.compared: baseline}
            log_ratio = words.contrast(posterior, self.design, at, before, "context")
            if of_these_words and self.design.words:
                log_ratio += words.words_share(posterior, self.design, at, before, "context")
            found.append(log_ratio.sel(context=rows["context"].to_list()))
        labels = {x: ("context", self.comparisons[x].to_list()) for x in ("level", "baseline")}
        return xr.ufuncs.exp(xr.concat(found, "context")).assign_coords(labels).rename("ratio")

    def in_ms(self, posterior: Posterior) -> list[tuple[xr.DataArray, xr.DataArray]]:
        """For each of the `comparisons`, a typical duration at its baseline and at its level."""
        at = {level: {self.compared: level, "rate": 0} for level in self.levels}
        typical = {
            x: xr.ufuncs.exp(words.expected(posterior, self.design, at[x], "context")) for x in at
        }
        return [
            (typical[baseline].sel(context=context), typical[level].sel(context=context))
            for context, level, baseline in self.comparisons.rows()
        ]

    def headline(self, ratios: xr.DataArray) -> xr.DataArray:
        """Those against the first level that their context has, which is as a rule the baseline."""
        return ratios.isel(context=self.comparisons.select(IS_HEADLINE).to_numpy().ravel())

    def differences(self, ratios: xr.DataArray) -> pl.DataFrame:
        """Between each two contexts that make the same headline comparison."""
        found = []
        for (level, baseline), _ in _by_levels(self.comparisons.filter(IS_HEADLINE)):
            is_same = (ratios["level"] == level) & (ratios["baseline"] == baseline)
            rows = vowels.differences(ratios.isel(context=is_same.values), self.interval.width)
            found.append(rows.with_columns(level=pl.lit(level), baseline=pl.lit(baseline)))
        return pl.concat(found)

    def own_effects(self, posterior: Posterior) -> pl.DataFrame:
        """The headline comparisons for each speaker who said both of their levels."""
        speakers = self.tokens.select("participant", pl.col("language").cast(str), "speaker")
        speakers, found = speakers.unique(maintain_order=True), []
        for (level, baseline), rows in _by_levels(self.comparisons.filter(IS_HEADLINE)):
            said = self.tokens.filter(pl.col("context").is_in(rows["context"].implode()))
            at, before = ({self.compared: x, "syllables": 0} for x in (level, baseline))
            log_ratio = words.own_contrast(posterior, self.design, at, before, said)
            own = vowels.lengthening(xr.ufuncs.exp(log_ratio), self.interval.width)
            for label in (level, baseline):
                own = own.join(said.filter(pl.col(self.compared) == label), "participant", "semi")
            own = speakers.join(own, "participant", maintain_order="left")
            found.append(own.with_columns(level=pl.lit(level), baseline=pl.lit(baseline)))
        return pl.concat(found).drop_nans("median")

    def other_effects(self, posterior: Posterior) -> pl.DataFrame:
        """Per cent longer by each predictor, averaged over the tokens, or null if unknowable."""
        has_rate = self.tokens["rate"].n_unique() > 1
        headers = ({"rate": self.read.columns["rate"]} if has_rate else {}) | self.read.predictors
        rows, quantiles = [], summary_quantiles(self.interval.width)
        for name, header in headers.items():
            changes: dict[str, tuple[Any, Any]] = {"one SD more": (pl.col(name) + 1, pl.col(name))}
            if not self.tokens[name].dtype.is_numeric():
                first, *others = levels(self.tokens[name])
                changes = {f"{label}, against {first}": (label, first) for label in others}
            for change, (value, baseline) in changes.items():
                log_ratio = words.contrast(posterior, self.design, {name: value}, {name: baseline})
                percent = 100 * np.expm1(log_ratio.values)
                limits = np.quantile(percent, list(quantiles.values()))
                rows.append((header, change, *limits, np.heaviside(percent, 0).mean()))
        schema = {"predictor": str, "change": str} | dict.fromkeys(
            [*quantiles, "p_positive"], float
        )
        return pl.DataFrame(rows, schema, orient="row").fill_nan(None)

    def _labelled_tokens(self) -> pl.DataFrame:
        """`syllables` stays 1 only in a language with words of both lengths."""
        tokens = self.read.tokens
        parts = [vowels.in_words(tokens.with_columns(voicing=0))["context"]]
        for name in self.read.crossed:
            parts.append(f"{self.read.predictors[name]} " + tokens[name].cast(pl.String))
        label = pl.col("voicing").replace_strict(range(len(self.levels)), self.levels)
        is_mixed = pl.col("syllables").n_unique().over("language") > 1
        return tokens.with_columns(
            pl.col("language").cast(pl.Enum(levels(tokens["language"]))),
            label.cast(pl.Enum(self.levels)).alias(self.compared),
            syllables=pl.col("syllables") * is_mixed,
            context=pl.concat_str(parts, separator=", "),
        )

    def _formula(self, further: list[list[str]]) -> str:
        """Chapter 2's terms, as far as the tokens have them, and then these."""
        terms, contexts = [self.compared], []
        if self.tokens["syllables"].sum():
            terms += ["syllables", f"{self.compared}:syllables"]
            contexts.append("syllables")
        if self.tokens["language"].n_unique() > 1:
            terms = ["0", "language", *(f"language:{term}" for term in terms)]
            contexts.append("language")
        if self.tokens["rate"].n_unique() > 1:
            terms.append("rate")
        for term in further:  # with every part of an interaction that is not there already
            if set(term) & set(self.read.crossed) and self.compared in term:
                term = list(dict.fromkeys([*term, *contexts]))
            parts = chain(*(combinations(term, size + 1) for size in range(len(term))))
            terms += [":".join(x) for x in parts if set(x) & {"rate", *self.read.predictors}]
        return " + ".join(dict.fromkeys(terms))

    def _varying(self, slopes: Typed) -> list[list[str]]:
        """The further terms that each speaker has a slope of their own for."""
        if slopes == "all":
            return self.read.terms
        listed, _ = read_terms(self.read.source, slopes)
        headers = {self.read.source.headers[column] for column in chain(*listed)}
        if unknown := headers - {*self.read.predictors.values(), *self.read.columns.values()}:
            raise ValueError(f"'{min(unknown)}' is in slopes. Add it to predictors too.")
        left_out = {name for name, header in self.read.predictors.items() if header not in headers}
        return [[name for name in term if name not in left_out] for term in self.read.terms]

    def _priors(self, given: str | Mapping[str, Any]) -> words.Priors:
        named = {
            "wide": words.Priors(),
            "tighter": words.Priors.like(vowels.TIGHTER_PRIORS, self.compared),
            "original": words.Priors.like(vowels.PRIORS, self.compared),
        }
        if isinstance(given, str) and given in named:
            return named[given]
        values = from_text(given, None) if isinstance(given, str) else given
        known = [field.name for field in fields(words.Priors)]
        if not isinstance(values, Mapping) or values.keys() - known:
            raise ValueError(
                f"Set priors to {', '.join(named)} or values such as {{effect: 0.5}}, not "
                f"{given!r}. The names are {', '.join(known)}."
            )
        priors = replace(named["wide"], **values)
        factors = [self.compared, "syllables", "rate", *self.read.predictors]
        for term in (*priors.effects, *priors.slopes):
            if not {name.strip() for name in term.split(":")} <= set(factors):
                raise ValueError(f"The priors' term '{term}' must be made of {', '.join(factors)}.")
        return priors

    def _comparisons(self) -> pl.DataFrame:
        """Each context with each two levels that it has, those against the baseline first."""
        contexts, rows = levels(self.tokens["context"]), []
        present = set(self.tokens.select("context", self.compared).unique().rows())
        for baseline, level in combinations(self.levels, 2):
            values = {self.compared: level}, {self.compared: baseline}
            weights = contrast_weights(self.design.fixed, self.tokens, *values, "context")
            for context, is_known in zip(contexts, np.isfinite(weights).all(axis=1), strict=True):
                if not {(context, level), (context, baseline)} <= present:
                    continue
                if not is_known:
                    raise DataError(
                        f"{self.read.source.name}: in {context}, the effect of '{level}' against "
                        f"'{baseline}' cannot be told from those of the predictors. Leave out the "
                        f"one that gives '{self.read.columns[self.compared]}' away."
                    )
                rows.append((context, level, baseline))
        if not rows:
            raise DataError(
                f"{self.read.source.name}: no label of the predictors has two levels of "
                f"'{self.read.columns[self.compared]}' to compare. Cross it with another predictor."
            )
        return pl.DataFrame(rows, ["context", "level", "baseline"], orient="row")


def _by_levels(comparisons: pl.DataFrame) -> Iterable[tuple[tuple[Any, ...], pl.DataFrame]]:
    return comparisons.group_by("level", "baseline", maintain_order=True)
