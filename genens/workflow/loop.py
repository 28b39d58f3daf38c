"""``LabelingLoop``: from no labels to a model, by choosing which rows to ask about."""

import math
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from itertools import combinations
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from genens.data.cells import spelt
from genens.data.containers import as_rows, names_of, sparse_block
from genens.data.devices import CPU
from genens.data.groups import fingerprints
from genens.data.problem import read_positions, read_selected, resolve_seed
from genens.data.sources import Rule
from genens.data.targets import names_of as target_names
from genens.data.targets import read_cells
from genens.ensembles.agreement import AgreementEnsemble, AgreementRegressor
from genens.ensembles.geometry import Geometry
from genens.ensembles.suggestions import CANDIDATES, MOST_SEEN, choose_rows
from genens.errors import InputError, check_choice, check_integer
from genens.files.names import vote_inputs
from genens.files.paths import as_path
from genens.limits import CLASSES
from genens.workflow.label_store import GIVEN, LabelStore

# The first labels are all chosen. Of the later ones, this share is drawn at random.
_FIRST, _RANDOM_SHARE = 20, 0.375
_SECOND_OPINIONS = 0.1


class LabelingLoop:
    """Chooses the rows to label, keeps the answers, and fits a model on them.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (rows, columns)
        All rows.
    y : array of shape (rows,) or (rows, labels), or None
        Any labels that there are. They count as drawn at random, unless ``selected`` marks them.
    classes : list, dict or None
        The classes known so far; a label may name a new one. For "multilabel", the labels.
    folder : str, path or None
        Where every answer is saved at once, in ``labels.sqlite``. A loop on the same folder goes on
        from there, also if the rows have been reordered.
    random_state : int, generator or None
        Fixes the rows that are offered, and the model.
    task : {"classification", "multilabel", "regression"} or None
        By default, classes; or several labels if ``y`` has several columns.
    name : str
        Who labels. Several people may share a folder, and none overwrites another's answers.
    id_column : str or None
        The column by which a labelled row is found again if its other cells have changed.
    selected : boolean mask, row positions or None
        The labels in ``y`` that were not drawn at random.
    **settings
        Those of ``AgreementEnsemble``, or of ``AgreementRegressor``.
    """

    def __init__(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        folder: Any = None,
        random_state: Any = 0,
        *,
        task: Literal["classification", "multilabel", "regression"] | None = None,
        name: str = "",
        id_column: str | None = None,
        selected: Any = None,
        **settings: Any,
    ) -> None:
        self.X, self.name, self._classes = as_rows(X), name, classes
        self.X = sparse_block(self.X) if sparse.issparse(self.X) else self.X
        n_rows, self._seed = self.X.shape[0], resolve_seed(random_state)
        kind = AgreementRegressor if task == "regression" else AgreementEnsemble
        self._model = kind(random_state=self._seed).set_params(**settings)
        if classes is not None and not isinstance(classes, Mapping) and np.ndim(classes) != 1:
            raise InputError(f"classes must be a list, or a dict of descriptions, not {classes!r}.")
        if y is None:
            y = pd.DataFrame(np.nan, range(n_rows), classes if task == "multilabel" else ["y"])
        cells, unknown = read_cells(y, self._model.unlabeled_marker)
        self.targets = list(target_names(y, cells.shape[1]))
        self.task = task or ("multilabel" if self.targets[1:] else "classification")
        check_choice("task", self.task, ("classification", "multilabel", "regression"))
        if len(cells) != n_rows or (self.task == "multilabel") != bool(self.targets[1:]):
            raise InputError(f"y has the shape {cells.shape}: no {self.task} of {n_rows} rows.")
        if id_column is not None and id_column not in names_of(self.X):
            raise InputError(f"X has no column {id_column!r} to take ids from.")
        if name == GIVEN:
            raise InputError(f"The name {GIVEN} is that of the table's own labels.")
        cells = np.where(unknown, np.array(None), cells.astype(object))
        given = {
            row: self._plain(cells[row] if self.targets[1:] else cells[row, 0])
            for row in np.flatnonzero(~unknown.all(1)).tolist()
        }
        known = [*map(self._plain, [] if classes is None or self.targets[1:] else classes)]
        known += sorted({*given.values()}, key=str) if self.task == "classification" else []
        self._selected = read_selected(selected, n_rows)
        self.at_random = bool(self._selected[list(given)].all())
        """Whether the loop itself drew every label that is not ``selected``."""
        about = {"task": self.task, "targets": self.targets, "id": id_column}
        where = None if folder is None else as_path(folder)
        self.store = LabelStore(self.X, given, list(dict.fromkeys(known)), where, **about)
        if lost := self.store.lost:
            warnings.warn(
                f"{lost:,} of the rows labelled in {folder} are not in this table. Their labels "
                "stay in that folder, unused.",
                stacklevel=2,
            )
        # Each labeller has an order of their own, so that two do not label the same rows.
        self._rng = np.random.default_rng([self._seed, zlib.crc32(name.encode(errors="replace"))])
        self._draws, self._candidates = (self._rng.permutation(n_rows) for _ in range(2))
        self._pool, self._geometry = np.empty(0, int), None

    def next_rows(
        self, n: int = 10, *, only_random: bool = False, skip: Iterable[int] = ()
    ) -> np.ndarray:
        """Return the positions of the next ``n`` rows to label, or of as many as are left.

        Parameters
        ----------
        n : int
            Small batches let each answer shape more of the later choices.
        only_random : bool
            Draw every row at random. Such rows teach less, but narrow the estimate's interval.
        skip : row positions
            Rows that are being labelled already.
        """
        check_integer("n", n, 1)
        store, skip = self.store, read_positions(skip, self.X.shape[0]).tolist()
        with store.log.lock:
            store.sync()
            answered = {row: dict(own) for row, own in store.answers.items()}
            labels = dict(store.labels)
            pending = [row for row in skip if row not in answered]
            drawn = {row for row in answered if self._is_random(row)}
            drawn |= {row for row in pending if store.reasons.get(row) == "random"}
        asked = sum(any(one.how != "bulk" for one in own.values()) for own in answered.values())
        due = round(_RANDOM_SHARE * (asked + len(pending) + n - _FIRST)) - len(drawn)
        n_random = n if only_random else int(np.clip(due, 0, math.ceil(_RANDOM_SHARE * n)))
        is_open = ~np.isin(np.arange(len(self._draws)), [*answered, *skip])
        offers: dict[int, str] = {}
        if not only_random:
            others = (row for row, own in answered.items() if not own.keys() & {self.name, GIVEN})
            theirs = [row for row in others if row in drawn and row not in skip]
            order = self._rng.permutation(theirs).tolist()
            n_seconds = self._rng.binomial(n - n_random, _SECOND_OPINIONS)
            offers = dict.fromkeys(order[:n_seconds], "second")
        unseen = {row for row in drawn if GIVEN not in answered.get(row, ())}
        promoted: dict[int, str] = {}
        if len(offers) < n - n_random and is_open.any():
            for row, reason in self._choices(is_open, labels, unseen, n - n_random):
                (offers if is_open[row] else promoted)[row] = reason
                if len(offers) == n - n_random:
                    break
        is_open[list(offers)] = False
        draws = self._draws[is_open[self._draws]][: n - len(offers)]
        offers |= dict.fromkeys(draws.tolist(), "random")
        logged = {row: why for row, why in (offers | promoted).items() if why != "second"}
        if logged:
            store.add(self.name, "offer", rows=list(logged), reasons=list(logged.values()))
        rows = np.array(list(offers), dtype=int)
        return self._rng.permutation(rows) if n_random else rows

    def _choices(
        self, is_open: np.ndarray, labels: dict[int, Any], unseen: set[int], n: int
    ) -> Iterator[tuple[int, str]]:
        """Choose as if the random rows had no label, so that they stay a fair test of the others.

        A random row that is chosen in this way stops being one. Only a new class is let through.
        """
        known = {label for row, label in labels.items() if row not in unseen}
        if self.task == "classification":
            unseen = unseen - {r for r in unseen if r in labels and labels[r] not in known}
        eligible = is_open.copy()
        eligible[list(unseen)] = True
        seen = np.array([row for row in labels if row not in unseen][-MOST_SEEN:], dtype=int)
        candidates = self._candidates[eligible[self._candidates]][:CANDIDATES]
        is_stale = not np.isin(seen, self._pool).all()
        if self._geometry is None or is_stale or np.isin(candidates, self._pool).mean() < 0.8:
            self._pool = np.concatenate([candidates, seen])
            self._geometry = self._geometry_of(self._pool)
        is_free, prints = eligible[self._pool], pd.Series(self._geometry.table.shared(fingerprints))
        free = np.flatnonzero(is_free & ~prints.isin(prints[~is_free]) & ~prints.duplicated())
        free = free[self._rng.random(len(free)) < 0.5] if self.name else free
        at, truth = pd.Index(self._pool).get_indexer(seen), None
        if self.task == "multilabel":
            truth = np.nan_to_num(np.array([labels[row] for row in seen], dtype=float))
        elif self.task == "classification":
            truth = pd.get_dummies([str(labels[row]) for row in seen]).to_numpy(float)
        taken = np.flatnonzero(~is_free)
        for place, reason in choose_rows(self._geometry, free, taken, at, truth, n):
            yield int(self._pool[place]), reason

    def _geometry_of(self, rows: np.ndarray) -> Any:
        X, model = self.X[rows] if sparse.issparse(self.X) else self.X.iloc[rows], self._model
        votes = vote_inputs(getattr(model, "vote_columns", None), names_of(X))
        schema = model.fit_schema(X, dict.fromkeys(votes, "vote"))
        if not (schema.layout.sources or schema.layout.blocks):
            schema = model.read_task(X, [None] * len(rows))[0]  # Only the votes tell rows apart.
        return Geometry(schema.encode(X, CPU), model.text_encoder)

    def label(self, rows: Any, labels: Any, *, how: str = "single", **saving: Any) -> int:
        """Keep the answers, and return the number by which ``undo`` knows them.

        Parameters
        ----------
        rows : row positions
            Any rows. Only those that ``next_rows`` drew at random count toward the estimate.
        labels : one for each row
            A class or a number; for "multilabel" the names that apply, or a 0 or 1 for each. None
            is "unsure": the row stays unlabelled, and is not offered again.
        how : {"single", "bulk", "review"}
            Labels given in "bulk" never count as random. A "review" overrules all labellers.
        **saving
            What the page adds for its store.
        """
        check_choice("how", how, ("single", "bulk", "review"))
        rows = read_positions(rows, self.X.shape[0]).tolist()
        labels = getattr(labels, "values", labels)
        if isinstance(labels, str) or not hasattr(labels, "__len__") or len(labels) != len(rows):
            raise InputError(
                f"labels must be a list with a label for each of the {len(rows)} rows."
            )
        labels = [self._plain(one) for one in labels]
        if self.task == "classification":
            marker = self._model.unlabeled_marker
            labels = [None if one is None or one == marker else one for one in labels]
            labels = self._as_known(labels)
        return self.store.add(self.name, "label", rows=rows, labels=labels, how=how, **saving)

    def undo(self, event: int | None = None) -> None:
        """Take back this labeller's last labels, class, renaming or rule; or those of ``event``."""
        own = self.store.undoable(self.name)
        if not own or event not in (None, *own, *self.store.rules):
            raise InputError("There is nothing of yours to undo.")
        self.store.add(self.name, "undo", event=event or own[-1])

    def add_class(self, label: Any) -> int:
        """Add a class that no row has yet."""
        return self.store.add(self.name, "class", label=self._class(label))

    def rename_class(self, old: Any, new: Any) -> int:
        """Rename a class in every label and rule. If ``new`` exists, the two are merged."""
        old, new = self._class(old), self._class(new)
        if old not in self.store.classes or old == new:
            raise InputError(f"There is no class {old!r} to give the new name {new!r}.")
        return self.store.add(self.name, "rename", old=old, new=new)

    def add_rule(self, rule: Rule) -> int:
        """Add a `Rule` to the model's. It votes, and is trusted as far as it proves right."""
        settings = asdict(rule) | {"label": self._class(rule.label)}
        return self.store.add(self.name, "rule", **settings)

    @property
    def y(self) -> pd.Series | pd.DataFrame:
        """The labels so far: a review's, or else the labellers' majority. Missing elsewhere."""
        self.store.sync()
        labels, index = self.store.labels, range(self.X.shape[0])
        if self.task == "multilabel":
            return pd.DataFrame([*labels.values()], [*labels], self.targets, float).reindex(index)
        y = pd.Series(labels, dtype=object, name=self.targets[0])
        if self.task == "regression":
            return y.astype(float).reindex(index)
        has_words = any(isinstance(one, str) for one in self.store.classes)
        return (y.map(str).astype(object) if has_words else y.convert_dtypes()).reindex(index)

    @property
    def selected(self) -> np.ndarray:
        """Marks the labelled rows that were not drawn at random, as ``fit`` takes them."""
        chosen = [row for row in self.store.labels if not self._is_random(row)]
        return np.isin(np.arange(self.X.shape[0]), chosen)

    def answers(self) -> pd.DataFrame:
        """Return each answer's ``row``, ``label``, ``name``, ``how``, ``reason`` and ``time``."""
        (store := self.store).sync()
        said = [(row, *one) for row, own in store.answers.items() for one in own.items()]
        said += [(row, *one) for row, one in store.reviews.items()]
        found = [
            (row, one.label, name, one.how, store.reasons.get(row, ""), one.time)
            for row, name, one in dict.fromkeys(said)
        ]
        names = ["row", "label", "name", "how", "reason", "time"]
        return pd.DataFrame(found, columns=names, dtype=object)

    def agreement(self) -> pd.DataFrame:
        """Return for two labellers their shared ``rows``, ``agreement``, and Cohen's ``kappa``."""
        self.store.sync()
        pairs = defaultdict[tuple[str, str], list[Any]](list)
        for own in self.store.answers.values():
            said = {name: str(one.label) for name, one in own.items() if one.label is not None}
            for first, second in combinations(sorted(said), 2):
                pairs[first, second].append((said[first], said[second]))
        found = []
        for names, both in pairs.items():
            one, other = np.array(both).T
            same = (one == other).mean()
            chance = sum((one == label).mean() * (other == label).mean() for label in set(one))
            found.append((*names, len(both), same, (same - chance) / (1 - chance or np.nan)))
        return pd.DataFrame(found, columns=["first", "second", "rows", "agreement", "kappa"])

    def settings(self) -> dict[str, Any]:
        """Return the ensemble's ``rules`` and ``classes`` as they now stand, where it has any."""
        if self.task != "classification":
            return {}
        rules, store = self._model.rules or [], self.store
        rules = [rules] if isinstance(rules, Rule) else list(rules)
        meanings = dict(self._classes) if isinstance(self._classes, Mapping) else {}
        for old, new in store.renamed:
            rules = [replace(one, label=new) if one.label == old else one for one in rules]
            meanings.setdefault(new, meanings.get(old))
        rules += store.rules.values()
        found: dict[str, Any] = {"rules": rules} if rules else {}
        if self._classes is not None and len({*store.labels.values()}) != 1:
            found["classes"] = {one: meanings.get(one) for one in store.classes}
        return found

    def model(self) -> Any:
        """Fit and return an ensemble on the labels so far. Its estimate is from the random ones."""
        y, kind = self.y, type(self._model)
        model = kind(**self._model.get_params(deep=False) | self.settings())
        return model.fit(self.X, y, selected=self.selected, at_random=self.at_random)

    def _is_random(self, row: int) -> bool:
        return self.store.is_random(row) and not self._selected[row]

    def _class(self, label: Any) -> Any:
        if self.task != "classification" or (label := self._plain(label)) is None:
            raise InputError("A class needs a name, and a target that gives each row one class.")
        return self._as_known([label])[0]

    def _as_known(self, labels: list[Any]) -> list[Any]:
        """Spell each class as it is known already: "3" is the class 3."""
        known = {None: None} | {spelt(one): one for one in self.store.classes}
        found = [known.setdefault(None if one is None else spelt(one), one) for one in labels]
        CLASSES.check(len(known) - 1, "The labels", "Merge rare classes.")
        return found

    def _plain(self, label: Any) -> Any:
        """Return a label as the log holds it."""
        label = label.item() if isinstance(label, np.generic) else label
        if not pd.api.types.is_list_like(label) and (pd.isna(label) or not str(label).strip()):
            return None
        if self.task == "multilabel":
            parts = list(label) if pd.api.types.is_list_like(label) else [label]
            cells = [None if pd.isna(one) else one for one in parts]
            if len(cells) == len(self.targets) and {*cells} <= {0, 1, None}:
                return tuple(None if one is None else int(one) for one in cells)
            if {*map(str, parts)} <= {*self.targets}:
                return tuple(int(name in map(str, parts)) for name in self.targets)
        elif isinstance(label, Real) and math.isfinite(label):
            if self.task == "regression":
                return float(label)
            if isinstance(label, int) or float(label).is_integer():
                return label if isinstance(label, int) else int(float(label))
        elif isinstance(label, str) and self.task == "classification":
            return label
        wanted = {"classification": "a word or a whole number", "regression": "a finite number"}
        raise InputError(
            f"A label must be {wanted.get(self.task, f'some of {self.targets}')}, not {label!r}."
        )
