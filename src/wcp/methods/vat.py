"""Virtual adversarial training (Miyato et al., 2017), and its control."""

from functools import partial

from wcp.methods.worst_case import WCP
from wcp.perturb import VATLoss


class VAT(WCP):
    """Virtual adversarial training [1]_, named "vat". It also learns numbers and tags.

    Parameters
    ----------
    task : Task
        The model, the pool and the classes.
    weight : float, default=1.0
        The factor on the regulariser.
    ramp : float, default=0.0
        The share of the schedule over which that factor rises from 0.
    **settings
        The arguments of `VATLoss`. The task gives the default `divergence` and `class_prior`.

    References
    ----------
    .. [1] Miyato, Maeda, Koyama and Ishii, "Virtual Adversarial Training: A Regularization Method
       for Supervised and Semi-Supervised Learning", 2017.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> model = torch.nn.Linear(8, 3)
    >>> task = wcp.Task(model, pool_size=100, class_prior=torch.full((3,), 1 / 3))
    >>> method = wcp.methods.VAT(task, epsilon=2.0, search="power")
    >>> method.loss.search
    PowerSearch(steps=1)
    """

    make_loss = VATLoss


class VATEntropy(WCP):
    """Virtual adversarial training with entropy minimisation [1]_, named "vat_entropy".

    Parameters
    ----------
    task : Task
        The model, the pool and the classes.
    weight : float, default=1.0
        The factor on the regulariser.
    ramp : float, default=0.0
        The share of the schedule over which that factor rises from 0.
    **settings
        The arguments of `VATLoss`. Here `entropy` is 1 by default.

    References
    ----------
    .. [1] Miyato, Maeda, Koyama and Ishii, "Virtual Adversarial Training: A Regularization Method
       for Supervised and Semi-Supervised Learning", 2017.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> model = torch.nn.Linear(8, 3)
    >>> task = wcp.Task(model, pool_size=100, class_prior=torch.full((3,), 1 / 3))
    >>> method = wcp.methods.VATEntropy(task, epsilon=2.0)
    >>> method.loss.entropy
    1.0
    """

    make_loss = partial(VATLoss, entropy=1.0)


class RandomDirections(WCP):
    """Virtual adversarial training without its search, named "random". It is the control in [1]_.

    Parameters
    ----------
    task : Task
        The model, the pool and the classes.
    weight : float, default=1.0
        The factor on the regulariser.
    ramp : float, default=0.0
        The share of the schedule over which that factor rises from 0.
    **settings
        The arguments of `VATLoss`. Here `search` is "random" by default.

    References
    ----------
    .. [1] Miyato, Maeda, Koyama and Ishii, "Virtual Adversarial Training: A Regularization Method
       for Supervised and Semi-Supervised Learning", 2017.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> model = torch.nn.Linear(8, 3)
    >>> task = wcp.Task(model, pool_size=100, class_prior=torch.full((3,), 1 / 3))
    >>> method = wcp.methods.RandomDirections(task, epsilon=2.0)
    >>> method.loss.search
    RandomSearch()
    """

    make_loss = partial(VATLoss, search="random")
