"""Torch modules: the networks, the pretrained encoders, and what wraps them."""
