"""Online updates, for `partial_fit`."""
