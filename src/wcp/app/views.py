"""What the page shows, as plain data. Users' text stays text: the page never reads it as HTML."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from wcp.app.session import Session
from wcp.data.images.decoding import is_image
from wcp.data.parsing.cells import TEXT, as_text, format_cell, present, sample
from wcp.data.parsing.labels import Origin, loose_key
from wcp.data.parsing.numbers import plain_numbers
from wcp.report.fit_report import clusters
from wcp.targets import Target

_OFFERED, _MOST_COLUMNS, _LONGEST_TEXT, _BRIEF, PAGE = 9, 100, 100_000, 300, 60
WRONG, NOVEL = "wrong", "novel"


class Views:
    def __init__(self, session: Session) -> None:
        self._session, self._book, self._X = session, session.annotations, session.annotations.X
        some = {name: sample(self._X[name], 200) for name in self._X.columns[:_MOST_COLUMNS]}
        self.pictures = [name for name, cells in some.items() if cells.map(is_image).any()]
        self._typical = {n: _typical(cells) for n, cells in some.items() if n not in self.pictures}

    def state(self) -> dict[str, Any]:
        session, annotations, fitted = self._session, self._book, self._session.fitted
        evidence = fitted and fitted.model.evidence_
        return {
            "task": annotations.task,
            "classes": list(annotations.classes().items()),
            "labels": len(annotations.labels(audited=True)),
            "rows": len(self._X),
            "progress": session.progress,
            "problem": session.problem,
            "training": session.fitting.locked(),
            "precision": session.precision,
            "verdict": f"{evidence.stated()} {evidence.advice()}" if evidence else "",
            "acceptance": self._acceptance(),
            "history": session.history,
        }

    def _acceptance(self) -> str:
        session, found = self._session, self._session.certificate
        if (fitted := session.fitted) is None:
            return ""
        aim, by = f"{100 * session.precision:g}%", f"by an audit of {found.rows:,} rows"
        if found.threshold < np.inf and self._book.task == "number":
            margin = fitted.model.evidence_.spelled(found.threshold)
            return f"At least {aim} of the predictions are within {margin}, {by}."
        if found.threshold < np.inf:
            share = fitted.share_from(found.threshold, self._book)
            return f"{share:.0%} of the rest can be accepted, at least {aim} of them right, {by}."
        waiting = (
            found.shortfall(session.precision) if found.rows else "No audit has checked it yet."
        )
        if self._book.task == "number" or fitted.model.evidence_.error is None:
            return waiting if found.rows else ""
        return f"The model expects {aim} precision on {session.expected:.0%} of the rows. {waiting}"

    def item(self) -> dict[str, Any] | None:
        if (asked := self._session.item()) is None:
            return None
        (row, origin), opinion = asked, self._session.opinion
        shown: dict[str, Any] = self._row(row, _LONGEST_TEXT) | {"offers": [], "guess": None}
        # A guess would sway the answers by which the model is judged.
        if origin == Origin.SUGGESTED and opinion and opinion.target and row in opinion.rows:
            answer = opinion.predictions[opinion.rows == row]
            shown["guess"] = self._guesses(opinion.target, answer)[0]
            if self._book.task != "number":
                shown["offers"] = [
                    opinion.target.names[c] for c in (-answer[0]).argsort()[:_OFFERED]
                ]
        return shown

    def _row(self, row: int, longest: int) -> dict[str, Any]:
        cells = ((name, self._X[name].iat[row], usual) for name, usual in self._typical.items())
        fields = [
            [n, "" if c is None or c is pd.NA or c is np.nan else format_cell(c)[:longest], u]
            for n, c, u in cells
        ]
        return {"row": row, "photo": bool(self.pictures), "fields": fields}

    def _guesses(self, target: Target, predictions: np.ndarray) -> list[Any]:
        if self._book.task == "tags":
            return [list(map(format_cell, tags or ())) for tags in target.decide(predictions)]
        return list(map(format_cell, target.cells(predictions)))

    def review(self, shown: str, name: str, query: str, start: int) -> dict[str, Any]:
        """Rows of the class `name`, the most doubtful first; or the `WRONG` or the `NOVEL`."""
        rows = self._opinions()
        if shown == WRONG:
            rows = rows.reindex(self._doubted())
        elif shown == NOVEL:
            rows = self._novel(rows)
        elif name:
            named = rows.names.map(lambda names: loose_key(name) in map(loose_key, names))
            rows = rows[named.astype(bool)]
        if query:
            found = self._words.index[self._words.str.contains(query.lower(), regex=False)]
            rows = rows[rows.index.isin(found)] if shown or name else rows.reindex(found)
        page = rows.iloc[start : start + PAGE].astype(object)
        page = page.where(page.notna(), None).to_dict("index")
        cards = [self._row(int(row), _BRIEF) | facts for row, facts in page.items()]
        return {"total": len(rows), "rows": cards}

    def _opinions(self) -> pd.DataFrame:
        """For the sampled and the labeled rows: the `guess`, its `confidence`, and any `label`."""
        fitted, opinion, annotations = self._session.fitted, self._session.opinion, self._book
        table = pd.DataFrame({"guess": [], "confidence": []}, pd.Index([], int), dtype=object)
        source, target = (
            (fitted, fitted.model.run_.target) if fitted else (opinion, opinion and opinion.target)
        )
        if source and target:
            confidence = (
                target.confidence(source.predictions) if fitted and target.query_focus else None
            )
            guesses = pd.Series(self._guesses(target, source.predictions), source.rows, object)
            table = pd.DataFrame({"guess": guesses, "confidence": confidence})
            table = table.iloc[
                (source.predictions.max(1) if confidence is None else confidence).argsort()
            ]
        labels = pd.Series(annotations.labels(audited=True), dtype=object)
        table = table.reindex(table.index.union(labels.index, sort=False)).assign(label=labels)
        names = (
            annotations.parts(label)
            if isinstance(label, str)
            else guess
            if isinstance(guess, list)
            else [guess]
            for label, guess in zip(table.label, table.guess, strict=True)
        )
        table["names"] = pd.Series(list(names), table.index, object)
        return pd.concat([table[table.label.isna()], table[table.label.notna()]])

    def _doubted(self) -> list[int]:
        if (fitted := self._session.fitted) is None or (held := fitted.model.run_.held_out) is None:
            return []
        order, labels = held.label_error_probability.argsort(descending=True), self._book.labels()
        rows = held.rows[order][held.label_error_probability[order] > 0.5].tolist()
        return [row for row in rows if row in labels and labels[row] == fitted.labels.get(row)]

    def _novel(self, rows: pd.DataFrame) -> pd.DataFrame:
        fitted, quick = self._session.fitted, self._session.quick
        if fitted is None or quick is None:
            return rows[:0]
        novel = np.setdiff1d(fitted.rows[fitted.novel], list(self._book.entries))
        places = np.flatnonzero(np.isin(quick.rows, novel))
        groups = [quick.rows[places[group]] for group in clusters(quick.points[places].numpy())]
        numbers = {row: number for number, group in enumerate(groups, 1) for row in group}
        return rows.reindex(list(numbers)).assign(group=list(numbers.values()))

    @cached_property
    def _words(self) -> pd.Series:
        named = [name for name in self.pictures if isinstance(self._X[name].iat[0], str)]
        columns = [as_text(self._X[name]).fillna("") for name in [*self._typical, *named]]
        return pd.Series("", self._X.index, TEXT).str.cat(columns, sep=" ").str.lower()


def _typical(cells: pd.Series) -> str:
    """The middle half of a column of numbers, or its commonest value."""
    text = present(cells).dropna()
    if (numbers := plain_numbers(text)) is not None and len(numbers):
        return "{:.4g} to {:.4g}".format(*np.quantile(numbers, [0.25, 0.75]))
    counts = text.value_counts()
    return f"{counts.index[0][:40]}" if len(counts) and counts.iloc[0] > 0.1 * len(text) > 1 else ""
