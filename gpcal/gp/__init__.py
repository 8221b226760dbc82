"""Gaussian-process calibration as arrays and mathematics. A fit passes through these in turn.

`fitting` takes validated rows, and `weighting` says how much each counts. `engine` places the
`model`, which is a sum of `terms`, `optional_terms` and the curve of `kernel`. `solver` maximises
the `bound` on the `likelihood`, and leaves a `posterior`. `increasing` and `features` then build on
that. The result is one frozen `fit`, from which `updating` makes the next when further rows come.
"""
