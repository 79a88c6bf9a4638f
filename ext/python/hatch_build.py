"""Builds the extension and the command with make, and puts them in the wheel."""

import os
import re
import shlex
import subprocess
from itertools import count
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FILES = ("gpumap.so", "gpumap-shell", "gpumap-shell.so", "gpumap-sqlite.so")


class MakeHook(BuildHookInterface[Any]):
    """make takes NVCC, CUDA_ARCHS and its other variables from the environment."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        make(self.root)
        files = [Path(self.root, "build", name) for name in FILES]
        build_data["force_include"] |= {str(file): f"gpumap/{file.name}" for file in files}
        build_data["pure_python"] = False
        # SQLite loads the library, so it suits any Python.
        build_data["tag"] = f"py3-none-{platform_of(files)}"


def make(folder: str) -> None:
    """pip turns its spinner once for each line of output, and nvcc is silent for minutes."""
    with subprocess.Popen(["make", "BUILD=build", "command-files"], cwd=folder) as process:
        for seconds in count():
            print(f"gpumap: compiling, {seconds} s", flush=True)
            try:
                process.wait(timeout=1)
                break
            except subprocess.TimeoutExpired:
                continue
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)


def platform_of(files: list[Path]) -> str:
    """Return the tag for the compiler's target and the oldest glibc that the files run with."""
    compiler = shlex.split(os.environ.get("CC", "cc"))
    machine = subprocess.check_output([*compiler, "-dumpmachine"], text=True).partition("-")[0]
    machine = machine.replace("powerpc", "ppc")
    needs = subprocess.check_output(["readelf", "--version-info", *files], text=True)
    minors = re.findall(r"GLIBC_2\.(\d+)", needs.replace("GLIBC_ABI_DT_RELR", "GLIBC_2.36"))
    return f"manylinux_2_{max(map(int, minors))}_{machine}" if minors else f"linux_{machine}"
