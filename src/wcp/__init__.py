"""Learn from a few labels and a pile of unlabeled data, with worst-case perturbations."""

import lazy_loader

# The names in `__init__.pyi` are imported when they are used, so the command starts without torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
