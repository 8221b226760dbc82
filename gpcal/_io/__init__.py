"""Files of scores as people save them. docs/commands.md states the rules."""
