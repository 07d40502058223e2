"""The user's files and folders, merged into one table with its labels."""
