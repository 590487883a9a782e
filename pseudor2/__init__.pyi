from .core.errors import DataError as DataError
from .core.errors import FitWarning as FitWarning
from .core.errors import MissingExtraError as MissingExtraError
from .core.errors import ModelError as ModelError
from .core.errors import OptionError as OptionError
from .core.errors import Pseudor2Error as Pseudor2Error
from .core.errors import Pseudor2Warning as Pseudor2Warning

__version__: str
