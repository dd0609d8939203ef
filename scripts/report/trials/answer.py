"""The answer of a report on response times, and its account of what was read."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
import xarray as xr

from scripts import pmwg
from scripts.pmwg.io.outcomes import accuracy_order, is_wrong_then_right
from scripts.pmwg.io.roles import FILE_NAME
from scripts.pmwg.io.trials import WINDOW
from scripts.pmwg.models.design import PER_RESPONSE
from scripts.pmwg.models.process import Process
from scripts.prose import Prose, figure, series, text
from scripts.report import page
from scripts.report.interval import Interval, decimals, probability
from scripts.report.options import as_typed
from scripts.report.page import counted, listed
from scripts.report.trials.models import Study
from scripts.report.trials.study import key_of
from scripts.response_times.design_effects import Change, Effect
from scripts.response_times.predictive import Check
from scripts.response_times.summaries import unexpected

NAMES = {
    "LBA": "linear ballistic accumulator",
    "RDM": "racing diffusion model",
    "LNR": "lognormal race",
    "DDM": "diffusion decision model",
}
NOUNS = {"b": "threshold", "t0": "non-decision time", "st0": "range of non-decision time"}
GLOSSES = {
    "a": "how much evidence a person waits for",
    "b": "how much evidence a person waits for",
    "v": "how fast evidence comes in",
    "m": "lower for a faster response",
    "z": "the leaning towards one response before the stimulus",
    "t0": "the time spent on perceiving and moving",
}
IN_MS = ("t0", "st0")
MOST_EFFECTS = 24  # in the answer; the table has them all
FEW_SUBJECTS = 5
DECISIVE, WEAK = 3.0, 1.0  # log Bayes factors
LEAST_LOO = 4.0  # a smaller difference has no standard error that can be trusted


def answer(
    study: Study,
    fit: xr.DataTree,
    effects: list[Effect],
    check: Check,
    compared: pl.DataFrame | None,
    interval: Interval,
    is_named: bool,
) -> Prose:
    """Any misfit, what was assumed, and each effect. `is_named` if the reader gave the design."""
    paragraphs = [page.misfit(verdict(check))] if check.has_failed else []
    paragraphs.append(_assumed(study, is_named))
    if compared is not None:
        paragraphs.append(_comparison(study, compared))
    paragraphs += _effects(study, effects, interval) if effects else _values(study, fit, interval)
    paragraphs += _cautions(study, fit)
    if not check.has_failed:
        paragraphs.append(page.sound_fit(verdict(check)))
    return Prose("\n\n".join(paragraphs))


def verdict(check: Check) -> str:
    shares = check.shares
    return (
        f"{page.quantile_fit(check.quantiles, 'response time')} Of the subjects' "
        f"{len(shares.table):,} shares of {listed([check.usual])}, "
        f"{shares.inside / len(shares.table):.0%} lie in theirs."
    )


def noun(model: Process, family: str) -> str:
    meaning = model.PARAMETERS[family].meaning
    return NOUNS.get(family, meaning if meaning.startswith("SD") else meaning.lower())


def _column(study: Study, name: str) -> str:
    """As the reader's file has it."""
    column = study.likelihood.design.factors.column(name).name
    return listed([study.table.headers.get(column, column)])


def differences(study: Study) -> str:
    """What a design lets vary, as in: the threshold and drift differ with “cue”."""
    model, by_columns = study.model, dict[str, list[str]]()
    for family in model.families:
        if names := [name for name in model.named_factors(family) if name not in PER_RESPONSE]:
            columns = series(_column(study, name) for name in names)
            by_columns.setdefault(columns, []).append(noun(model, family))
    parts = [f"the {series(nouns)} differ with {columns}" for columns, nouns in by_columns.items()]
    return ", and ".join(parts)


