"""Networks, pretrained encoders, and the labels-only models that they must beat."""
