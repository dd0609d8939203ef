"""What the pages take on trust. docs/contributing.qmd has a map."""

from scripts import paths
from scripts.pmwg.io import progress

progress.show_on(paths.terminal())
