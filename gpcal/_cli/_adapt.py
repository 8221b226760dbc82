"""`gpcal adapt`."""

from argparse import Namespace

from gpcal import load
from gpcal._cli._console import SAVED_CALIBRATOR, announce, check_output, print_json, print_table
from gpcal._cli._shares import read_unlabelled, share_cells, with_stated_shares


def run(options: Namespace) -> None:
    check_output(options.out, options, SAVED_CALIBRATOR)
    if (options.file is None) == (options.class_prior is None):
        raise ValueError("Give either a file of new scores or --class-prior.")
    calibrator = load(options.model)
    if options.file is None:
        adapted = with_stated_shares(calibrator, options.class_prior)
    else:
        scores = read_unlabelled(calibrator, options)
        try:
            adapted = calibrator.adapt(scores, force=options.force)
        except ValueError as error:
            cause = str(error).replace("force=True", "--force")
            raise ValueError(cause.replace("with_class_prior", "--class-prior")) from None
    adapted.save(options.out)
    if options.json:
        print_json(
            {"classes": adapted.classes_.tolist(), "class_prior": adapted.class_prior_.tolist()}
        )
    else:
        print_table(share_cells(calibrator, adapted.class_prior_, "Now"))
    announce([f"wrote {options.out}"])
