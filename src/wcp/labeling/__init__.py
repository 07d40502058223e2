"""Between a model and the user's files: predictions out, and rows to label."""
