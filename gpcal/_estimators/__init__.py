"""The scikit-learn estimators around the fits of `gp/`. Import them from `gpcal`."""
