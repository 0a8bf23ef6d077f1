"""The 14 covariance forms of Celeux & Govaert (1995).

A covariance is volume x rotation x shape x rotation'. A form's three letters say whether volume, shape and orientation
are Equal across components, Varying, or the Identity. Covariances are (k, d) if the orientation is I, else (k, d, d).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families.form_steps import assemble, axes_of, steps_for

CODES = ("EII", "VII", "EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV")
COMMON_NAMES = {"VII": "spherical", "VVI": "diag", "EEE": "tied", "VVV": "full"}
ALIASES = {name.upper(): code for code, name in COMMON_NAMES.items()} | {"DIAGONAL": "VVI", "E": "EEE", "V": "VVV"}


@dataclass(frozen=True)
class Form:
    code: str

    @staticmethod
    def named(name: str) -> "Form":
        code = ALIASES.get(str(name).upper(), str(name).upper())
        if code not in CODES:
            raise InputError(f"unknown covariance form {name!r}: use full, tied, diag, spherical or {', '.join(CODES)}")
        return Form(code)

    @property
    def name(self) -> str:
        return COMMON_NAMES.get(self.code, self.code)

    @cached_property
    def diagonal(self) -> bool:
        return self.code[2] == "I"

    @cached_property
    def spherical(self) -> bool:
        return self.code[1] == "I"

    @cached_property
    def shared(self) -> bool:
        return "V" not in self.code

    @cached_property
    def linear(self) -> bool:
        """Whether sums of such covariances are of the form too. Only then is clipping at a floor an exact M-step."""
        return self.shared or self.code in COMMON_NAMES

    @cached_property
    def in_one_dimension(self) -> "Form":
        return Form(self.code[0] + "II")

    def n_parameters(self, k: int, d: int) -> int:
        return sum(copies * size for copies, size in self._parts(k, d))

    def in_words(self, d: int) -> str:
        if d == 1:
            return "with one variance" if self.shared else "each with its own variance"
        aspects = [(aspect, letter) for aspect, letter in zip(("size", "shape", "tilt"), self.code, strict=True)]
        alike, own = ([aspect for aspect, letter in aspects if letter == wanted] for wanted in "EV")
        kind = ["round"] if self.spherical else ["aligned with the columns"] if self.diagonal else []
        kind += [f"{verb} in {', '.join(own)}" for verb, own in (("alike", alike), ("differing", own)) if own]
        return f"{'; '.join(kind)} ({self.name})"

    def rows_needed(self, d: int) -> int:
        """The rows that one component needs before its own parameters are pinned down."""
        return d + 2 if self.code[2] == "V" else 2 if self.shared else 3

    def _parts(self, k: int, d: int) -> list[tuple[int, int]]:
        copies = [{"I": 0, "E": 1, "V": k}[letter] for letter in self.code]
        return list(zip(copies, (1, d - 1, d * (d - 1) // 2), strict=True))

    def chart(self, covariances: Array) -> Chart:
        k, d = covariances.shape[:2]
        move = self._congruent_move(covariances) if self.code in ("EEE", "VVV") else self._spectral_move(covariances)
        return Chart(self.n_parameters(k, d), move, np.zeros(covariances.size, bool), curved=not self.linear)

    def _congruent_move(self, covariances: Array) -> Callable[[Array], Array]:
        roots, d = np.linalg.cholesky(covariances), covariances.shape[1]

        def move(displacement: Array) -> Array:
            half = _triangles(displacement.reshape(-1, d * (d + 1) // 2), d, 0)
            return covariances + roots @ (half + half.transpose(0, 2, 1)) @ roots.transpose(0, 2, 1)

        return move

    def _spectral_move(self, covariances: Array) -> Callable[[Array], Array]:
        k, d = covariances.shape[:2]
        if self.diagonal:
            variances, axes = covariances, np.empty(0)
        elif self.code[2] == "V":
            variances, axes = np.linalg.eigh(covariances)
        else:
            axes = axes_of(covariances[None])[0]
            variances = (axes.T @ covariances @ axes).diagonal(0, 1, 2)
        parts = self._parts(k, d)
        ends = np.cumsum([copies * size for copies, size in parts])[:-1]

        def move(displacement: Array) -> Array:
            volume, shape, turn = (
                share.reshape(part) for share, part in zip(np.split(displacement, ends), parts, strict=True)
            )
            stretch = volume + np.column_stack([shape, -shape.sum(1)]) if len(shape) else volume
            if self.diagonal:
                return variances * np.exp(stretch)
            # A turn between axes of very different lengths is a large move, so it is scaled down.
            lengths = np.log(variances).mean(0)
            half = _triangles(turn, d, -1) * np.exp(-0.5 * np.abs(lengths[:, None] - lengths))
            skew = half - half.transpose(0, 2, 1)
            return assemble(axes @ np.linalg.solve(np.eye(d) - skew, np.eye(d) + skew), variances * np.exp(stretch))

        return move


class Forms:
    """The form of each climb in a batch, or one for all. They are all diagonal, or none is. See `forms_of`."""

    def __init__(self, forms: list[Form], d: int) -> None:
        if len({form.diagonal for form in forms}) > 1:
            raise InputError("diagonal and full covariance forms cannot share a batch")
        self.linear, self.spherical = all(form.linear for form in forms), np.array([form.spherical for form in forms])
        self.rows_needed = np.array([form.rows_needed(d) for form in forms])
        self._steps = steps_for([form.code for form in forms])

    def update(self, scatter: Array, counts: Array, previous: Array, k: int) -> Array:
        """The covariances that best fit the `scatter`, which may be overwritten, of climbs of k components."""
        shape = (-1, k, *scatter.shape[1:])
        scatter, counts, previous = scatter.reshape(shape), counts.reshape(-1, k), previous.reshape(shape)
        if len(self._steps) == 1:
            step, _, rules = self._steps[0]
            return step(scatter, counts, previous, rules).reshape(-1, *shape[2:])
        for step, climbs, rules in self._steps:
            scatter[climbs] = step(scatter[climbs], counts[climbs], previous[climbs], rules)
        return scatter.reshape(-1, *shape[2:])


@lru_cache(maxsize=512)
def forms_of(codes: tuple[str, ...], d: int) -> Forms:
    """For d columns."""
    return Forms([Form(code).in_one_dimension if d == 1 else Form(code) for code in codes], d)


def _triangles(entries: Array, d: int, offset: int) -> Array:
    matrices = np.zeros((len(entries), d, d))
    matrices[:, *np.tril_indices(d, offset)] = entries
    return matrices
