"""`wcp label`: a page on which people label while the model learns."""
