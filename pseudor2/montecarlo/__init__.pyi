from .advice import FitStudy as FitStudy
from .files import list_studies as list_studies
from .generator import register_generator as register_generator
from .running import run_study as run_study
from .study import Study as Study
