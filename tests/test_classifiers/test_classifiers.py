"""The classifiers by name, and AdaBoost."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.utils.estimator_checks import parametrize_with_checks

from classifiers import AdaBoost, make_classifier, save_scores
from gpcal._cli import main

from support import need_extra, run_python

X, Y = load_digits(return_X_y=True)


@parametrize_with_checks([AdaBoost(5)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["adaboost", "xgboost", "mondrian-forest", "random-forest", "mlp"])
def test_each_gives_scores_that_the_command_reads(name, tmp_path, capsys):
    need_extra(*{"xgboost": ["xgboost"], "mondrian-forest": ["mondrian"]}.get(name, []))
    names, keep = np.array([*"zyx"])[Y % 3], Y < 3
    model = make_classifier(name).fit(X[keep][::2], names[keep][::2])
    assert model.score(X[keep][1::2], names[keep][1::2]) > (0.5 if name == "adaboost" else 0.9)
    save_scores(tmp_path / "s.npz", model, X[keep][1::2], names[keep][1::2])
    assert main(["fit", str(tmp_path / "s.npz"), "-o", str(tmp_path / "model.json")]) == 0
    printed = capsys.readouterr().err
    assert "268 rows of probabilities" in printed
    assert "WARNING" not in printed


@pytest.mark.slow
def test_a_missing_extra_is_named_and_tensorflow_is_not_needed():
    code = """
import sys, sklearn.ensemble
sys.modules.update(dict.fromkeys(["tensorflow", "xgboost", "numba", "timm", "torch"]))
import classifiers
classifiers.make_classifier("adaboost")
for name in ("xgboost", "mondrian-forest", "vgg19", "densenet40"):
    try:
        classifiers.make_classifier(name)
    except ImportError as error:
        print(str(error).split()[-1])
"""
    extras = ["xgboost", "mondrian", "vision", "vision"]
    assert run_python("-c", code).stdout.split() == [f'".[{name}]"' for name in extras]
    with pytest.raises(ValueError, match="no classifier 'svm'"):
        make_classifier("svm")


def test_adaboost_is_the_one_that_scikit_learn_had():
    # From scikit-learn 1.5.2: AdaBoostClassifier(n_estimators=5, algorithm="SAMME.R").
    expected = [
        [0.7278120760596141, 0.2720022193770538, 0.00018570456333221052],
        [0.00017221509210083892, 0.988366979031593, 0.011460805876306279],
        [0.03522952989264685, 0.045209734167036754, 0.9195607359403164],
    ]
    wines, kinds = load_wine(return_X_y=True)
    got = AdaBoost(5).fit(wines, kinds).predict_proba(wines[[0, 70, 150]])
    np.testing.assert_allclose(got, expected, rtol=1e-9)
