from .files import list_studies as list_studies
from .running import run_study as run_study
from .study import Study as Study
