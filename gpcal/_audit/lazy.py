"""The rows of an audit that Dask holds: those with a label, and a sample of the others."""

from functools import partial

from gpcal._audit.rows import CountedScores, confidence_of, have_labels, read_scores
from gpcal._summaries.cluster import merged_on_workers
from gpcal._summaries.partitions import Given, Partitions, joined_rows, taken_rows
from gpcal._summaries.sample import Sample, usual_capacity
from gpcal._summaries.strata import of_audited_rows


def sample_for_audit(given: Given, logits: bool) -> Given:
    partitions = Partitions.of(given)
    capacity = usual_capacity(*given.widths())
    sample = merged_on_workers(partitions.map(partial(_sample, logits, capacity))).compute()
    rows = Given(*joined_rows(sample.chunks()))
    return rows._replace(X=CountedScores(rows.X, sample.counts()))


def _sample(logits: bool, capacity: int, given: Given, start: int) -> Sample:
    sample, scores = Sample(capacity, start), read_scores(given.X, logits)
    strata = of_audited_rows(confidence_of(scores), have_labels(given.y, len(scores)))
    sample.add(strata, partial(taken_rows, given))
    return sample
