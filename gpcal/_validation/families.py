"""Families of columns that name classes in the same way, such as p_cat and p_dog."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpcal._validation.names import folding_for, tidy, tidy_label


class Family(NamedTuple):
    classes: dict[int, str]  # of each column
    labelled: list[int]  # the columns whose class occurs among the labels
    marked: bool  # by a prefix or suffix


def find_families(names: Mapping[int, str], labels: Sequence[str]) -> list[Family]:
    """Those that name the most `labels`, and at least two. `labels` has the commonest first."""
    fold = folding_for(list(names.values()))
    folded = {column: fold(name) for column, name in names.items()}
    keys = list(filter(None, dict.fromkeys(map(fold, labels))))
    present = set(folded.values())
    counts = {}
    for key in keys[:3]:
        for name in present:
            splits = {name.partition(key), name.rpartition(key)} if key in name else ()
            for prefix, _, suffix in splits:
                splits_a_number = key.isdigit() and (prefix[-1:].isdigit() or suffix[:1].isdigit())
                if not splits_a_number and (prefix, suffix) not in counts:
                    counts[prefix, suffix] = sum(prefix + k + suffix in present for k in keys)
    most = max([*counts.values(), min(2, len(keys))])

    families, wanted = [], set(keys)
    for prefix, suffix in sorted(affixes for affixes, count in counts.items() if count == most):
        classes = {
            column: tidy_label(tidy(names[column])[len(prefix) : len(name) - len(suffix)])
            for column, name in folded.items()
            if name.startswith(prefix) and name[len(prefix) :].endswith(suffix)
        }
        if most > 1 and all(key.isdigit() for key in keys):
            classes = {column: name for column, name in classes.items() if name.isdigit()}
        classes = {column: name for column, name in classes.items() if name}
        labelled = [column for column, name in classes.items() if fold(name) in wanted]
        marked = bool(prefix or suffix) or all(key.isdigit() for key in keys)
        families.append(Family(classes, labelled, marked))
    # A family that lies within another, as p_cat_old does within p_*, does not count.
    return [
        family
        for family in families
        if len(family.classes) > 1
        and not any(f.marked and family.classes.keys() < f.classes.keys() for f in families)
    ]
