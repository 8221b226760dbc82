"""`gpcal check-shift`."""

from argparse import Namespace

from gpcal import load
from gpcal._cli._console import print_json, print_table
from gpcal._cli._shares import read_unlabelled, share_cells
from gpcal._shift.prior import MORE_THAN_SHARES, NO_SHIFT


def run(options: Namespace) -> None:
    calibrator = load(options.model)
    check = calibrator.check_shift(read_unlabelled(calibrator, options))
    if options.json:
        shares = {
            "classes": calibrator.classes_.tolist(),
            "class_prior": check.class_prior.tolist(),
        }
        print_json(check._asdict() | shares)
        return
    print_table(share_cells(calibrator, check.class_prior, "Estimated"))
    if check.label_shift_p_value < MORE_THAN_SHARES:
        finding = "More than the class shares has changed. Fit again with new labels."
    elif check.p_value < NO_SHIFT:
        finding = "The class shares have changed. `gpcal adapt` corrects for that."
    else:
        finding = "No sign of a change."
    print(
        f"\n{finding}\nThe test for any change gives p = {check.p_value:.2g}, and the test for "
        f"more than the shares p = {check.label_shift_p_value:.2g}."
    )
