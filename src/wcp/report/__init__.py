"""Self-contained HTML pages about a fit."""
