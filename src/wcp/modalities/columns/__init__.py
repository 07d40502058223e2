"""The kinds of column, one class each."""
