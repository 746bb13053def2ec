"""Find where a person appears in pictures and footage. Results are candidates for a person to review.

    with abos.Case("case-12", create=True) as case:
        case.index("gallery/")
        for candidate in case.search("query.jpg", top=5):
            print(candidate.path, candidate.box, candidate.similarity)

Each name is imported when it is first used, so that `import abos` loads nothing heavy.
"""

from typing import TYPE_CHECKING

from abos.lazy import lazy_exports
from abos_models.errors import AbosError

if TYPE_CHECKING:
    from abos.case import Case
    from abos.casework import ClockHint, Correction, Coverage, Gap, Listed, Listing, Span, Subject
    from abos.evaluation import Evaluation, evaluate
    from abos.export import Export, Verification, verify
    from abos.index import FilePreview, IndexSummary
    from abos.maintenance import RepairSummary, UpgradeSummary
    from abos.model import Boxes, Model
    from abos.progress import Progress
    from abos.search import Answer, Candidate, Results
    from abos.store import Detection, Detections, FileStatus, Sighting
    from abos.training import train
else:
    __getattr__ = lazy_exports(__name__)

__version__ = "0.4.0"
__all__ = [
    "AbosError",
    "Answer",
    "Boxes",
    "Candidate",
    "Case",
    "ClockHint",
    "Correction",
    "Coverage",
    "Detection",
    "Detections",
    "Evaluation",
    "Export",
    "FilePreview",
    "FileStatus",
    "Gap",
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


def __dir__() -> list[str]:
    return __all__
