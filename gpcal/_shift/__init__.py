"""Changed class shares: what a fit keeps to notice them, the tests, and their estimation."""
