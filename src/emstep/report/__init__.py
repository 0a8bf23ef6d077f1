"""Reports, figures and notebook tables. Each kind of result has a `View`, which makes all three."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from emstep.report.alleles import AlleleView as AlleleView
    from emstep.report.clusters import ClusterView as ClusterView
    from emstep.report.haplotypes import HaplotypeView as HaplotypeView
    from emstep.report.holes import ImputationView as ImputationView
    from emstep.report.motifs import MotifView as MotifView
    from emstep.report.sample import Sample as Sample
    from emstep.report.states import HmmView as HmmView
    from emstep.report.view import View as View

# Importing this package costs nothing: matplotlib loads with the first view that is used.
_MODULES = {
    "AlleleView": "alleles",
    "ClusterView": "clusters",
    "HaplotypeView": "haplotypes",
    "HmmView": "states",
    "ImputationView": "holes",
    "MotifView": "motifs",
    "Sample": "sample",
    "View": "view",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(name)
