"""The model of a report on durations: in equations, in tables, and as a paper's methods."""

import numpy as np
import polars as pl
import xarray as xr

from scripts import stan
from scripts.pmwg.diagnostics import elements
from scripts.posterior import Bands
from scripts.prose import Prose, series, text
from scripts.report import shared_methods
from scripts.report.page import counted, listed
from scripts.report.tokens.study import Study

SDS = {
    "sigma": "Residual SD",
    "sd_speaker": "SD between speakers",
    "sd_word": "SD between words",
    "sd_pair": "SD between pairs",
    "sd_noise": "SD of the speakers' log residual SDs",
}


def equations(study: Study) -> Prose:
    """With the terms that the symbols stand for."""
    design, lexicon, has_own_noise = study.design, study.read.lexicon, study.model.own_noise
    mean = (
        r"x_n^\top \beta + z_n^\top u_i"
        + " + w_j" * bool(design.words)
        + " + p_k" * bool(design.pairs)
    )
    lines = [
        rf"\log d_n &\sim \text{{Normal}}(\mu_n,\ \sigma{'_i' * has_own_noise})",
        rf"\mu_n &= {mean}",
        r"u_i &\sim \text{Normal}(0,\ \Sigma)",
    ]
    own = " + ".join(dict.fromkeys(map(str, design.own.terms)))
    sentences = [
        f"The fixed terms $x_n$ are `{study.model.fixed}`.",
        f"Each speaker has correlated effects $u_i$ of their own for the terms $z_n$, `{own}`.",
    ]
    if design.words:
        lines.append(r"w_j &\sim \text{Normal}(0,\ \sigma_\text{word})")
        is_split = (lexicon.spans_contrast or lexicon.spans_contexts) and not lexicon.is_unrepeated
        sentences.append(
            f"Each word has an intercept $w_j${' in each of its settings' * is_split}."
        )
    if design.pairs:
        lines.append(r"p_k &\sim \text{Normal}(0,\ \sigma_\text{pair})")
        sentences.append(
            f"Each {_holder(study)} has one throughout, $p_k$, whose SD is that “between pairs”."
        )
    if has_own_noise:
        lines.append(r"\log \sigma_i &\sim \text{Normal}(\log \sigma,\ \sigma_\text{noise})")
    opening = "The duration $d_n$ of token $n$, by speaker $i$, is lognormal:"
    return Prose("\n\n".join([opening, shared_methods.aligned(lines), " ".join(sentences)]))


def _holder(study: Study) -> str:
    """What the model's pairs stand for."""
    return "pair" if study.read.lexicon.pairs or "word" not in study.read.columns else "word"


def coefficients(study: Study, fit: xr.DataTree) -> pl.DataFrame:
    """A row for each coefficient and each SD, with its prior and its estimate."""
    priors, posterior, rows = study.design.priors, fit["posterior"].dataset, []
    normals = zip(priors["prior_mean"], priors["prior_sd"], strict=True)
    for name, (mean, sd) in zip(study.design.fixed.names, normals, strict=True):
        draws = posterior["beta"].sel(coefficient=name)
        rows.append((name, f"Normal({mean:.3g}, {sd:g})", *study.interval.of(draws)))
    for name, meaning in SDS.items():
        if name in posterior:
            scales = np.atleast_1d(priors[f"prior_{name.removeprefix('sd_')}"])
            terms = (
                [f": {term}" for term in study.design.own.names] if name == "sd_speaker" else [""]
            )
            for term, scale, draws in zip(terms, scales, elements(posterior[name])[1], strict=True):
                prior = f"Half-t({priors['prior_df']:g}, {scale:g})"
                rows.append((meaning + term, prior, *study.interval.of(draws)))
    return pl.DataFrame(
        rows, ["Parameter", "Prior", *study.interval.headings.values()], orient="row"
    )


def methods(study: Study, fit: xr.DataTree, check: Bands, seed: int) -> Prose:
    """A paragraph for a paper."""
    read, design, priors = study.read, study.design, study.model.priors
    headers = [read.columns[study.compared]]
    headers += [
        read.columns[role]
        for role in ("language", "syllables", "rate")
        if role in design.fixed.variables
    ]
    groups = ["word"] * bool(design.words) + [_holder(study)] * bool(design.pairs)
    count = len(design.own.names) - 1
    slopes = f" and {counted(count, 'slope')}, which were correlated" * bool(count)
    sentences = [
        f"We modelled the log duration of {counted(len(study.tokens), 'vowel')} from "
        f"{counted(len(design.speakers), 'speaker')} by Bayesian mixed-effects regression on "
        f"{series(listed([header]) for header in [*headers, *read.predictors.values()])}.",
        shared_methods.exclusions(read.source),
        f"The fixed terms were {text(study.model.fixed)}.",
        f"Each speaker had an intercept{slopes}.",
        f"Each {' and each '.join(dict.fromkeys(groups))} had an intercept." * bool(groups),
        "Each speaker had a residual SD of their own." * study.model.own_noise,
        f"Intercepts had a normal prior about log({priors.typical:.0f} ms) with SD "
        f"{priors.intercept:g}, and other coefficients had normal priors about zero. SDs had "
        f"half-*t* priors with {priors.df:g} degrees of freedom, and correlations an "
        f"LKJ({priors.lkj:g}) prior [@lewandowski2009].",
        f"We sampled the posterior in Stan [@carpenter2017], by way of {shared_methods.SOFTWARE}, "
        "with no divergent transitions.",
        shared_methods.convergence(fit, seed, stan.mixing(fit["posterior"].to_dataset())),
        f"We report posterior medians and central {study.interval} intervals.",
        shared_methods.checked(check, check.has_failed),
    ]
    return Prose(" ".join(filter(None, sentences)))
