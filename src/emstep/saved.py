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
    """The fitted model in a file written by `.save` or by a command's `-o`; after `--by`, a dict of them.

    >>> import emstep
    >>> emstep.allele_frequencies({"A": 16, "B": 2, "AB": 1, "O": 11}).save("abo.json")
    >>> round(emstep.load("abo.json").frequencies["O"], 3)
    0.607
    """
    return read_model(path, _builders(lambda job: job.loaders))


def predict(model: PathLike, data: Any, **options: Any) -> Result:
    """Apply a saved model to new data, as `emstep predict` does.

    `model` is the path of a model file. `data` is the path of a table, a data frame or an (n, d) array; columns are
    matched by name. `options` are `n_jobs` and, for a file, those that say how it is read (docs/tables.md).

    >>> import emstep
    >>> emstep.GaussianMixture(2, random_state=0).fit([[0.0], [1.0], [9.0], [10.0]]).save("two.json")
    >>> emstep.predict("two.json", [[0.5], [9.5]]).to_dict()["cluster"].tolist()
    [1, 2]
    """
    return read_model(model, _builders(lambda job: job.predictors))(data, **options)


def load_groups(document: dict[str, Any]) -> dict[str, Any]:
    return {name: _builders(lambda job: job.loaders)[own["kind"]](own) for name, own in document["models"].items()}


def predict_groups(document: dict[str, Any]) -> Callable[..., Result]:
    from emstep.shell.groups import group_predictor

    return group_predictor(lambda own: _builders(lambda job: job.predictors)[own["kind"]](own), document)


def _builders(places: Callable[[Job], Mapping[str, str]]) -> dict[str, Callable[[dict[str, Any]], Any]]:
    def build(job: Job, place: str, document: dict[str, Any]) -> Any:
        return job.fetch(place)(document)

    return {kind: partial(build, job, place) for job in JOBS for kind, place in places(job).items()}
