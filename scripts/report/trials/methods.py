"""The model of a report on response times: in equations, in tables, and as a paper's methods."""

import numpy as np
import polars as pl
import xarray as xr
from scipy.special import ndtri

from scripts import pmwg
from scripts.pmwg.models.links import LINKS, to_natural
from scripts.pmwg.models.process import Process
from scripts.prose import Prose, series, text
from scripts.report import page, shared_methods
from scripts.report.interval import Interval
from scripts.report.page import counted
from scripts.report.trials import answer
from scripts.report.trials.models import Study
from scripts.response_times.predictive import Check
from scripts.response_times.summaries import coefficients

CITATIONS = {
    "LBA": "brown2008",
    "RDM": "tillman2020",
    "LNR": "heathcote2012",
    "DDM": "ratcliff1978",
}
RACE = r"Each response $k$ has an accumulator, which arrives at time $T_k$. The first responds:"
FIRST = r"\text{RT} &= t_0 + \min_k T_k"
PROCESSES = {
    "LBA": [
        r"T_k &= (A + b - S_k) / D_k",
        r"S_k &\sim \text{Uniform}(0, A)",
        r"D_k &\sim \text{Normal}(v_k, s_v),\ D_k > 0",
        FIRST,
    ],
    "RDM": [
        r"dX_k &= v_k\,dt + s\,dW_k",
        r"X_k(0) &\sim \text{Uniform}(0, A)",
        r"T_k &= \min\{t : X_k(t) = A + b\}",
        FIRST,
    ],
    "LNR": [r"\log T_k &\sim \text{Normal}(m_k, s)", FIRST],
    "DDM": [
        r"dX &= D\,dt + dW,\quad X(0) = a\,z",
        r"D &\sim \text{Normal}(v, s_v)",
        r"\text{RT} &= t_0 + \min\{t : X(t) \in \{0, a\}\}",
    ],
}
POPULATION = [
    r"g(\theta_{ij}) &= x_{ij}^\top \alpha_i",
    r"\alpha_i &\sim \text{Normal}(W_i\,\mu,\ \Sigma)",
]


def equations(study: Study) -> Prose:
    """Of one trial, of the contaminants, and of the group."""
    model, responses = study.model, study.likelihood.responses
    kind, opening = type(model).__name__, RACE
    if not model.IS_RACE:
        lower, upper = (page.listed([label]) for label in responses)
        opening = f"Evidence $X$, with noise $W$, moves to 0 for {lower} or to $a$ for {upper}:"
    paragraphs = [opening, shared_methods.aligned(PROCESSES[kind])]
    if model.stimulus and not model.IS_RACE:
        paragraphs.append(
            "The sign of $v$ is reversed where the lower response is the correct one."
        )
    if "sz" in model.families:
        paragraphs.append(
            r"From trial to trial, the start is uniform over $z \pm s_z \min(z, 1 - z)$, and the "
            r"non-decision time from $t_0$ to $t_0 + s_{t0}$."
        )
    if model.contaminant:
        share = model.contaminant
        stray = rf"\frac{{{share:g}}}{{{len(responses)}\,(1 + t)^2}}"
        paragraphs += [
            "A few trials are contaminants, or stray responses. So if $f$ is the density of the "
            "process above, that of the response $r$ at the time $t$ is",
            rf"$$p(r, t) = {1 - share:g}\, f(r, t) + {stray}.$$",
        ]
    paragraphs += [
        " ".join(_recording(model)),
        r"Each parameter $\theta$ has a link $g$ (@tbl-families). On trial $j$, subject $i$'s "
        r"value of it depends on their effects $\alpha_i$ and on the trial's conditions $x_{ij}$. "
        r"Subjects vary about the group's coefficients $\mu$, and $W_i$ holds what is constant "
        "within one, such as their group:",
        shared_methods.aligned(POPULATION),
    ]
    return Prose("\n\n".join(paragraphs))


def _recording(model: Process) -> list[str]:
    def limit(value: object) -> str:
        if isinstance(value, str):
            return f"each trial's {page.listed([value])}"
        return f"{value:g} s" if isinstance(value, int | float) else "the end of each group's times"

    sentences = []
    if model.deadline:
        sentences.append(f"Trials with no response by {limit(model.deadline)} were censored.")
    if model.withheld is not None:
        sentences.append(f"The response {page.listed([model.withheld])} leaves no record.")
    ends = zip(("below", "above"), model.trimmed or (None, None), strict=True)
    if cuts := [f"{side} {limit(end)}" for side, end in ends if end]:
        sentences.append(f"The likelihood was truncated {series(cuts)}, as the trials were.")
    if model.resolution:
        sentences.append(f"It was averaged over the clock's step of {model.resolution:g} s.")
    return sentences


