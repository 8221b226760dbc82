"""Files of scores as people save them. docs/files.md states the rules."""
