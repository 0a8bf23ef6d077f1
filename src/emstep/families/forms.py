"""The 14 covariance forms of Celeux & Govaert (1995), as M-steps over the same scatter matrices.

A covariance is volume x rotation x shape x rotation'. A form's three letters say whether volume, shape and orientation
are Equal across components, Varying, or the Identity. Covariances are (k, d) if the orientation is I, else (k, d, d).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import form_kernels

Update = Callable[[Array, Array, Array], Array]
"""(scatter, counts, previous covariances) -> covariances."""


def _one_sphere(scatter: Array, counts: Array, previous: Array) -> Array:
    return np.full(scatter.shape, scatter.sum() / (counts.sum() * scatter.shape[1]))


def _spheres(scatter: Array, counts: Array, previous: Array) -> Array:
    return (scatter.sum(1) / (counts * scatter.shape[1]))[:, None].repeat(scatter.shape[1], 1)


def _pooled(scatter: Array, counts: Array, previous: Array) -> Array:
    return (scatter.sum(0) / counts.sum())[None].repeat(len(counts), 0)


def _unconstrained(scatter: Array, counts: Array, previous: Array) -> Array:
    return scatter / (counts[:, None] if scatter.ndim == 2 else counts[:, None, None])


def _equal_shape(scatter: Array, counts: Array, previous: Array) -> Array:
    variances = np.empty(scatter.shape)
    form_kernels.share_shape(np.ascontiguousarray(scatter), counts, np.empty(scatter.shape[1]), variances)
    return variances


def _equal_volume(scatter: Array, counts: Array, previous: Array) -> Array:
    log_determinants = np.log(scatter).sum(1) if scatter.ndim == 2 else np.linalg.slogdet(scatter)[1]
    volumes = np.exp(log_determinants / scatter.shape[1])
    return _unconstrained(scatter, volumes * (counts.sum() / volumes.sum()), previous)


def _proportional(scatter: Array, counts: Array, previous: Array) -> Array:
    k, d, _ = scatter.shape
    volumes = previous[:, 0, 0] / previous[0, 0, 0]
    for _ in range(2):
        common = (1 / (counts.sum() * volumes) @ scatter.reshape(k, -1)).reshape(d, d)
        volumes = scatter.reshape(k, -1) @ np.linalg.inv(common).ravel() / (d * counts)
    return volumes[:, None, None] * common


def _in_own_axes(along_axes: Update) -> Update:
    def update(scatter: Array, counts: Array, previous: Array) -> Array:
        lengths, axes = np.linalg.eigh(scatter)
        return _assemble(axes, along_axes(_positive(lengths), counts, previous))

    return update


def _in_common_axes(along_axes: Update) -> Update:
    def update(scatter: Array, counts: Array, previous: Array) -> Array:
        axes = _common_axes(previous)
        turned = axes.T @ scatter @ axes
        form_kernels.share_axes(turned, counts, along_axes is _equal_volume, axes, np.empty(scatter.shape[:2]))
        return _assemble(axes, along_axes(_positive(turned.diagonal(0, 1, 2)), counts, previous))

    return update


def _common_axes(covariances: Array) -> Array:
    """Matrices that share their axes share them with any blend; uneven shares keep its eigenvalues apart."""
    k, d, _ = covariances.shape
    blend = np.sqrt(np.arange(1.0, k + 1)) @ covariances.reshape(k, -1)
    return np.ascontiguousarray(np.linalg.eigh(blend.reshape(d, d))[1])


def _positive(lengths: Array) -> Array:
    return np.maximum(lengths, 1e-17 * lengths.max(1, keepdims=True))


def _assemble(axes: Array, variances: Array) -> Array:
    roots = axes * np.sqrt(variances)[:, None, :]
    return roots @ roots.transpose(0, 2, 1)


UPDATES: dict[str, Update] = {
    "EII": _one_sphere,
    "VII": _spheres,
    "EEI": _pooled,
    "VEI": _equal_shape,
    "EVI": _equal_volume,
    "VVI": _unconstrained,
    "EEE": _pooled,
    "VEE": _proportional,
    "EVE": _in_common_axes(_equal_volume),
    "VVE": _in_common_axes(_unconstrained),
    "EEV": _in_own_axes(_pooled),
    "VEV": _in_own_axes(_equal_shape),
    "EVV": _equal_volume,
    "VVV": _unconstrained,
}
COMMON_NAMES = {"VII": "spherical", "VVI": "diag", "EEE": "tied", "VVV": "full"}
ALIASES = {name.upper(): code for code, name in COMMON_NAMES.items()} | {"DIAGONAL": "VVI", "E": "EEE", "V": "VVV"}


@dataclass(frozen=True)
class Form:
    code: str

    @staticmethod
    def named(name: str) -> "Form":
        code = ALIASES.get(str(name).upper(), str(name).upper())
        if code not in UPDATES:
            raise InputError(
                f"unknown covariance form {name!r}: use full, tied, diag, spherical or {', '.join(UPDATES)}"
            )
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

    def update(self, scatter: Array, counts: Array, previous: Array) -> Array:
        return UPDATES[self.code](scatter, counts, previous)

    @cached_property
    def in_one_dimension(self) -> "Form":
        return Form(self.code[0] + "II")

    def n_parameters(self, k: int, d: int) -> int:
        return sum(copies * size for copies, size in self._parts(k, d))

    def rows_needed(self, d: int) -> int:
        """The rows that one component needs before its own parameters are pinned down."""
        return d + 2 if self.code[2] == "V" else 1 if self.shared else 3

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
            axes = _common_axes(covariances)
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
            return _assemble(axes @ np.linalg.solve(np.eye(d) - skew, np.eye(d) + skew), variances * np.exp(stretch))

        return move


def _triangles(entries: Array, d: int, offset: int) -> Array:
    matrices = np.zeros((len(entries), d, d))
    matrices[:, *np.tril_indices(d, offset)] = entries
    return matrices
