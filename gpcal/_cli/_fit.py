"""`gpcal fit`."""

from argparse import Namespace

import pandas as pd

from gpcal._cli._console import announce, check_output, describe, print_json, read_scores
from gpcal._registry import make_calibrator
from gpcal._selection.adapter import configure


def run(options: Namespace) -> None:
    check_output(options.out, options)
    data = read_scores(options)
    calibrator = configure(make_calibrator(options.method), random_state=options.seed)
    calibrator.set_params(logits=data.logits, classes=data.classes)
    named = data.columns is not None and len(set(data.columns)) == len(data.columns)
    scores = pd.DataFrame(data.scores, columns=data.columns, copy=False) if named else data.scores
    weighting = {} if data.weights is None else {"sample_weight": data.weights}
    calibrator.fit(scores, data.classes[data.indices], **weighting).save(options.out)
    if options.json:
        temperature = getattr(calibrator, "temperature_", None)
        print_json(describe(data) | {"method": options.method, "temperature": temperature})
    elif hasattr(calibrator, "summary"):
        print(calibrator.summary())
    elif hasattr(calibrator, "temperature_"):
        print(f"Temperature {calibrator.temperature_:.3g}")
    announce([f"wrote {options.out}"])
