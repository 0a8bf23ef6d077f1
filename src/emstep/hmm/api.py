"""The public functions behind `emstep hmm fit` and `emstep hmm decode`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from emstep.data.output import PathLike
from emstep.data.tables import split_reading
from emstep.errors import InputError
from emstep.families import Bernoulli, Family, Gaussian
from emstep.families.gaussian_mixtures import GaussianMixtures
from emstep.hmm.covariates import bound_roles, with_roles
from emstep.hmm.decoding import VITERBI, Decoding, representative_decoding
from emstep.hmm.domains import search_for
from emstep.hmm.fitting import fit_series
from emstep.hmm.formats.inputs import FASTA, TABLE, SeriesInput
from emstep.hmm.formats.model_file import KIND, StoredHmm, hmm_from
from emstep.hmm.formats.spikes import spike_limits
from emstep.hmm.formats.timeline import name_of_runs
from emstep.hmm.formats.tracks import Tracks, without_spikes
from emstep.hmm.model import HmmPriors
from emstep.hmm.result import HmmResult
from emstep.hmm.series import Series
from emstep.latent.family_choice import family_names
from emstep.latent.predictors import choose_with_predictors
from emstep.latent.roles import NO_ROLES, Roles
from emstep.shell.effort import Effort
from emstep.shell.given import check_same_columns, held_names, model_files, starting_values
from emstep.shell.groups import GROUPS_KIND, group_predictor, takes_groups
from emstep.shell.model_file import read_model


@takes_groups
def fit_hmm(
    data: Any,
    k: int | Sequence[int] | None = None,
    *,
    columns: Sequence[str] | None = None,
    family: Any = (),
    covariance: str | None = None,
    trials: int | str | None = None,
    predictors: Sequence[str] | None = None,
    lags: int | None = None,
    covariates: Sequence[str] | None = None,
    labels: str | None = None,
    mix: int | None = None,
    order: int | None = None,
    alphabet: str | None = None,
    sequence: str | None = None,
    time: str | None = None,
    lengths: Any = None,
    kind: str | None = None,
    bin_size: int | None = None,
    start: Any = None,
    fixed: Iterable[str] = (),
    pseudocount: float = 0.0,
    errors: bool = False,
    residuals: bool = False,
    forecast: int | None = None,
    **effort: Any,
) -> HmmResult:
    """Fit a hidden Markov model and decode its states, as `emstep hmm fit` does.

    Args:
        data: The path of a table, of FASTA or of ChromHMM's binarised files (or their folder), or a list of such paths;
            a data frame or an (n, d) array, or a list of them; or biological sequences, in a list or a dict.
        k: The number of states, several to choose from by BIC, or None to search.
        columns: The columns, or chromatin marks, to model. By default, every usable one.
        family, covariance, trials: What the states emit, as for `emstep.cluster`.
        predictors: Columns on which each state's mean is regressed (docs/regression.md).
        lags: Regress it on this many earlier rows of each sequence as well.
        covariates: Columns of which the move into each row is a multinomial logit.
        labels: A column of known states, blank where unknown. By default there is a state for each label.
        mix: Let each state emit a mixture of this many normals.
        order: 1 lets a letter depend on the one before it.
        alphabet: "dna", "rna" or "protein", if it is not to be detected.
        sequence, time: The columns that say which sequence each row belongs to, and that put the rows in order. By
            default they are found by their names and values; "none" takes no column.
        lengths: In place of `sequence`, the number of rows in each sequence.
        kind: "fasta", "table" or "chromhmm", if the files' first lines are not to decide.
        bin_size: Bases in a ChromHMM bin; 200 by default.
        start: Starting values by name ("start" (k,), "transitions" (k, k) and the family's), or a model file.
        fixed: The names of parameters to hold at their starting values.
        pseudocount: Added to each count behind a probability.
        errors: Whether to add standard errors.
        residuals: Whether to add each row's pseudo-residuals to the files and the report.
        forecast: How many steps to forecast after each sequence.
        by: A column whose groups of rows are each fitted by themselves (docs/groups.md).
        **effort: How hard to try (docs/api.md; `tol` is per row), and how to read a table (docs/tables.md).

    >>> import emstep
    >>> result = emstep.fit_hmm({"calls": [1, 0, 2, 1, 0, 9, 12, 8, 11, 1, 2, 0]}, 2, family="poisson")
    >>> result.states.tolist()
    [1, 1, 1, 1, 1, 2, 2, 2, 2, 1, 1, 1]
    """
    reading, effort = split_reading(effort)
    work, given = Effort(**effort), SeriesInput(data, sequence, lengths, kind, bin_size, reading, time)
    given.covariates, given.labels = [covariates] if isinstance(covariates, str) else [*(covariates or ())], labels
    emissions = {"columns": columns, "family": family, "covariance": covariance, "trials": trials, "mix": mix}
    emissions |= {"order": order, "alphabet": alphabet, "predictors": predictors, "lags": lags}
    if (origins := model_files(start)) and order is None and not any(emissions.values()):
        stored = read_model(origins[-1], {KIND: hmm_from})
        chosen, tracks = stored.hmm.family, given.read_for(stored)
        covariates = covariates or (design.names if (design := stored.hmm.roles.design) else None)
    else:
        chosen, tracks = _read(given, **emissions)
        is_plain = any([family, covariance, mix, predictors, lags, covariates, labels, start, fixed, work.trace])
        if tracks.table is not None and not is_plain:
            parts = chosen.with_columns(len(tracks.variables.columns)).parts()
            normal = {tracks.variables.columns[j]: j for part, own, _ in parts if part.plain_normal for j in own}
            tracks = without_spikes(tracks, spike_limits(tracks.series.values, normal))
    roles = NO_ROLES
    if tracks.table is None:
        given.refuse(covariates=covariates, labels=labels)
    else:
        roles = bound_roles(tracks.table, Roles.learn(tracks.table, covariates, labels))
        tracks = _with_roles(tracks, roles, chosen.lags)
    values, fixed = starting_values(start, partial(_values_in, tracks)), held_names(fixed)
    k = np.size(values["start"]) if k is None and "start" in values else k
    if work.trace and np.size(k or []) != 1:
        raise InputError("--trace needs one model: give -k N")
    options = emissions | reading | {"k": k, "start": start, "fixed": fixed, "pseudocount": pseudocount}
    options |= {"covariates": covariates, "labels": labels}
    with (
        work.running([*(given.paths or [data]), *origins], options | {"sequence": sequence, "time": time}) as settings,
        tracks.placed(),
        _placed(tracks.series, work.on_dask) as series,
    ):
        priors = HmmPriors.flat(pseudocount)
        how: Any = {"priors": priors, "roles": roles, "tol": work.tol, "settings": settings}
        hmm = fit_series(chosen, k, series, start=values, fixed=fixed, search=search_for(tracks.letters), **how)
        found = hmm.standard_errors(tracks.series, work.n_jobs) if errors else None
    decoding = representative_decoding(hmm, tracks, n_jobs=work.n_jobs, with_residuals=residuals, n_ahead=forecast)
    return HmmResult(decoding, found, work.steps)


def _with_roles(tracks: Tracks, roles: Roles, lags: int) -> Tracks:
    if not roles:
        return tracks
    if tracks.table is None:
        raise InputError(f"the model needs a table with the columns {', '.join(roles.names)}")
    return replace(tracks, series=with_roles(tracks.series, tracks.table, roles, lags, tracks.timeline.rows))


def _placed(series: Series, on_dask: bool) -> AbstractContextManager[Series]:
    if not on_dask:
        return nullcontext(series)
    from emstep.hmm.on_dask import series_on_workers  # it imports scikit-learn, which takes a second

    return series_on_workers(series)


def _read(
    given: SeriesInput,
    columns: Any,
    family: Any,
    covariance: Any,
    trials: Any,
    mix: Any,
    order: Any,
    alphabet: Any,
    **regression: Any,
) -> tuple[Family, Tracks]:
    """The family that the options and the data call for, and the data as it reads them."""
    if given.kind != FASTA:
        given.refuse(order=order, alphabet=alphabet)
    if given.kind == TABLE:
        table, family = given.table(), family or (Gaussian.name if mix else ())
        if not (given.sequence or columns or given.lengths is not None or any(regression.values())):
            given.sequence = name_of_runs(table)
        roles = given.key_columns(table)
        chosen, variables, left_out = choose_with_predictors(
            table, columns, family=family, covariance=covariance, trials=trials, exclude=roles, **regression
        )
        if mix and not chosen.plain_normal:
            raise InputError("--mix goes with the gaussian family alone, and with no predictors or lags")
        chosen = GaussianMixtures(mix, **chosen.options()) if mix else chosen
        return chosen, given.rows(table, chosen, variables, left_out)
    given.refuse(columns=given.kind == FASTA and columns, **regression)
    tracks = given.letters(alphabet, order or 0) if given.kind == FASTA else given.chromatin(columns)
    chosen = tracks.letters.family() if tracks.letters else Bernoulli()
    given.refuse(family=set(family_names(family)) - {chosen.name}, covariance=covariance, trials=trials, mix=mix)
    if tracks.letters and tracks.n_missing() == tracks.n_rows:
        raise InputError(f"{tracks.source} has nothing to fit: it holds no {'pair of ' * bool(order)}known letters")
    return chosen, tracks


def _values_in(tracks: Tracks, path: str) -> dict[str, Any]:
    stored = read_model(path, {KIND: hmm_from})
    check_same_columns(path, stored.variables, stored.named, tracks.variables)
    return stored.hmm.by_name()


def decode_hmm(
    model: PathLike | HmmResult | StoredHmm,
    data: Any,
    *,
    method: str | None = None,
    positions: bool | None = None,
    residuals: bool = False,
    forecast: int | None = None,
    sequence: str | None = None,
    time: str | None = None,
    lengths: Any = None,
    kind: str | None = None,
    bin_size: int | None = None,
    n_jobs: int | None = None,
    **reading: Any,
) -> Decoding:
    """Find the hidden states of sequences under a fitted model, as `emstep hmm decode` does.

    Args:
        model: The path of a model file, or the result of `fit_hmm`.
        data, sequence, time, lengths, kind, bin_size, **reading: As for `fit_hmm`. Columns are matched by name.
        residuals, forecast: As for `fit_hmm`.
        method: "viterbi" for the likeliest path; "posterior" for each position's likeliest state, given all the data;
            "filtered" for the same, given only the past. By default, the one that the fit used.
        positions: Whether the summary, JSON and files list every position, or only segments. By default, positions for
            a table.
        n_jobs: Threads; by default, every core.

    >>> import emstep
    >>> fitted = emstep.fit_hmm({"calls": [1, 0, 2, 1, 0, 9, 12, 8, 11, 1, 2, 0]}, 2, family="poisson")
    >>> emstep.decode_hmm(fitted, {"calls": [1, 10, 9]}).states.tolist()
    [1, 2, 2]
    """
    if not isinstance(model, (StoredHmm, HmmResult)):
        builders: dict[str, Any] = {KIND: predictor, GROUPS_KIND: partial(group_predictor, predictor)}
        decode: Any = read_model(model, builders)
        layout = {"sequence": sequence, "time": time, "lengths": lengths, "kind": kind, "bin_size": bin_size}
        layout |= {"residuals": residuals, "forecast": forecast}
        return decode(data, method=method, positions=positions, n_jobs=n_jobs, **layout, **reading)
    model = model.stored if isinstance(model, HmmResult) else model
    tracks = SeriesInput(data, sequence, lengths, kind, bin_size, reading, time).read_for(model)
    tracks = _with_roles(tracks, model.hmm.roles.for_new_rows, model.hmm.family.lags)
    return Decoding(model.hmm, tracks, method or model.method or VITERBI, positions, n_jobs, residuals, forecast)


def predictor(document: Mapping[str, Any]) -> Callable[..., Decoding]:
    """What `emstep.predict` does with the fields of an HMM's file."""
    return partial(decode_hmm, hmm_from(dict(document)))
