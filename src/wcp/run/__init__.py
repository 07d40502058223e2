"""The fitted model, and what is done with it: storing, exporting, reporting, suggesting."""
