"""Ways to find the worst additive perturbation of the inputs and weights."""

from abc import ABC, abstractmethod

import torch
from torch import nn

from wcp.common import InputError
from wcp.perturb.clean_pass import CleanPass, as_perturbation
from wcp.perturb.spaces import Perturbation, resize_each, resize_jointly


class Search(nn.Module, ABC):
    """The base of the searches for an additive perturbation, which a loss takes as `search=`.

    A subclass writes `forward`. It is a module, so that any state is saved with the loss.

    Attributes
    ----------
    probes : bool
        Whether it makes passes of its own through the clean graph, which must then be kept. A
        search that calls `clean.curvature` must set it.

    See Also
    --------
    SharedSearch, PowerSearch, RandomSearch, ReleasedSearch : The searches to use.

    Examples
    --------
    This one makes a power step from the entropy's gradient.

    >>> import torch
    >>> import wcp
    >>> class Refined(wcp.perturb.Search):
    ...     probes = True
    ...
    ...     def forward(self, clean):
    ...         start = clean.sized(clean.gradient)
    ...         return clean.sized(clean.curvature(start))
    >>> loss = wcp.VATLoss(epsilon=0.5, search=Refined())
    >>> loss.perturbation(torch.nn.Linear(8, 3), torch.randn(2, 8)).inputs.norm(dim=1)
    tensor([0.5000, 0.5000])
    """

    probes = False

    def __init__(self) -> None:
        super().__init__()

    @abstractmethod
    def forward(self, clean: CleanPass) -> Perturbation:
        """Find the steps in the inputs and the weights.

        Parameters
        ----------
        clean : CleanPass
            The clean pass, which offers gradients, curvature products and the sizes.

        Returns
        -------
        Perturbation
            The steps, at the radii that `clean.sized` gives.
        """


class SharedSearch(Search):
    """The default search, along the gradient that entropy minimisation computes anyway.

    That gradient is a power step which starts in output space, so it takes no extra pass. It is
    what `search="shared"` names.

    Examples
    --------
    Each point is moved towards the decision boundary, which lies at 0.

    >>> import torch
    >>> import wcp
    >>> model = torch.nn.Linear(1, 2, bias=False)
    >>> model.weight.data = torch.tensor([[1.0], [-1.0]])
    >>> loss = wcp.VATLoss(epsilon=0.5, search=wcp.perturb.SharedSearch())
    >>> loss.perturbation(model, torch.tensor([[2.0], [-3.0]])).inputs.flatten()
    tensor([-0.5000,  0.5000])
    """

    def forward(self, clean: CleanPass) -> Perturbation:
        """Follow the entropy's gradient.

        Parameters
        ----------
        clean : CleanPass
            The clean pass, which offers gradients, curvature products and the sizes.

        Returns
        -------
        Perturbation
            The steps, at the loss's radii.
        """
        return clean.sized(clean.gradient)


class PowerSearch(Search):
    """The power iteration of [1]_ and [2]_, from noise towards the Hessian's top eigenvector.

    It is what `search="power"` names.

    Parameters
    ----------
    steps : int, default=1
        The number of power steps. Each takes a forward and a backward pass.

    Notes
    -----
    An eigenvector has two signs. The quadratic approximation cannot tell them apart, but the
    divergence can: it is greater towards the decision boundary, so that side is taken. With the
    sign left to chance, VAT ends worse than the labels alone on MNIST.

    References
    ----------
    .. [1] Miyato, Maeda, Koyama and Ishii, "Virtual Adversarial Training: A Regularization Method
       for Supervised and Semi-Supervised Learning", 2017.
    .. [2] Zhang and Qi, "WCP: Worst-Case Perturbations for Semi-Supervised Deep Learning",
       CVPR 2020, equation 3.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> loss = wcp.VATLoss(epsilon=0.5, search=wcp.PowerSearch(steps=3))
    >>> loss.perturbation(torch.nn.Linear(8, 3), torch.randn(2, 8)).inputs.norm(dim=1)
    tensor([0.5000, 0.5000])
    """

    probes = True

    def __init__(self, steps: int = 1) -> None:
        super().__init__()
        if steps < 0:
            raise InputError(f"steps must be zero or more; got {steps}.")
        self.steps = steps

    def extra_repr(self) -> str:
        """Describe the settings, for `repr`.

        Returns
        -------
        str
            The number of steps.
        """
        return f"steps={self.steps}"

    def forward(self, clean: CleanPass) -> Perturbation:
        """Make the power steps, and take the sign that raises the entropy.

        Parameters
        ----------
        clean : CleanPass
            The clean pass, which offers gradients, curvature products and the sizes.

        Returns
        -------
        Perturbation
            The steps, at the loss's radii.
        """
        direction = clean.sized(clean.noise())
        for _ in range(self.steps):
            direction = clean.sized(clean.curvature(direction))
        return clean.towards_boundary(direction)


