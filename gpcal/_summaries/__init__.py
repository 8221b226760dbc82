"""Summaries of more rows than memory holds. Those of any two parts merge into that of both."""
