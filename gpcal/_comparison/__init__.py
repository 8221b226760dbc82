"""Cross-validated comparison of calibrators."""
