"""Each person's ancestry in K populations: the admixture model."""

from typing import TYPE_CHECKING

from emstep.registry import Job

JOB = Job(
    __name__,
    names={"admixture": "api.admixture"},
    commands={"admixture": "command.command"},
    loaders={"admixture": "populations.load"},
    predictors={"admixture": "projection.predictor"},
)
__getattr__ = JOB.attribute

if TYPE_CHECKING:
    from emstep.ancestry.api import admixture as admixture
