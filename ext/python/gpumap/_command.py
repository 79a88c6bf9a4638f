"""The `gpumap` command that pip installs. It only starts the real one."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> None:
    start(sys.argv[1:])


def start(arguments: list[str]) -> NoReturn:
    # Python ignores these, and so would the shell, which must end when its reader does.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("gpumap-shell"), ["gpumap", *arguments])
