"""The store of the labels that people gave, and what makes two rows the same."""
