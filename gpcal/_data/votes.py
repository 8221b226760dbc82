"""A table with a column of votes for each class: which column is whose, and what only looks so."""

import re
from collections.abc import Hashable, Sequence
from itertools import takewhile

import numpy as np

from gpcal._data.events import find_event
from gpcal._data.names import class_named_by, folding_for, tidy_label
from gpcal._utils.types import Floats, Integers

NUMBERED = re.compile(r"(\D*)(\d+)")
ANNOTATOR = re.compile(
    r"(?i)(annotator|rater|judge|coder|reviewer|reader|label+er|worker)[\W_]*\d+"
)
FEWEST_ROWS = 30
LONG_FOLLOW_UP = 12  # in any unit


def order_by_names(names: Sequence[Hashable] | None, others: Sequence[Hashable]) -> Integers | None:
    """Return the place among `others` of each column of labels, if both name the same classes."""
    if names is None or len(names) != len(others):
        return None
    ours, theirs = stems(names), stems(others)
    key = folding_for(ours)
    ours, theirs = ([key(tidy_label(stem)) for stem in side] for side in (ours, theirs))
    if set(ours) != set(theirs) or len(set(ours)) < len(ours):
        return None
    return np.array([theirs.index(stem) for stem in ours])


def order_of_votes(
    names: Sequence[Hashable], classes: Sequence[Hashable] | None, score_names: Sequence[Hashable]
) -> Integers | None:
    """Return the column of scores that each column of votes is for, if their names tell it."""
    for others in (classes or (), score_names):
        if (order := order_by_names(names, others)) is not None:
            return order
    if (numbers := _numbers_in(names)) is not None:
        return numbers - numbers.min()
    if len(names) != 2:
        return None
    words = stems(names)
    if len(score_names) == 1 and (named := class_named_by(str(score_names[0] or ""), words)):
        return np.array([int(word == named) for word in words])
    others = _as_classes(classes or (score_names if len(score_names) == 2 else ()))
    ours, theirs = find_event(np.array(words)), find_event(np.array(others))
    if ours is None or theirs is None:
        return None
    return np.array([0, 1] if ours == theirs else [1, 0])


def doubt_about_votes(votes: Floats, names: Sequence[Hashable] | None) -> str | None:
    """Return what a table of counts seems to hold instead, with the remedy, if it is doubtful."""
    n_rows, n_classes = votes.shape
    spread, is_whole = votes.sum(axis=1).var(), bool((votes == np.rint(votes)).all())
    # The classes compete for a row's votes, whereas annotators' answers rise and fall together.
    agree = n_rows >= FEWEST_ROWS and spread > 0.75 * votes.var(axis=0).sum()
    are_named = names is not None and all(ANNOTATOR.fullmatch(str(name)) for name in names)
    if is_whole and votes.max() <= n_classes and (agree or are_named):
        return "the answer of one annotator in each column. Count each class's votes in a row"
    flags, times = sorted(votes.T, key=np.max)[:2]
    is_flag = np.isin(flags, (0, 1)).all() and min(flags.sum(), n_rows - flags.sum()) >= 10
    # A count that is 1 in so many rows would be 2 in some.
    if (
        n_classes == 2
        and is_flag
        and flags.sum() ** 2 > 10 * n_rows
        and times.max() > LONG_FOLLOW_UP
        and spread
    ):
        remedy = "Pass them as Censored(time, event, horizon), or with --follow-up and --horizon"
        return f"a time and whether an event ended it. {remedy}"
    return None


def stems(names: Sequence[Hashable]) -> list[str]:
    """Return the names without the words that all begin or end with, such as "y_" or "_score"."""
    texts = list(map(str, names))
    start, end = _first_words(texts), _first_words([text[::-1] for text in texts])
    return [text[len(start) : len(text) - len(end)] for text in texts]


def _first_words(texts: list[str]) -> str:
    """Return those that all the texts begin with, up to and including the last separator."""
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return re.sub(r"[^\W_]*$", "", "".join(letters[0] for letters in shared))


def _numbers_in(names: Sequence[Hashable]) -> Integers | None:
    """Return the numbers of names such as "votes0" and "votes1", if they count from 0 or from 1."""
    matches = [match for stem in stems(names) if (match := NUMBERED.fullmatch(stem))]
    numbers = np.array([int(match[2]) for match in matches])
    if len(matches) < len(names) or len({match[1] for match in matches}) > 1:
        return None
    is_run = numbers.min() <= 1 and sorted(numbers - numbers.min()) == list(range(len(names)))
    return numbers if is_run else None


def _as_classes(names: Sequence[Hashable]) -> Sequence[Hashable]:
    """Return two classes as their names state them. Without names, they are 0 and 1."""
    if not any(name is not None for name in names):
        return [0, 1]
    numbers = _numbers_in(names)
    return stems(names) if numbers is None else (numbers - numbers.min()).tolist()
