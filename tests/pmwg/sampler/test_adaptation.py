"""The stages leave a sampler that mixes well, and a long run is thinned without loss."""

import numpy as np
import pytest
import xarray as xr
from few_trials import FEW, TRIALS, quick

from scripts import nuts, pmwg
from scripts.pmwg.sampler import adaptation

pytestmark = pytest.mark.usefixtures("checkpoints")


def test_a_sweep_of_the_posts_model_gives_a_twentieth_of_an_effective_draw(monkeypatch):
    """The least bulk ESS of any quantity. Over 20 seeds it is 0.085 to 0.20 a sweep."""

    def ess_per_sweep():
        try:
            fit = pmwg.fit(nuts.MODEL, TRIALS, seed=1, adapt=1000, limit=1000)
        except pmwg.ConvergenceError as error:
            fit = error.fit
        sweeps = fit.sample_stats["sweep"][-1] - fit.warmup_sample_stats["sweep"][-1]
        return pmwg.diagnose(fit)["ess_bulk"].min() / (4 * int(sweeps))

    assert ess_per_sweep() > 0.05
    for schedule in ("SMOOTH", "ROUGH"):  # the control has no Hamiltonian move
        monkeypatch.setattr(adaptation, schedule, adaptation.WITHOUT_CUBICS)
    assert ess_per_sweep() < 0.05


def test_thinning_in_mid_run_keeps_evenly_spaced_draws_and_can_be_resumed(monkeypatch):
    whole = quick(FEW, chains=2, draws=500)
    thin = whole.attrs["thin"]
    monkeypatch.setattr(adaptation, "MAX_DRAWS", 450)

    def stopped_after(sweeps, **options):
        with pytest.raises(pmwg.ConvergenceError) as caught:
            quick(FEW, chains=2, rhat=1 + 1e-9, limit=sweeps, **options)
        return caught.value.fit

    thinned = stopped_after(700 * thin)
    assert thinned.posterior.sizes["draw"] == 250 + 100
    assert set(np.diff(thinned.sample_stats["sweep"])) == {2 * thin}
    for name in ("posterior/alpha", "posterior/theta_sig", "sample_stats/loglik"):
        np.testing.assert_array_equal(thinned[name][:, :250], whole[name][:, 1:500:2])
    resumed = stopped_after(700 * thin, resume=stopped_after(300 * thin))
    xr.testing.assert_identical(resumed, thinned)


def test_a_stalled_sample_becomes_the_last_window_once(monkeypatch):
    plain = quick(FEW, chains=2, draws=400)
    began, thin = int(plain.warmup_sample_stats["sweep"][-1]), plain.attrs["thin"]
    monkeypatch.setattr(adaptation, "STALL_SWEEPS", 300 * thin)
    assert quick(FEW, chains=2, draws=400).identical(plain)

    monkeypatch.setattr(adaptation, "STALLED_ESS", np.inf)
    again = quick(FEW, chains=2, draws=400, adapt=began)
    assert again.warmup_sample_stats["sweep"][-1] == began + 300 * thin
    np.testing.assert_array_equal(
        again.warmup_posterior["alpha"][:, -1], plain.posterior["alpha"][:, 299]
    )
    assert again.posterior.sizes["draw"] >= 400
