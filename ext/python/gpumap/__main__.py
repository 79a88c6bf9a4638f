"""python -m gpumap: runs a program whose sqlite3.connect gives gpumap connections."""

import builtins
import os
import pkgutil
import runpy
import sqlite3
import sys
from pathlib import Path
from types import ModuleType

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
    # runpy's public functions take the program's module away when its last line has run, though
    # its threads and exit handlers may still need it, as for pickling.
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module)["__builtins__"] = builtins
    if is_module:
        runpy._run_module_as_main(program[0])  # type: ignore[attr-defined]
    else:
        run_file(program[0], module)


def run_file(path: str, module: ModuleType) -> None:
    # For a script, Python searches its folder for modules in place of the current one.
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    if path.endswith(".pyc") or pkgutil.get_importer(path):  # As a folder or a zip file has.
        runpy.run_path(path, run_name="__main__")
        return
    module.__file__ = os.path.abspath(path)
    code = compile(Path(path).read_bytes(), module.__file__, "exec", dont_inherit=True)
    exec(code, vars(module))


if __name__ == "__main__":
    main(sys.argv[1:])
