"""The textbook calibrators, one method a file. Import them from `gpcal`."""
