"""Pretrained encoders of texts and images."""

import lazy_loader

# The names in `__init__.pyi` are imported when they are used, so `EncoderName` needs no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