def parameters(study: Study) -> pl.DataFrame:
    """A row for each family: its meaning, its link and what it depends on."""
    design, rows = study.likelihood.design, []
    for family, coding in design.codings.items():
        names = [
            {"resp": "the response", "match": "the response's match to the stimulus"}.get(x, x)
            for x in design.families[family].varies_by
        ]
        formula = [study.model.formula[family]] if family in study.model.formula else []
        parts = [", ".join(formula + names)]
        parts += [f"{effect.name} is fixed at {value:g}" for effect, value in coding.fixed.items()]
        shared = [one.name for one in design.parameters[design.varying :] if one.family == family]
        parts += [f"all subjects share {name}" for name in shared]
        link = LINKS[coding.link] if coding.parameters else None
        meaning = study.model.PARAMETERS[family].meaning
        rows.append((family, meaning, link, "; ".join(filter(None, parts)) or None))
    return pl.DataFrame(
        rows, dict.fromkeys(["Parameter", "Meaning", "Link", "Design"], str), orient="row"
    )


def priors(study: Study, fit: xr.DataTree) -> pl.DataFrame:
    """A row for each of the group's coefficients."""
    design, prior = study.likelihood.design, pmwg.prior_of(fit).bind(study.likelihood)
    means = design.means
    mean, sd = prior.mean[means.adjustments :], prior.sd[means.adjustments :]
    low, high = to_natural(mean + np.outer(ndtri([0.025, 0.975]), sd), design.links(means.named))
    scales = dict(zip(study.likelihood.parameters, prior.scale, strict=False))  # none if shared
    bears_on = coefficients(study.likelihood)["parameter"]
    return pl.DataFrame({
        "Coefficient": study.likelihood.coefficients,
        "Mean": mean,
        "SD": sd,
        "2.5%": low,
        "97.5%": high,
        "Scale": pl.Series(map(scales.get, bears_on), dtype=pl.Float64),
    })  # fmt: skip


def models(study: Study, compared: pl.DataFrame) -> pl.DataFrame:
    """The comparison, with each model's design and headings for a reader."""
    designs = {name: answer.in_short(one.model) for name, one in study.candidates.items()}
    headings = {"log_bayes_factor": "Log Bayes factor", "log_bayes_factor_se": "SE"}
    headings |= {"elpd_diff": "LOO difference", "elpd_diff_se": "LOO SE", "high_k": "Unreliable"}
    shown = [pl.col(name).alias(x) for name, x in headings.items() if name in compared.columns]
    return compared.select(Model="model", Design=pl.col("model").replace_strict(designs)).hstack(
        compared.select(shown)
    )


def methods(
    study: Study,
    fit: xr.DataTree,
    check: Check,
    compared: pl.DataFrame | None,
    seed: int,
    interval: Interval,
) -> Prose:
    """A paragraph for a paper."""
    model, kind, design = study.model, type(study.model).__name__, study.likelihood.design
    mixing, subjects = pmwg.diagnose(fit), len(study.likelihood.subjects)
    sentences = [
        f"We fitted a hierarchical {answer.NAMES[kind]} [@{CITATIONS[kind]}] to "
        f"{counted(len(study.trials), 'trial')} from {counted(subjects, 'subject')}.",
        shared_methods.exclusions(study.table),
        f"We let {allowed}." if (allowed := answer.differences(study)) else "",
        answer.by_accumulator(model).strip(),
        *(f"We fixed {text(effect.name)} at {value:g}." for effect, value in design.fixed.items()),
        f"We treated {100 * model.contaminant:g}% of trials as contaminants."
        * bool(model.contaminant),
        *_recording(model),
        f"Each subject had {counted(design.varying, 'parameter')}, multivariate normal on the log, "
        "logit or identity scale. The group's means had normal priors, and its covariance had the "
        f"prior of @huang2013 with {pmwg.prior_of(fit).df:g} degrees of freedom.",
        "We sampled the posterior by Particle Metropolis within Gibbs [@gunawan2020] with further "
        f"Metropolis–Hastings moves, as implemented in {shared_methods.SOFTWARE}.",
        shared_methods.convergence(fit, seed, mixing),
        f"We report posterior medians and central {interval} intervals.",
        shared_methods.checked(check.quantiles, check.has_failed),
    ]
    if compared is not None:
        by = ["leave-one-out cross-validation with Pareto smoothing [@vehtari2024]"]
        if "log_bayes_factor" in compared.columns:
            by.insert(0, "Bayes factors from bridge sampling [@meng1996; @tran2021]")
        sentences.append(f"We compared {len(compared)} models by {' and by '.join(by)}.")
    return Prose(" ".join(filter(None, sentences)))
