"""Opening and applying model files of any job."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from emstep import JOBS
from emstep.data.output import PathLike
from emstep.registry import Job
from emstep.shell.model_file import read_model
from emstep.shell.result import Result


def load(path: PathLike) -> Any:
    """The fitted model in a file written by `.save` or by a command's `-o`.

    >>> import emstep
    >>> emstep.allele_frequencies({"A": 16, "B": 2, "AB": 1, "O": 11}).save("abo.json")
    >>> round(emstep.load("abo.json").frequencies["O"], 3)
    0.607
    """
    return _read(path, lambda job: job.loaders)


def predict(model: PathLike, data: Any, **options: Any) -> Result:
    """Apply a saved model to new data, as `emstep predict` does.

    `model` is the path of a model file. `data` is the path of a table, a data frame or an (n, d) array; columns are
    matched by name. `options` are `n_jobs` and, for a file, those that say how it is read (docs/tables.md).

    >>> import emstep
    >>> emstep.GaussianMixture(2, random_state=0).fit([[0.0], [1.0], [9.0], [10.0]]).save("two.json")
    >>> emstep.predict("two.json", [[0.5], [9.5]]).to_dict()["cluster"].tolist()
    [1, 2]
    """
    return _read(model, lambda job: job.predictors)(data, **options)


def _read(path: PathLike, places: Callable[[Job], Mapping[str, str]]) -> Any:
    def build(job: Job, place: str, document: dict[str, Any]) -> Any:
        return job.fetch(place)(document)

    return read_model(path, {kind: partial(build, job, place) for job in JOBS for kind, place in places(job).items()})
