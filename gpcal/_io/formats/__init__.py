"""File formats: from bytes to tables, and back."""
