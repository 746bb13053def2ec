"""Line charts, as PNG."""

import io
from collections.abc import Mapping, Sequence

Line = tuple[Sequence[float], Sequence[float]]  # x and y


def line_charts(lines: Mapping[str, Line], x_label: str, title: str, marked: bool = False) -> bytes:
    """One panel for each line. `marked` draws dots on a log x axis, for a few points over a wide range."""
    from matplotlib.figure import Figure

    columns = min(3, len(lines))
    rows = -(-len(lines) // columns)
    figure = Figure(figsize=(max(6, 4 * columns), 3 * rows + 0.5), layout="constrained")
    figure.suptitle(title, parse_math=False)
    for place, (name, (x, y)) in enumerate(lines.items(), 1):
        axes = figure.add_subplot(rows, columns, place, xlabel=x_label, ylabel=name)
        axes.plot(x, y, marker="o" if marked else "", linewidth=1.2)
        axes.grid(alpha=0.3)
        if marked:
            axes.set_xscale("log")
            axes.set_xticks(x, [f"{value:g}" for value in x])
            axes.minorticks_off()
    file = io.BytesIO()
    figure.savefig(file, format="png", metadata={"Software": "abos"})
    return file.getvalue()
