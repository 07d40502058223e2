"""Running a table: which cells are chosen, and what they will cost."""

from collections.abc import Sequence
from datetime import timedelta

from wcp.common import InputError, log, nearest_hint
from wcp.common.plugins import look_up
from wcp.methods import METHODS
from wcp.reproduce.protocol import Cell, Conditions
from wcp.reproduce.results import Entry, write_table
from wcp.reproduce.tables import TABLES, Row, Table


def run_table(
    name: str, conditions: Conditions, *, methods: list[str], labels: list[int], titles: list[str]
) -> str:
    """Complete the chosen cells, and write the table with every cell that has results so far.

    Parameters
    ----------
    name : str
        A key of `TABLES`.
    conditions : Conditions
        The user's options.
    methods : list of str
        If there are any, only their rows are run. One that the table lacks gets a new row.
    labels : list of int
        The same for the numbers of labels.
    titles : list of str
        If there are any, only the rows with these titles are run.

    Returns
    -------
    str
        The table as Markdown.
    """
    table = TABLES[name]
    rows = _rows_with(table, methods)
    known_titles = [row.title for row in rows]
    for title in titles:
        if title not in known_titles:
            raise InputError(f"{name} has no row {title!r}. {nearest_hint(title, known_titles)}")

    entries = _entries(table, rows, [*table.labels, *labels], conditions)
    chosen = [entry.cell for entry in entries if entry.cell is not None]
    if labels:
        chosen = [cell for cell in chosen if cell.labels in labels]
    if methods:
        chosen = [cell for cell in chosen if cell.row.method in methods]
    if titles:
        chosen = [cell for cell in chosen if cell.row.title in titles]
    if not chosen:
        raise InputError(f"{name} has no such cell.")

    _announce_cost(chosen)
    departures = list(dict.fromkeys(text for cell in chosen for text in cell.departures))
    for cell in chosen:
        cell.complete()
        markdown = write_table(name, table, entries, conditions, departures)
    return markdown


def _rows_with(table: Table, methods: Sequence[str]) -> list[Row]:
    """Give the table's rows, and one more for each of the `methods` that it lacks."""
    for method in methods:
        look_up("method", method, METHODS)  # A wrong name fails before any work is done.
    present = {row.method for row in table.rows}
    added = [Row(title=method, method=method) for method in methods if method not in present]
    return [*table.rows, *added]


def _entries(
    table: Table, rows: Sequence[Row], label_counts: Sequence[int], conditions: Conditions
) -> list[Entry]:
    entries = []
    for labels in dict.fromkeys(label_counts):
        for row in rows:
            if row.only_with not in (None, labels):
                continue
            cell = None
            if row.method:
                setup = table.setup(row.method, conditions.variant, labels)
                cell = Cell(row, labels, setup, conditions)
            entries.append(Entry(row, labels, cell))
    return entries


def _announce_cost(cells: Sequence[Cell]) -> None:
    pending = [cell for cell in cells if cell.pending_runs]
    if not pending:
        log.info("Every run is finished already.")
        return
    runs = sum(cell.pending_runs for cell in pending)
    steps = sum(cell.pending_runs * cell.steps for cell in pending)
    log.info(f"To do: {runs} runs, {steps:,} steps in all.")
    timed = pending[-1]
    seconds_per_step = timed.seconds_per_step()
    total = timedelta(seconds=round(steps * seconds_per_step))
    log.info(
        f"At {seconds_per_step:.3g} s a step ({timed.row.title}) that is about {total} of "
        "training, plus the scoring of each run."
    )
