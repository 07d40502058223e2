"""The parts of their docstrings that the estimators share.

Each part is indented for its place in a class's docstring. numpydoc wants the parameters in the
order of `Estimator`'s fields.
"""

PARAMETERS = """\
method : str, default=None
        The training method: a key of `wcp.methods.METHODS`, or "module:Class" for your own. By
        default it is "wcp", or "wcp_match" for classes of images that are learnt from scratch.
    search : {"shared", "power", "random", "released"} or Search, default=None
        How WCP or VAT finds its additive perturbations; see `wcp.WCPLoss`.
    mask : {"shared", "spectral", "random"} or MaskSearch, default=None
        How WCP finds the connections to drop. Naming one turns DropConnect on.
    settings : dict, default=None
        Other arguments of the method, such as ``{"epsilon": wcp.Relative(0.1)}``.
    steps : int, default=None
        The network's training steps. By default they grow with the number of rows.
    time : float or str, default=None
        A budget for the whole fit, in place of `steps`: seconds, or a text such as "5m".
    model : torch.nn.Module, callable or str, default=None
        Your own network. A module is copied. A function, or its name as "module:function", is
        called with one input's shape and the number of outputs. Only its weights are saved, so
        pass it again to `wcp.load`.
    learners : list of estimators or of wcp.learners.Learner, default=()
        More labels-only models to blend with the network. A scikit-learn classifier or regressor
        is cloned and fitted on each fold, and gets the same encoded features as the built-in
        learners. It is never pickled: pass it again as ``wcp.load(run, learners=[...])``, which
        refits it from rows that the run stores. It cannot be exported to ONNX.
    encoder : str, default=None
        The pretrained encoder of texts or photos, as a Hugging Face Hub name or a folder. "none"
        learns images from scratch. By default one is chosen to suit the data.
    finetune : bool, default=False
        Whether to train the encoder too. The result is kept if it does better on held-out labels.
    flip : bool, default=False
        Whether a mirrored image keeps its label.
    ignore : str or list of str, default=()
        The columns to leave out.
    safeguard : bool, default=True
        Whether to blend the network with labels-only models, as far as held-out labels support it.
    device : {"cpu", "cuda", "mps"}, default=None
        Where to compute. By default it is the fastest device there is.
    compile : bool, default=None
        Whether to compile the training step. By default that is done only where it pays.
    checkpoints : str or path-like, default=None
        A folder in which to keep the fit's state, and from which to resume it.
    checkpoint_every : float, default=30.0
        The seconds between checkpoints.
    verbose : bool, default=False
        Whether to show a progress bar.
    random_state : int or numpy.random.RandomState, default=None
        The seed of every random draw. With `checkpoints` None means 0, so that a fit can resume."""

ATTRIBUTES = """\
evidence_ : Evidence
        The model's own estimate of its `error` on the unlabeled rows, with an `interval`, and
        whether those rows helped. ``evidence_.verdict()`` puts it into words.
    held_out_ : DataFrame of shape (n_held_out, n_outputs)
        The out-of-fold predictions for the labeled rows, indexed by their positions in `X`.
    history_ : list of dict
        The network's training, as points with a "step", a "loss" and a learning "rate".
    n_iter_ : int
        The steps that the network was trained for.
    n_unlabeled_ : int
        How many rows were taken as unlabeled.
    n_features_in_ : int
        The number of columns in `X`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. It is defined only if they had any."""

REFERENCES = """\
.. [1] Zhang and Qi, "WCP: Worst-Case Perturbations for Semi-Supervised Deep Learning",
       CVPR 2020.
    .. [2] Miyato, Maeda, Koyama and Ishii, "Virtual Adversarial Training: A Regularization Method
       for Supervised and Semi-Supervised Learning", 2017."""
