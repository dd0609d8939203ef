"""What follows from a fit: natural units, predictions and pointwise likelihoods."""

import tracemalloc

import arviz as az
import numpy as np
import polars as pl
import pytest
from few_trials import FEW, quick

from scripts import nuts, pmwg
from scripts.pmwg import results

pytestmark = pytest.mark.usefixtures("checkpoints")


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_predictions_and_loo(small):
    both = pmwg.predict(nuts.MODEL, FEW, pmwg.log_likelihood(nuts.MODEL, FEW, small), draws=400)
    last = both.isel(chain=-1, draw=-1, missing_dims="ignore")
    assert last.log_likelihood["rt"].sum() == pytest.approx(last.sample_stats["loglik"].sum())
    slow = both.posterior_predictive["rt"].mean(["chain", "draw"]).values
    means = FEW.with_columns(slow=slow).group_by("subject", "condition").agg(pl.mean("rt", "slow"))
    assert np.corrcoef(means["rt"], means["slow"])[0, 1] > 0.95

    flat = pmwg.LBA(contaminant=0)
    other = pmwg.log_likelihood(flat, FEW, pmwg.fit(flat, FEW, ess=100, rhat=1.05))
    assert az.compare({"one threshold": other, "three": both}).index[0] == "three"
    with pytest.raises(ValueError, match="not of this model"):
        pmwg.predict(flat, FEW, small)
    with pytest.raises(ValueError, match="not of this model"):
        pmwg.log_likelihood(pmwg.LBA(vary={"b": "condition"}), FEW, small)
    with pytest.raises(ValueError, match="thinned"):
        pmwg.log_likelihood(nuts.MODEL, FEW, pmwg.predict(nuts.MODEL, FEW, small))
    assert "log_likelihood" not in pmwg.predict(nuts.MODEL, FEW.tail(-5), both)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_loo_takes_a_sure_contaminant():
    model, trials = pmwg.DDM(), FEW.with_columns(rt=FEW["rt"].clone().scatter(0, 0.001))
    fit = pmwg.log_likelihood(model, trials, pmwg.fit(model, trials, ess=100, rhat=1.05))
    assert az.loo(fit, pointwise=True).elpd_i[0] == pytest.approx(np.log(0.005 / 1.001**2))


def test_large_results_take_fewer_draws_and_no_more_memory_than_is_stated(small, monkeypatch):
    monkeypatch.setattr(results, "MAX_BYTES", limit := 20_000_000)
    trials = pl.concat([FEW] * 20)
    assert pmwg.log_likelihood(nuts.MODEL, trials, small).log_likelihood["rt"].nbytes <= limit
    with pytest.raises(ValueError, match="draws may be from 1 to 68"):
        pmwg.predict(nuts.MODEL, trials, small, draws=100)

    worded = trials.with_columns(pl.col("resp").replace_strict({1: "left", 2: "right"}))
    fit = quick(worded.head(len(FEW)))
    tracemalloc.start()
    pmwg.predict(nuts.MODEL, worded, fit, draws=4)
    for_the_trials = tracemalloc.get_traced_memory()[1]
    predicted = pmwg.predict(nuts.MODEL, worded, fit).posterior_predictive
    for_the_draws = tracemalloc.get_traced_memory()[1] - for_the_trials
    tracemalloc.stop()
    assert 0.5 * limit < for_the_draws < limit
    assert set(predicted["resp"].values.ravel()) == {"left", "right"}


def test_one_subject_of_a_fit_is_predicted_however_their_label_is_typed():
    coded = FEW.with_columns(pl.col("subject").replace({"é1": "001", "é2": "101", "é3": "102"}))
    predicted = pmwg.predict(nuts.MODEL, coded.filter(pl.col("subject") != "001"), quick(coded))
    assert predicted.posterior_predictive.sizes["trial"] == 600


def test_derived_quantities(small):
    draws = pmwg.derived(small).isel(chain=0, draw=0)
    np.testing.assert_allclose(draws["median"], np.exp(draws["theta_mu"]))
    np.testing.assert_allclose(draws["theta_sd"] ** 2, np.diag(draws["theta_sig"]))
    np.testing.assert_allclose(np.diag(draws["theta_cor"]), 1)
