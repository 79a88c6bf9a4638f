"""Builds the extension and the command with make, and puts them in the wheel."""

import os
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class MakeHook(BuildHookInterface[Any]):
    """make takes NVCC, CUDA_ARCHS and its other variables from the environment."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        subprocess.run(["make", jobs, "BUILD=build", "command-files"], cwd=self.root, check=True)
        for name in ("gpumap.so", "gpumap-shell", "gpumap-shell.so"):
            build_data["force_include"][str(Path(self.root, "build", name))] = f"gpumap/{name}"
        build_data["pure_python"] = False
        # SQLite loads the library, so it suits any Python.
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
