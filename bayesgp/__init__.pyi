from .calibration import Calibration as Calibration
from .calibration import calibrate as calibrate
from .errors import ConvergenceWarning as ConvergenceWarning
from .errors import DataWarning as DataWarning
from .errors import InputError as InputError
from .errors import ReliabilityWarning as ReliabilityWarning
from .fitted import Fit as Fit
from .fitted import compare as compare
from .fitted import load as load
from .gp import GP as GP
from .gp import fit as fit
from .many import Fits as Fits
from .many import fit_many as fit_many
from .model.kernels import RBF as RBF
from .model.kernels import Group as Group
from .model.kernels import Kernel as Kernel
from .model.kernels import Linear as Linear
from .model.kernels import Matern12 as Matern12
from .model.kernels import Matern32 as Matern32
from .model.kernels import Matern52 as Matern52
from .model.kernels import Periodic as Periodic
from .model.kernels import RationalQuadratic as RationalQuadratic
from .model.noise import Noise as Noise
from .model.priors import Prior as Prior
from .model.priors import between as between
from .posterior.prediction import Prediction as Prediction

__version__: str
