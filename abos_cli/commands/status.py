"""abos status"""

import sys
from collections import Counter

from abos_cli.commands.options import Exit, JsonOption, StoreOption
from abos_cli.output.terminal import print_json_lines, print_table, say
from abos_cli.store.layout import store_folder


def status(as_json: JsonOption = False, store: StoreOption = None) -> Exit:
    """Show every file, and what became of it."""
    from abos_cli.output.rows import file_cells, file_json, tally
    from abos_cli.store.reading import Reader
    from abos_cli.store.store import open_store

    with open_store(store_folder(store)) as opened, opened.transaction("DEFERRED"):
        reader = Reader(opened)
        files, counts, model = reader.files(), reader.detection_counts(), opened.model()
    if as_json:
        print_json_lines(file_json(file, counts[file.id]) for file in files)
    else:
        print_table(file_cells(file, counts[file.id]) for file in files)
        sys.stdout.flush()
        totals = tally(Counter(file.state for file in files), counts.total())
        say(totals + (f" Model: {model['name']} ({model['sha256'][:12]})." if model["name"] else ""))
    return Exit.DONE
