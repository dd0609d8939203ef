"""`contrast`: the posterior of any expression in the group's parameters."""

import re

import numpy as np
import polars as pl
import xarray as xr
from scipy.special import expit, logit

from .diagnostics import refuse_unconverged
from .io.expressions import evaluate, parse
from .io.labels import spelling, spellings

FUNCTIONS = {"exp": np.exp, "log": np.log, "sqrt": np.sqrt, "abs": np.abs}
FUNCTIONS |= {"expit": expit, "logit": logit}
COLUMNS = {"contrast": str} | dict.fromkeys(["mean", "sd", "q5", "q95", "p_positive"], float)


def contrast(fit: xr.DataTree, *expressions: str) -> pl.DataFrame:
    """A row for each expression: contrast, mean, sd, q5, q95 and p_positive.

    A name, such as a_old, stands for that group mean on the sampler's scale. sd(a) is a group SD,
    and cor(a, t0) a correlation.
    """
    refuse_unconverged(fit)
    known = _quantities(fit["posterior"].to_dataset())
    rows = []
    for expression in expressions:
        draws = _evaluate(expression, known)
        q5, q95 = np.quantile(draws, [0.05, 0.95])
        summary = {"mean": draws.mean(), "sd": draws.std(ddof=1), "q5": q5, "q95": q95}
        rows.append({"contrast": expression} | summary | {"p_positive": np.mean(draws > 0)})
    return pl.DataFrame(rows, COLUMNS)


def _quantities(posterior: xr.Dataset) -> dict[str, np.ndarray]:
    mu, sigma = (posterior[name].values for name in ("theta_mu", "theta_sig"))
    names = spellings(posterior.indexes[posterior["theta_mu"].dims[-1]])
    known = {name: mu[..., k] for k, name in enumerate(names)}
    sd, parameters = np.sqrt(sigma.diagonal(axis1=-2, axis2=-1)), posterior.indexes["parameter"]
    varying = {i: spelling(name) for i, name in enumerate(parameters) if sd[..., i].any()}
    for i, name in varying.items():
        known[f"sd({name})"] = sd[..., i]
        for j, other in varying.items():
            correlation = sigma[..., i, j] / (sd[..., i] * sd[..., j])
            known[f"cor({name}, {other})"] = known[f"cor({name},{other})"] = correlation
    return known


def _evaluate(expression: str, known: dict[str, np.ndarray]) -> np.ndarray:
    """A name may hold any mark, so the known ones are found first, the longest first."""
    names = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    unquoted = rf"`[^`]*`|(?<![\w.])({names})(?![\w(])"
    text = re.sub(unquoted, lambda x: f"`{x[1]}`" if x[1] else x[0], spelling(expression))
    try:
        tree, variables = parse(text, FUNCTIONS)
        with np.errstate(all="ignore"):
            draws = evaluate(tree.body, FUNCTIONS | {key: known[x] for key, x in variables.items()})
        is_finite = np.isfinite(draws).all(axis=(0, 1))
    except KeyError, TypeError, ValueError:
        listed = ", ".join(name for name in known if not name.startswith("cor("))
        raise ValueError(
            f"'{expression}' must be arithmetic in the group's {listed} or their cor(x, y). "
            f"It may use {', '.join(FUNCTIONS)}."
        ) from None
    if not is_finite:
        raise ValueError(f"'{expression}' is not finite in every draw.")
    return np.asarray(draws, float)
