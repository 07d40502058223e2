"""Which rows are most worth labeling."""