def by_accumulator(model: Process) -> str:
    """A sentence on each parameter that a race's accumulators do not share."""
    each = {
        "resp": "for each response",
        "match": "for the correct response and another for wrong ones",
    }
    return "".join(
        f" The {noun(model, family)} has one value {each[name]}."
        for family in model.families
        for name in model.factors(family)
        if name in PER_RESPONSE
    )


def _assumed(study: Study, is_named: bool) -> str:
    kind = type(study.model).__name__
    opening = f"The model is the {NAMES[kind]} ({kind}).{by_accumulator(study.model)}"
    if not (allowed := differences(study)):
        return f"{opening} The model assumes that no parameter differs between conditions."
    if is_named:
        return f"{opening} The model lets {allowed}. It assumes that nothing else differs."
    return (
        f"{opening} No design was named, so the model lets {allowed}. It assumes that nothing else "
        "differs, the non-decision time included. To name a design, add `-P vary`, or `-P compare` "
        "to test another."
    )


def _comparison(study: Study, compared: pl.DataFrame) -> str:
    """The report's own model against the best or, if it is the best, against the next."""
    own, rows = next(iter(study.candidates)), compared.rows(named=True)
    best, other = rows[0], next((row for row in rows[1:] if row["model"] == own), rows[1])
    if "log_bayes_factor" in compared.columns:
        lead, error = -other["log_bayes_factor"], other["log_bayes_factor_se"]
        how = "clearly" if lead > DECISIVE else "somewhat" if lead > WEAK else "hardly"
        size = f"a log Bayes factor of {lead:.1f}"
    else:
        lead, error = -other["elpd_diff"], other["elpd_diff_se"]
        z = lead / error if lead > LEAST_LOO else 0
        how = "clearly" if z > 4 else "somewhat" if z > 2 else "hardly"
        size = f"{lead:.1f} in leave-one-out log predictive density"
    designs = (
        f"{name} ({text(in_short(study.candidates[name].model))})"
        for name in (best["model"], other["model"])
    )
    return (
        f"The model was compared with {counted(len(rows) - 1, 'other')} (@tbl-models). The data "
        f"**{how} favour {' over '.join(designs)}**, by {size} (standard error {error:.1f}). "
        f"The estimates here are {'even so ' * (best['model'] != own)}those of {own}."
    )


def in_short(model: Process) -> str:
    """A design, as in "b by cue; sv = 0"."""
    parts = [f"{family} by {', '.join(model.named_factors(family))}" for family in model.vary]
    parts += [f"{family} ~ {formula}" for family, formula in model.formula.items()]
    parts += [f"{name} = {value:g}" for name, value in model.fixed.items()]
    return "; ".join([*parts, *(f"{family} free" for family in model.free)]) or "no conditions"


# ---- Effects


def _effects(study: Study, effects: list[Effect], interval: Interval) -> Iterator[str]:
    families = dict.fromkeys(effect.family for effect in effects)
    glosses = [f"the {noun(study.model, x)} is {GLOSSES[x]}" for x in families if x in GLOSSES]
    whose = "this person" if len(study.likelihood.subjects) == 1 else "the group's median subject"
    meanings = f" {_capital(series(glosses))}." if glosses else ""
    yield f"The effects are those of {whose}.{meanings}"

    by_clarity = sorted(range(len(effects)), key=lambda i: -abs(_z_score(effects[i])))
    by_heading: dict[tuple[Change, Change | None], list[Effect]] = {}
    for effect in (effects[i] for i in sorted(by_clarity[:MOST_EFFECTS])):
        by_heading.setdefault((effect.change, effect.moderator), []).append(effect)
    for (change, moderator), own in sorted(by_heading.items(), key=lambda x: bool(x[0][1])):
        heading = f"**{_capital(_change(study, change))}.** {_observed(study, change)}"
        if moderator:
            heading = (
                f"**The effect of {_change_in_short(study, change)}, {_change(study, moderator)}.**"
            )
        yield heading
        yield "\n".join(_effect(study, effect, interval) for effect in own)
    if len(effects) > MOST_EFFECTS:
        yield f"These are the {MOST_EFFECTS} clearest of the {len(effects):,} in @tbl-effects."


