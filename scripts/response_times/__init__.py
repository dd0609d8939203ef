"""What follows from a fit of response times: its effects in natural units, and checks of its fit.

check = response_times.check(fit)
response_times.plot_distributions(check)
"""

from scripts.posterior import beside
from scripts.report.trials.study import read_prior, read_study
from scripts.response_times.design_effects import effects
from scripts.response_times.figures import (
    plot_distributions,
    plot_quantile_probability,
    plot_quantiles,
    plot_shares,
)
from scripts.response_times.predictive import PERCENTS, check, quantiles, replicas
from scripts.response_times.summaries import (
    MEANINGS,
    coefficients,
    contrasts,
    convergence,
    unexpected,
)
