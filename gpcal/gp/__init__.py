"""Gaussian-process calibration. A default fit passes through these files in turn.

`estimator` and `fitting` check the input. `engine` places the `model`, which is a sum of `terms`,
`optional_terms` and the curve of `kernel`. `solver` maximises the `bound` on the `likelihood`, and
leaves a `posterior`, from which every prediction is computed.
"""