def _z_score(effect: Effect) -> float:
    return effect.size.mean() / effect.size.std()


def _capital(phrase: str) -> str:
    return phrase[0].upper() + phrase[1:]


def _label(label: Any) -> str:
    return (
        figure(label, "g")
        if isinstance(label, int | float) and not isinstance(label, bool)
        else listed([label])
    )


def _change(study: Study, change: Change) -> str:
    if change.column in PER_RESPONSE:
        level, baseline = (_accumulator(change.column, x) for x in (change.level, change.baseline))
        return f"for {level}, against {baseline}"
    column = _column(study, change.column)
    if change.is_covariate:
        return f"as {column} rises from {_label(change.baseline)} to {_label(change.level)}"
    return f"where {column} is {_label(change.level)}, against {_label(change.baseline)}"


def _change_in_short(study: Study, change: Change) -> str:
    if change.column in PER_RESPONSE:
        return "the response"
    return f"{_column(study, change.column)} ({_label(change.baseline)} to {_label(change.level)})"


def _accumulator(column: str, label: Any) -> str:
    if (column, label) in [("match", "match"), ("resp", "correct")]:
        return "the correct response"
    is_wrong = (column, label) in [("match", "mismatch"), ("resp", "error")]
    return "a wrong response" if is_wrong else f"the response {listed([label])}"


def _observed(study: Study, change: Change) -> str:
    """The same comparison in the trials themselves."""
    if change.column in PER_RESPONSE or change.is_covariate:
        return ""
    likelihood = study.likelihood
    column, factors = likelihood.design.factors.column(change.column), likelihood.design.factors
    answered = ~likelihood.recording.is_missed
    sides = [(column == x).to_numpy() & answered for x in (change.level, change.baseline)]
    if not all(side.any() for side in sides):
        return ""
    times = (f"{1000 * np.median(likelihood.recording.rt[side]):,.0f} ms" for side in sides)
    sentence = "In the data, the median time is {} against {}".format(*times)
    resp = factors.trials["resp"].cast(str).to_numpy()
    due = np.array(likelihood.responses, str)[factors.correct] if study.model.stimulus else None
    if due is None and (order := accuracy_order(likelihood.responses)):
        due = np.array(order[-1])
    if due is not None:
        shares = (np.mean((resp == due)[side]) for side in sides)
        sentence += ", and accuracy is {:.1%} against {:.1%}".format(*shares)
    return sentence + "."


def _unit(family: str) -> tuple[int, str]:
    """What its values are multiplied by in a sentence, and what follows them."""
    return (1000, " ms") if family in IN_MS else (1, "")


def _effect(study: Study, effect: Effect, interval: Interval) -> str:
    is_time = effect.family in IN_MS
    scale, unit = _unit(effect.family)
    median, low, high = interval.of(scale * effect.size)
    form = f"z.{decimals(low, high)}f"
    more, less = ("longer", "shorter") if is_time and not effect.moderator else ("higher", "lower")
    direction, chance = (more, effect.size > 0) if median > 0 else (less, effect.size < 0)
    size = f"**{abs(median):{form}}{unit} {direction}**"
    if low < 0 < high:
        size = f"not clearly different, at {figure(median, '+' + form)}{unit}"
    sign = "+" * bool(effect.moderator)
    after, before = (
        figure(scale * np.median(x), sign + form) for x in (effect.after, effect.before)
    )
    limits = " to ".join(figure(x, "+" + form) for x in (low, high))
    return (
        f"- {_quantity(study, effect)} is {size} ({interval} interval {limits}): {after} against "
        f"{before}{unit}. It is {direction} with probability {probability(chance.mean())}."
    )


