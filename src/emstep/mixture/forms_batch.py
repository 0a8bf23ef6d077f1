"""Mixtures under several covariance forms as one model, so that all their climbs share each step."""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from emstep.engine.values import Array
from emstep.mixture.model import MixtureModel


class FormParams(NamedTuple):
    form: Array
    """Each climb's position among the forms. No step changes it, so no extrapolation does."""
    mixture: Any


class FormsBatch:
    """`model` under each of the covariance `codes`, which are all diagonal or all not."""

    drops_failed_climbs = True

    def __init__(self, model: MixtureModel, codes: Sequence[Any]) -> None:
        self.model, self.codes = model, codes
        self.split, self.batch_size, self.expect = model.split, model.batch_size, model.expect
        self._models: dict[bytes, MixtureModel] = {}

    def under(self, forms: Array) -> MixtureModel:
        """The model for a batch of climbs that have these forms."""
        if (model := self._models.get(key := forms.tobytes())) is None:
            codes = [self.codes[int(form) if form == form else 0] for form in forms.tolist()]  # a failed climb has NaN
            model = self._models[key] = copy(self.model)
            model.family = model.family.with_covariances(codes)
        return model

    def prepare(self, params: FormParams) -> Any:
        return self.model.prepare(params.mixture)

    def maximize(self, params: FormParams, stats: Any) -> FormParams:
        return FormParams(params.form, self.under(params.form).maximize(params.mixture, stats))

    def project(self, params: FormParams, plain: FormParams) -> FormParams | None:
        projected = self.under(plain.form).project(params.mixture, plain.mixture)
        return projected and FormParams(plain.form, projected)

    def gradient(self, params: FormParams, stats: Any) -> FormParams:
        return FormParams(np.zeros(len(params.form)), self.model.gradient(params.mixture, stats))

    def units(self, params: FormParams) -> FormParams:
        return FormParams(np.ones(len(params.form)), self.model.units(params.mixture))

    def log_prior(self, params: FormParams) -> Any:
        return self.model.log_prior(params.mixture)

    def slack(self, params: FormParams) -> float:
        return self.under(params.form).slack(params.mixture)

    def collapsed(self, params: FormParams, stats: Any) -> list[str | None]:
        return self.under(params.form).collapsed(params.mixture, stats)
