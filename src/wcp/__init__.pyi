from . import methods as methods, perturb as perturb
from .common import InputError as InputError, TrainingError as TrainingError
from .estimators import (
    WCPClassifier as WCPClassifier,
    WCPRegressor as WCPRegressor,
    WCPTagger as WCPTagger,
    load as load,
)
from .estimators.folds import LabeledFolds as LabeledFolds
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
from .sources.reading import read as read
from .workflows.predict import Predictions as Predictions
from .workflows.streaming import stream_predictions as stream_predictions
from .workflows.suggest import write_audit as write_audit, write_suggestions as write_suggestions
