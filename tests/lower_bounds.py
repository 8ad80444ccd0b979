"""Prints what users install, pinned to its lower bounds, as arguments for pip."""

import shlex
import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["demo"]
    print(shlex.join(requirement.replace(">=", "==") for requirement in requirements))
