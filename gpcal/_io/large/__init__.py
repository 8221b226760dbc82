"""Files that are too large to hold: they are read in pieces, part by part, and summarised."""
