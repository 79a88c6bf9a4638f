"""`make install`, and what it installs. BUILD, NVCC and SQLITE3 come from `make test-install`."""

import os
import re
import shlex

import pytest
from tools import ANSWER, HERE, JOB, ROOT, check_command, make, run


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def symbols(*arguments):
    listing = run("nm", "--extern-only", "--defined-only", *arguments)
    return set(re.findall(r"^[0-9a-f]+ \w (\S+)$", listing, re.MULTILINE))


def test_uninstall_removes_what_install_wrote(tmp_path):
    make("install", tmp_path)
    installed = ["bin/gpumap", "lib/gpumap-shell", "lib/gpumap-shell.so", "lib/gpumap-sqlite.so"]
    installed += ["lib/gpumap.so", "lib/libgpumap.a", "include/gpumap.h"]
    assert files(tmp_path) == {f"opt/gpu map/{name}" for name in installed}
    (tmp_path / "opt/gpu map/lib/other.so").touch()
    make("uninstall", tmp_path)
    assert files(tmp_path) == {"opt/gpu map/lib/other.so"}


def test_shell_loads_it(prefix, tmp_path):
    script = f".load '{prefix}/lib/gpumap'\n{JOB};"
    shell = shlex.split(os.environ["SQLITE3"])
    assert run(*shell, "-bail", "job.db", input=script, cwd=tmp_path) == ANSWER


def test_command(prefix, tmp_path):
    check_command(prefix / "bin/gpumap", tmp_path)


def test_built_command_finds_the_fetched_shell(tmp_path):
    run("make", "deps", "command", cwd=ROOT)
    (tmp_path / "link").symlink_to(ROOT / os.environ["BUILD"] / "bin/gpumap")
    assert run("./link", "job.db", input=JOB, cwd=tmp_path, env={"PATH": str(tmp_path)}) == ANSWER


def link(prefix, source, language, folder):
    deps = ROOT / ".deps"
    paths = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-I{deps}/include", f"-L{deps}/lib"]
    libraries = ["-lgpumap", "-lsqlite3", "-lstdc++", "-lm", "-pthread", f"-Wl,-rpath,{deps}/lib"]
    run("cc", "-Wall", "-Werror", "-x", language, source, *paths, *libraries, cwd=folder)


@pytest.mark.parametrize("language", ["c", "c++"])
def test_program_links_it_in(prefix, tmp_path, language):
    link(prefix, HERE / "embed.c", language, tmp_path)
    assert run("./a.out", "job.db", JOB, cwd=tmp_path) == ANSWER


@pytest.mark.parametrize("language", ["c", "perl"])
def test_the_manual_s_examples_of_rewriting(prefix, tmp_path, language):
    page = (ROOT / "docs/plain-sql.md").read_text()
    [code] = re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)
    (tmp_path / "example").write_text(code.replace("/usr/local", str(prefix)))
    if language == "c":
        link(prefix, "example", language, tmp_path)
    run(
        *shlex.split(os.environ["SQLITE3"]),
        "shop.db",
        input=JOB.split("CREATE VIRTUAL")[0],
        cwd=tmp_path,
    )
    command = ["./a.out"] if language == "c" else ["perl", "example"]
    text, count = run(*command, cwd=tmp_path).rsplit(maxsplit=1)
    assert "gpumap_" in text
    assert count == "33333"


def test_only_entry_points_are_exported(prefix):
    shared = symbols("--dynamic", prefix / "lib/gpumap.so")
    for_programs = {"sqlite3_gpumap_init", "gpumap_prepare", "gpumap_step"}
    assert shared == for_programs | {"sqlite3_extension_init", "gpumap_driver"}
    assert symbols(prefix / "lib/libgpumap.a") == for_programs


def test_only_c_and_cpp_runtimes_are_needed(prefix):
    library = prefix / "lib/gpumap.so"
    needed = set(re.findall(r"NEEDED +(lib[^.]+)", run("objdump", "--private-headers", library)))
    assert "libc" in needed
    assert needed <= {"libc", "libm", "libdl", "librt", "libpthread", "libstdc++", "libgcc_s"}
    # A direct call could reach another copy of SQLite than the one that loaded gpumap. The weak
    # ones are for gpumap_prepare and gpumap_step, until some copy has.
    undefined = run("nm", "--dynamic", "--undefined-only", library)
    assert re.findall(r"\w sqlite3\w*", undefined) == ["w sqlite3_prepare_v2", "w sqlite3_step"]
