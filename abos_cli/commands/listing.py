"""abos list"""

from abos_cli.commands.options import Exit, JsonOption, StoreOption
from abos_cli.output.terminal import print_json_lines, print_table, say
from abos_cli.store.layout import store_folder


def list_detections(as_json: JsonOption = False, store: StoreOption = None) -> Exit:
    """Show every indexed detection."""
    from abos_cli.output.rows import detection_cells, detection_json
    from abos_cli.store.reading import Reader
    from abos_cli.store.store import open_store

    with open_store(store_folder(store)) as opened, opened.transaction("DEFERRED"):
        reader = Reader(opened)
        if next(reader.detections(), None) is None:
            say("The store holds no people.")
        elif as_json:
            print_json_lines(map(detection_json, reader.detections()))
        else:
            print_table(map(detection_cells, reader.detections()))
    return Exit.DONE
