"""The ways from the user's examples to a model's inputs, one file each, behind `Modality`."""

import lazy_loader

# The names in `__init__.pyi` are imported when they are used, so `columns` needs no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
