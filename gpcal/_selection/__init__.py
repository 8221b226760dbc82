"""Cross-validation of calibrators, and the wrapper for scikit-learn's classifiers."""
