"""The terms that read features, subgroups and labels. They correct the common map."""
