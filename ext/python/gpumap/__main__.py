"""python -m gpumap: runs a program whose sqlite3.connect gives gpumap connections."""

import builtins
import os
import pkgutil
import runpy
import sqlite3
import sys
from itertools import takewhile
from types import ModuleType

from . import _command, install

USAGE = """\
usage: python -m gpumap [--verify] [--report] SCRIPT [ARGUMENT...]
       python -m gpumap [--verify] [--report] -m MODULE [ARGUMENT...]

Runs the program as python would, but with gpumap on each sqlite3 connection.

  --verify  Run each statement that gpumap would take both ways. The program gets
            SQLite's result. At exit, print both times and any difference.
  --report  At exit, print the statements that took longest, who ran each, and why."""

# What python itself calls. runpy's public functions take the program's module away after its last
# line, though its threads and exit handlers may still need it, as for pickling.
run_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]


def pythons_options() -> list[str]:
    """Those that came before `-m gpumap`, which may be written as one word."""
    before = sys.orig_argv[1 : 1 - len(sys.argv)]
    *others, last = before[:-1] if before[-1] == "gpumap" else before
    flags = last.removesuffix("gpumap").removesuffix("m")
    return others if flags == "-" else [*others, flags]


def main(arguments: list[str]) -> None:
    options = list(takewhile(("--verify", "--report").__contains__, arguments))
    arguments = arguments[len(options) :]
    if arguments[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return
    is_module = arguments[:1] == ["-m"]
    program = arguments[1:] if is_module else arguments
    if not program or program[0].startswith("-"):
        sys.exit(USAGE)
    if not is_module and not os.path.exists(program[0]):
        sys.exit(f"gpumap: there is no file {program[0]}. For a module, write -m {program[0]}")
    if options:
        _command.start([*options, "--run", sys.executable, *pythons_options(), *arguments])
    try:
        install()
    except (RuntimeError, sqlite3.Error) as error:
        sys.exit(str(error))

    sys.argv[:] = program
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module)["__builtins__"] = builtins
    if is_module:
        sys.argv[0] = "-m"  # Until the module has been found.
        run_as_main(program[0])
    else:
        run_path(os.path.abspath(program[0]), module)


def run_path(path: str, module: ModuleType) -> None:
    """Run a script, or else a folder or a zip file that has a __main__.py."""
    searches_here = not (sys.flags.isolated or getattr(sys.flags, "safe_path", False))
    if pkgutil.get_importer(path):
        sys.path[: int(searches_here)] = [path]
        run_as_main("__main__", alter_argv=False)
        return
    if searches_here:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    with open(path, "rb") as file:
        code = pkgutil.read_code(file)  # None unless it has been compiled.
        file.seek(0)
        code = code or compile(file.read(), path, "exec", dont_inherit=True)
    module.__file__ = path
    exec(code, vars(module))


if __name__ == "__main__":
    main(sys.argv[1:])
