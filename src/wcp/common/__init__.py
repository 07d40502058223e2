"""What every layer shares. Nothing heavy is imported, so the command starts at once."""
