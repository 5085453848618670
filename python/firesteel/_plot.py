"""Plots a fit's history, and the importances of a table's columns, with matplotlib."""

from collections.abc import Sequence

from matplotlib import pyplot, ticker
from matplotlib.figure import Figure
from pyspark.sql import Row


def curves(history: Sequence[Row], best: int, unit: str, metric: str) -> Figure:
    """Plots the losses, and the validation metric if there is one.

    `best` is the epoch whose weights were kept. `unit` and `metric` are titles for the axes.
    """
    validated = any(row.validationLoss is not None for row in history)
    figure, grid = pyplot.subplots(
        1,
        2 if validated else 1,
        figsize=(9 if validated else 5.5, 3.6),
        squeeze=False,
        layout="constrained",
    )
    panels = list(grid[0])
    # Each line has its panel, its column of the history, its label and its colour.
    lines = [(0, "loss", "Training", "C0")]
    if validated:
        lines += [
            (0, "validationLoss", "Validation", "C1"),
            (1, "validationMetric", "Validation", "C1"),
        ]
    epochs, marker = [row.epoch for row in history], "o" if len(history) <= 30 else ""
    for panel, column, label, colour in lines:
        values = [row[column] for row in history]
        panels[panel].plot(epochs, values, label=label, color=colour, marker=marker, markersize=4)
    for axes, title in zip(panels, ["Loss", metric]):
        axes.set(xlabel=unit, ylabel=title)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
        if validated:
            axes.axvline(best, color="grey", linestyle=":", label=f"Kept: {unit.lower()} {best}")
        axes.legend()
    return _shown_once(figure)


def importances(columns: Sequence[Row], measure: str) -> Figure:
    """Plots the columns' permutation importances as bars."""
    figure, axes = pyplot.subplots(figsize=(6.5, 1 + 0.28 * len(columns)), layout="constrained")
    places = range(len(columns))
    errors = [row.standardError for row in columns]
    axes.barh(places, [row.importance for row in columns], xerr=errors)
    # Without parse_math=False, a name with two dollar signs would be read as a formula.
    axes.set_yticks(places, [row.column for row in columns], parse_math=False)
    axes.invert_yaxis()
    axes.set_xlabel(f"Growth of the {measure} when a column is shuffled")
    axes.grid(axis="x", alpha=0.3)
    return _shown_once(figure)


def _shown_once(figure: Figure) -> Figure:
    # A notebook would show the figure twice: once because it is open, and once as the cell's value.
    if "inline" in pyplot.get_backend():
        pyplot.close(figure)
    return figure
