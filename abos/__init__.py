"""Find where a person appears in pictures and footage. Results are candidates for a person to review.

    with abos.Case("case-12", create=True) as case:
        case.index("gallery/")
        for candidate in case.search("query.jpg", top=5):
            print(candidate.path, candidate.box, candidate.similarity)

Each name is imported when it is first used, so that `import abos` loads nothing heavy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from abos_models.errors import AbosError

if TYPE_CHECKING:
    from abos.case import Case
    from abos.evaluating import Evaluation, evaluate
    from abos.handover.export import Export
    from abos.handover.manifest import Verification, verify
    from abos.indexing.planning import IndexSummary
    from abos.model import Boxes, Model
    from abos.progress import Progress
    from abos.repairing import RepairSummary
    from abos.search.coverage import Coverage, Span
    from abos.search.listing import Listed
    from abos.search.marking import Subject
    from abos.search.results import Answer, Candidate, Listing, Results
    from abos.store.embeddings import Detections
    from abos.store.records import Detection, FileStatus, Sighting
    from abos.training import train
    from abos.upgrading import UpgradeSummary

__version__ = "0.3.0"
__all__ = [
    "AbosError",
    "Answer",
    "Boxes",
    "Candidate",
    "Case",
    "Coverage",
    "Detection",
    "Detections",
    "Evaluation",
    "Export",
    "FileStatus",
    "IndexSummary",
    "Listed",
    "Listing",
    "Model",
    "Progress",
    "RepairSummary",
    "Results",
    "Sighting",
    "Span",
    "Subject",
    "UpgradeSummary",
    "Verification",
    "evaluate",
    "train",
    "verify",
]

_HOMES = {
    "case": ["Case"],
    "evaluating": ["Evaluation", "evaluate"],
    "handover.export": ["Export"],
    "handover.manifest": ["Verification", "verify"],
    "indexing.planning": ["IndexSummary"],
    "model": ["Boxes", "Model"],
    "progress": ["Progress"],
    "repairing": ["RepairSummary"],
    "search.coverage": ["Coverage", "Span"],
    "search.listing": ["Listed"],
    "search.marking": ["Subject"],
    "search.results": ["Answer", "Candidate", "Listing", "Results"],
    "store.embeddings": ["Detections"],
    "store.records": ["Detection", "FileStatus", "Sighting"],
    "training": ["train"],
    "upgrading": ["UpgradeSummary"],
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"abos.{module}"), name)
        raise AttributeError(f"module 'abos' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
