"""Where the package and its workflow lie."""

from pathlib import Path

PACKAGE = Path(__file__).parent
# An installed wheel carries the workflow inside the package; a checkout has it at its top.
WORKFLOW = PACKAGE / "workflow" if (PACKAGE / "workflow").is_dir() else PACKAGE.parents[1]
