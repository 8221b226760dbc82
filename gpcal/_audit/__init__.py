"""Estimates over many scored rows, of which only a few have a label."""
