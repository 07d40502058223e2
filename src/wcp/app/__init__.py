"""The page on which people label while the model learns."""
