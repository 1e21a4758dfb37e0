"""A table of precision, recall and F1 for every class."""

import warnings
from typing import Any

from fastml._core.parameters import check_flag, check_integer
from fastml._core.types import Data
from fastml.metrics._labels import unite
from fastml.metrics._margins import MEASURES, choose_margins, class_margins, measure, row_margins
from fastml.metrics._tally import like_weights, read_chosen, read_pairs

HEADINGS = ("precision", "recall", "f1-score", "support")
Lines = list[tuple[str, list[Any]]]


def _layout(per_class: Lines, averages: Lines, digits: int) -> str:
    width = max(digits, *(len(name) for name, _ in per_class + averages))

    def line(name: str, cells: Any) -> str:
        return f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in cells) + "\n"

    def section(lines: Lines) -> str:
        return "".join(
            line(name, [*("" if x is None else f"{x:.{digits}f}" for x in figures), support])
            for name, (*figures, support) in lines
        )

    return "\n".join([line("", HEADINGS), section(per_class), section(averages)])


def classification_report(
    y_true: Data,
    y_pred: Data,
    *,
    labels: Data = None,
    target_names: Data = None,
    sample_weight: Data = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: Any = "warn",
) -> Any:
    """Return each class's precision, recall, F1 and number of true rows, and their averages, as text.

    Parameters
    ----------
    y_true, y_pred, labels, sample_weight, zero_division
        As in `precision_recall_fscore_support`.
    target_names : sequence of str, optional
        What to call the classes.
    digits : int, default=2
        Decimals in the text.
    output_dict : bool, default=False
        Return a dict of dicts, unrounded, in place of text.

    Examples
    --------
    >>> from fastml.metrics import classification_report
    >>> report = classification_report(["cat", "dog", "dog"], ["cat", "dog", "cat"])
    >>> report.splitlines()[2].split()
    ['cat', '0.50', '1.00', '0.67', '1']
    """
    digits = check_integer("digits", digits, at_least=0)
    pairs = read_pairs(y_true, y_pred, sample_weight)
    classes, margins = class_margins(pairs)
    chosen = classes if labels is None else read_chosen(labels)
    unite([classes, chosen])  # Refuses strings for numbers, which would match nothing.
    margins = choose_margins(pairs, classes, margins, chosen)
    names = [str(name) for name in (chosen if target_names is None else target_names)]
    if len(names) != len(chosen):
        mismatch = f"{len(chosen)}, does not match size of target_names, {len(names)}"
        if labels is None:
            raise ValueError(f"Number of classes, {mismatch}. Try specifying the labels parameter")
        warnings.warn(f"labels size, {mismatch}", stacklevel=2)

    support = like_weights(margins.true, sample_weight).tolist()
    columns = [measure(name, margins, None, None, zero_division=zero_division).tolist() for name in MEASURES]
    per_class = [(name, figures) for name, *figures in zip(names, *columns, support, strict=False)]
    averages: Lines = []
    for average in ("micro", "macro", "weighted", "samples")[: 3 + pairs.multilabel]:
        by_row = average == "samples"
        counted = (row_margins(pairs, labels) if by_row else margins, average, pairs.weights)
        figures = [measure(name, *counted, zero_division=zero_division, warn=by_row) for name in MEASURES]
        averages.append((f"{average} avg", [*figures, sum(support)]))
    accuracy = None
    if not pairs.multilabel and set(classes.tolist()) <= set(chosen.tolist()):
        accuracy = averages.pop(0)[1][0]  # With every class shown, all three micro averages are this.

    if not check_flag("output_dict", output_dict):
        first: Lines = [] if accuracy is None else [("accuracy", [None, None, accuracy, sum(support)])]
        return _layout(per_class, first + averages, digits)

    def entries(lines: Lines) -> dict[str, Any]:
        return {name: dict(zip(HEADINGS, map(float, figures), strict=True)) for name, figures in lines}

    return entries(per_class) | ({} if accuracy is None else {"accuracy": accuracy}) | entries(averages)
