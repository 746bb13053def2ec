"""What leaves the store: tables, sheets, reports, clips and hand-over folders."""

from typing import TYPE_CHECKING

from abos.lazy import lazy_exports

if TYPE_CHECKING:
    from abos.export.handover import Export, ExportOptions, export
    from abos.export.hidden_regions import HiddenRegion
    from abos.export.labels import export_labels
    from abos.export.manifest import MANIFEST, Verification, verify
    from abos.export.outputs import Outputs
    from abos.export.own_files import check_destination
    from abos.export.previews import Previews
    from abos.export.sheet import draw_worst
    from abos.export.tables import (
        candidate_cells,
        csv_file,
        detection_cells,
        disclosures,
        entry_and_exit,
        how_often,
        in_sight,
        person_cells,
        sighting_cells,
        write_csv,
    )
    from abos.export.timeline import timeline_of
    from abos.export.wording import ENDINGS
else:
    __getattr__ = lazy_exports(__name__)
