from . import methods as methods, perturb as perturb
from .common import InputError as InputError, TrainingError as TrainingError
from .estimators import (
    WCPClassifier as WCPClassifier,
    WCPRegressor as WCPRegressor,
    WCPTagger as WCPTagger,
    load as load,
)
from .fitting.folds import LabeledFolds as LabeledFolds
from .io.reading import read as read
from .labeling.large import stream_predictions as stream_predictions
from .labeling.predictions import Predictions as Predictions
from .labeling.suggestions import write_audit as write_audit, write_suggestions as write_suggestions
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