def _quantity(study: Study, effect: Effect) -> str:
    """As in: Where “group” is “old”, the drift for the correct response."""
    within = effect.within.items()
    what = f"the {noun(study.model, effect.family)}{_towards(study, effect.family)}"
    what += "".join(f" for {_accumulator(*one)}" for one in within if one[0] in PER_RESPONSE)
    what = f"the change in {what}" if effect.moderator else what
    settings = [
        f"{_column(study, x)} is {_label(label)}" for x, label in within if x not in PER_RESPONSE
    ]
    return f"Where {series(settings)}, {what}" if settings else _capital(what)


def _towards(study: Study, family: str) -> str:
    """What a diffusion's drift and start are positive for."""
    if study.model.IS_RACE or family not in ("v", "z"):
        return ""
    if family == "v" and study.model.stimulus:
        return " towards the correct response"
    return f" towards {_accumulator('resp', study.likelihood.responses[1])}"


def _values(study: Study, fit: xr.DataTree, interval: Interval) -> Iterator[str]:
    """For a design with no effects."""
    draws, is_alone = pmwg.derived(fit), len(study.likelihood.subjects) == 1
    values = draws["subject_value"].isel(subject=0) if is_alone else draws["median"]
    yield f"{"This person's values" if is_alone else "The group's medians"} are:"
    lines = []
    for place, one in enumerate(study.likelihood.design.means.named):
        if not one.is_level:
            continue
        scale, unit = _unit(one.family)
        median, low, high = interval.of(scale * values[..., place])
        median, low, high = (figure(x, f"z.{decimals(low, high)}f") for x in (median, low, high))
        what = f"{_capital(noun(study.model, one.family))}{_towards(study, one.family)}"
        limits = f"{interval} interval {low} to {high}"
        lines.append(f"- {what} ({text(one.name)}): **{median}{unit}** ({limits}).")
    yield "\n".join(lines)


# ---- Cautions, and what was read


def _cautions(study: Study, fit: xr.DataTree) -> Iterator[str]:
    model, likelihood = study.model, study.likelihood
    is_scored = is_wrong_then_right(likelihood.responses)
    if is_scored and not model.IS_RACE:
        yield "Only right and wrong were recorded, so the start point is in the middle."
    if not (is_scored or model.stimulus):
        for column in _unused(study):
            if key_of(study.table.frame, column):
                header = study.table.headers[column]
                yield (
                    "**The model was not told which response was correct**, yet "
                    f"{listed([header])} predicts the responses. If that is the stimulus, add "
                    f"{_option('stimulus', header)}."
                )
                break
    if not study.factors and not model.formula:
        yield "To estimate the effect of a condition, add `-P condition:COLUMN`."
    yield from map(text, study.notes)
    if surprises := unexpected(fit, likelihood):
        yield (
            f"The prior did not expect the values of {listed(surprises)} (@tbl-priors), and may "
            "have pulled them towards its range. To see how far, add `-P prior:vague`."
        )
    if 1 < len(likelihood.subjects) < FEW_SUBJECTS:
        yield (
            "Fewer than five subjects say little about their group, so its intervals lean on "
            "the prior. @fig-subjects describes the people who were tested."
        )


def _option(name: str, value: str) -> str:
    return f"<code>{text(as_typed({name: value}))}</code>"


def _unused(study: Study) -> list[str]:
    return [x for x in study.table.frame.columns if x not in chain(study.trials.columns, WINDOW)]


def reading(study: Study, unit: str, labels: Any) -> list[str]:
    """What was made of the columns."""
    headers = study.table.headers
    used = [headers[x] for x in study.trials.columns if headers.get(x, FILE_NAME) != FILE_NAME]
    return [
        "Each file is one subject." * (headers.get("subject") == FILE_NAME),
        f"The columns used are {listed(used)}.",
        f"Times were read in {'milliseconds' if unit == 'ms' else 'seconds'}.",
        page.relabelled(labels),
        page.unused([headers[column] for column in _unused(study)]),
    ]
