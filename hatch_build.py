"""The build hook that puts the console's viewer libraries into a wheel or an editable install."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ViewerAssetsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Without npm the build still succeeds, and the study page names the command to run."""
        script = Path(self.root, "gbm_cds", "web", "viewer_assets.py")
        # -P: the script's directory has modules with the names of standard library modules.
        if subprocess.run([sys.executable, "-P", script], check=False).returncode:
            self.app.display_warning("Building without the console's image viewers.")
        build_data["artifacts"].append("/gbm_cds/web/static/vendor")