class RandomSearch(Search):
    """A random direction, as the control that shows what searching is worth.

    It is what `search="random"` names.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> loss = wcp.VATLoss(epsilon=0.5, search=wcp.perturb.RandomSearch())
    >>> loss.perturbation(torch.nn.Linear(8, 3), torch.randn(2, 8)).inputs.norm(dim=1)
    tensor([0.5000, 0.5000])
    """

    def forward(self, clean: CleanPass) -> Perturbation:
        """Draw a direction from a normal distribution.

        Parameters
        ----------
        clean : CleanPass
            The clean pass, which offers gradients, curvature products and the sizes.

        Returns
        -------
        Perturbation
            The steps, at the loss's radii.
        """
        return clean.sized(clean.noise())


class ReleasedSearch(Search):
    """The finite difference of the program that was released with [1]_, to reproduce its figures.

    Its step of 10⁻⁶ is mostly lost to float32 rounding and it draws fresh dropout masks, so it
    follows the difference between two dropout draws more than the Hessian. It gives the last layer
    a tenth of its step. It is what `search="released"` names.

    References
    ----------
    .. [1] Zhang and Qi, "WCP: Worst-Case Perturbations for Semi-Supervised Deep Learning",
       CVPR 2020. The program is at https://github.com/maple-research-lab/WCP.

    Examples
    --------
    >>> import torch
    >>> import wcp
    >>> model = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(8, 3))
    >>> loss = wcp.WCPLoss(epsilon=0.5, search=wcp.perturb.ReleasedSearch(), mask="random")
    >>> loss(model, torch.randn(16, 8)).backward()
    """

    STEP = 1e-6
    LAST_LAYER_SHARE = 0.1

    def forward(self, clean: CleanPass) -> Perturbation:
        """Follow the divergence's gradient at a tiny random perturbation.

        Parameters
        ----------
        clean : CleanPass
            The clean pass, which offers gradients, curvature products and the sizes.

        Returns
        -------
        Perturbation
            The steps. They have the loss's radii before the last layer's is cut.
        """
        call = clean.call
        noise = clean.noise()
        inputs = None if noise.inputs is None else resize_each(noise.inputs, self.STEP)
        probe = Perturbation(inputs=inputs, weights=resize_jointly(noise.weights, self.STEP))
        leaves = list(probe.weights.values())
        if inputs is not None:
            leaves.append(inputs)
        for leaf in leaves:
            leaf.requires_grad_()

        with call.run(probe) as output:
            divergence = call.mean(call.divergence_at(output))
            (cotangent,) = torch.autograd.grad(divergence, output)
            gradients = call.vjp(output, cotangent, leaves, keep_graph=False)
        worst = clean.sized(as_perturbation(list(probe.weights), gradients))
        if worst.weights:
            worst.weights[clean.shifted[-1]] *= self.LAST_LAYER_SHARE
        return worst


SEARCHES: dict[str, type[Search]] = {
    "shared": SharedSearch,
    "power": PowerSearch,
    "random": RandomSearch,
    "released": ReleasedSearch,
}
