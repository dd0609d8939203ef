"""Turn a how-to page and a reader's file into a report, in a folder of its own under `reports/`.

`./run quarto render docs/own-durations.qmd -P data:FILE` comes here instead of going to Quarto.
The page is copied into a draft folder and rendered there as a project of one page, with the cache
and the results pointed at that folder too. Only a finished report moves into its own folder, so
that a page and its tables always belong together. Nothing is ever written to the site.

A page begins with these two chunks, the first tagged `parameters`:

    data = ""                    # and any other parameters

    from scripts import report
    file = report.source(data)   # the reader's file, or None on the site
    trials = pmwg.read_trials(file) if file else simulated

In a report, code is folded, links to other pages become text, and links to `data/results` hold its
own tables. Prose for the site alone goes in `::: {.content-hidden when-meta="report"}`.
"""

from scripts.report.interval import Interval
from scripts.report.messages import Stopped, converging
from scripts.report.options import whole_number
from scripts.report.page import account, begin_if, end_if, figure, listed, quantile_fit, source
from scripts.report.provenance import keep_draws, record

__all__ = ["Interval", "Stopped", "account", "begin_if", "converging", "end_if", "figure"]
__all__ += ["keep_draws", "listed", "quantile_fit", "record", "source", "whole_number"]
