"""Reports, figures and notebook tables. Each kind of result has a `View`, which makes all three."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from emstep.genetics.allele_view import AlleleView as AlleleView
    from emstep.genetics.haplotype_view import HaplotypeView as HaplotypeView
    from emstep.hmm.view import HmmView as HmmView
    from emstep.imputation.view import ImputationView as ImputationView
    from emstep.mixture.view import ClusterView as ClusterView
    from emstep.motifs.view import MotifView as MotifView
    from emstep.shell.report.sample import Sample as Sample
    from emstep.shell.report.view import View as View

# Importing this package costs nothing: matplotlib loads with the first view that is used.
_MODULES = {
    "AlleleView": "genetics.allele_view",
    "ClusterView": "mixture.view",
    "HaplotypeView": "genetics.haplotype_view",
    "HmmView": "hmm.view",
    "ImputationView": "imputation.view",
    "MotifView": "motifs.view",
    "Sample": "shell.report.sample",
    "View": "shell.report.view",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"emstep.{_MODULES[name]}"), name)
    raise AttributeError(name)
