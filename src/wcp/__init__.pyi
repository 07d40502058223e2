from . import methods as methods, perturb as perturb
from .common import InputError as InputError, TrainingError as TrainingError
from .estimators import WCPClassifier as WCPClassifier, load as load
from .io.gathering import read as read
from .labeling.predictions import Predictions as Predictions
from .labeling.suggestions import write_suggestions as write_suggestions
from .methods import Batch as Batch, Method as Method, Task as Task
from .perturb import (
    KL as KL,
    AdversarialLoss as AdversarialLoss,
    PowerSearch as PowerSearch,
    Relative as Relative,
    SpectralMask as SpectralMask,
    VATLoss as VATLoss,
    WCPLoss as WCPLoss,
)
