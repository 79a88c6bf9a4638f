"""python -m gpumap: runs a program whose sqlite3.connect gives gpumap connections."""

import os
import runpy
import sqlite3
import sys

from . import install

USAGE = """\
usage: python -m gpumap SCRIPT [ARGUMENT...]
       python -m gpumap -m MODULE [ARGUMENT...]

Runs the program as python would, but sqlite3.connect gives gpumap connections."""


def main(arguments: list[str]) -> None:
    if arguments[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return
    is_module = arguments[:1] == ["-m"]
    program = arguments[1:] if is_module else arguments
    if not program or program[0].startswith("-"):
        sys.exit(USAGE)
    if not is_module and not os.path.exists(program[0]):
        sys.exit(f"gpumap: there is no file {program[0]}. For a module, write -m {program[0]}")
    try:
        install()
    except (RuntimeError, sqlite3.Error) as error:
        sys.exit(str(error))

    sys.argv[:] = program
    if is_module:
        runpy.run_module(program[0], run_name="__main__", alter_sys=True)
        return
    # For a script, Python searches its folder for modules in place of the current one.
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = os.path.dirname(os.path.realpath(program[0]))
    runpy.run_path(program[0], run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1:])
