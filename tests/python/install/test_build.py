"""Which kernels make compiles, on how many cores, and what it prints."""

import os
import re
import shutil

import pytest
from tools import ROOT, run

# In place of kernels, its objects say what they were compiled for.
MOCK_NVCC = r"""#!/bin/bash
case $1 in
--version) exec cat "$0.version" ;;
--list-gpu-code) exec printf 'sm_%s\n' 70 75 80 86 90 100 103 120 ;;
esac
echo "${@: -1}" >>"$0.log"
for word; do [[ $word != *code=* ]] || code+=" ${word#*code=}"; done
{
    [[ ${@: -1} != */backend.cu ]] || echo '#include "absent.c"'
    echo "__attribute__((used, section(\".nv_fatbin\"))) static char code[] = \"built for$code\";"
} | cc -fPIC -Igpu/cuda -x c -c -o "${@: -2:1}" -
"""
EVERY_GPU = {"sm_75 sm_80 sm_90 sm_100 sm_120 compute_75"}


class Checkout:
    """A copy of the sources, on a host whose nvcc and GPUs are mocks."""

    def __init__(self, folder):
        self.root, self.tools = folder / "gpumap", folder / "cuda/bin"
        for name in (".ci", ".deps", "bench", "ext", "gpu", "tests"):
            shutil.copytree(ROOT / name, self.root / name)
        shutil.copy(ROOT / "Makefile", self.root)
        (self.root / "bench/demo.sql").write_text(
            "CREATE TABLE users(id, country);"
            "CREATE TABLE events AS SELECT 1 AS user_id, 2 AS amount;"
        )
        self.tools.mkdir(parents=True)
        (folder / "cuda/lib").mkdir()
        run("ar", "rc", folder / "cuda/lib/libcudart_static.a")
        self.add_tool("nvcc", MOCK_NVCC)
        self.add_tool("nproc", "#!/bin/sh\necho 3")
        (self.tools / "nvcc.version").write_text("13.0")

    def add_tool(self, name, script):
        (self.tools / name).write_text(script)
        (self.tools / name).chmod(0o755)

    def set_gpus(self, *capabilities):
        query = '[ "$*" = "--query-gpu=compute_cap --format=csv,noheader" ]'
        answer = f"{query} && printf '%s\\n' {' '.join(capabilities)}"
        failure = "echo 'NVIDIA-SMI has failed because it could not find the driver'; exit 9"
        self.add_tool("nvidia-smi", f"#!/bin/sh\n{answer if capabilities else failure}")

    def make(self, *arguments, **variables):
        (self.tools / "nvcc.log").write_text("")
        variables |= {"PATH": f"{self.tools}:{os.environ['PATH']}", "CFLAGS": "-O0"}
        return run("make", *arguments, cwd=self.root, env=variables)

    def ran_nvcc(self):
        return bool((self.tools / "nvcc.log").read_text())

    def kernels(self, library="gpumap.so"):
        found = re.findall(rb"built for ([\w ]+)", (self.root / library).read_bytes())
        return {code.decode() for code in found}

    def check_install(self):
        self.make("install", "PREFIX=stage")
        assert self.kernels("stage/lib/gpumap.so") == EVERY_GPU
        assert self.kernels("stage/lib/libgpumap.a") == EVERY_GPU


@pytest.fixture(scope="module")
def shared_checkout(tmp_path_factory):
    run("make", "deps", cwd=ROOT)
    return Checkout(tmp_path_factory.mktemp("checkout"))


@pytest.fixture
def checkout(shared_checkout):
    """It has no GPU and no kernels. The C files stay compiled from one test to the next."""
    shared_checkout.set_gpus()
    shared_checkout.make("NVCC=")
    shutil.rmtree(shared_checkout.root / "build/gpu/cuda", ignore_errors=True)
    return shared_checkout


@pytest.mark.parametrize("gpus", [[], ["7.0"], ["99.0"]])
def test_demo_does_not_wait_for_nvcc_without_a_gpu_that_it_serves(checkout, gpus):
    checkout.set_gpus(*gpus)
    output = checkout.make("demo")
    assert "does not wait for nvcc" in output
    assert "The same answer" in output
    assert not checkout.ran_nvcc()
    checkout.check_install()


def test_demo_keeps_the_kernels_that_make_built(checkout):
    checkout.make()
    assert checkout.kernels() == EVERY_GPU
    assert "nvcc" not in checkout.make("demo")
    assert not checkout.ran_nvcc()
    assert checkout.kernels() == EVERY_GPU


def test_only_what_stays_here_is_built_for_the_gpus_here(checkout):
    checkout.set_gpus("10.3", "8.6", "8.6")
    checkout.make("demo")
    assert checkout.kernels() == {"sm_86 sm_103 compute_86"}
    checkout.make()
    assert not checkout.ran_nvcc()
    checkout.make("command-files")
    assert checkout.kernels("build/gpumap.so") == EVERY_GPU
    checkout.make("demo")
    checkout.check_install()


def test_kernels_are_compiled_again_only_when_they_would_differ(checkout):
    checkout.make("demo", CUDA_ARCHS="90")
    assert checkout.kernels() == {"sm_90 compute_90"}
    checkout.make("NVCC=")
    assert checkout.kernels() == set()
    checkout.make("CUDA_ARCHS=90")
    assert checkout.kernels() == {"sm_90 compute_90"}
    assert not checkout.ran_nvcc()
    checkout.make("CUDA_ARCHS=80")
    assert checkout.kernels() == {"sm_80 compute_80"}
    (checkout.tools / "nvcc.version").write_text("13.1")
    checkout.make("CUDA_ARCHS=80")
    assert checkout.ran_nvcc()


def test_each_file_gets_one_short_line(checkout):
    def output(*arguments):
        target = "build/ext/gpumap.o"
        (checkout.root / target).unlink()
        return checkout.make(target, *arguments)

    assert output() == "  CC      build/ext/gpumap.o\n"
    assert "-std=c11" in output("V=1")
    assert output("-s") == ""


@pytest.mark.parametrize(
    ("arguments", "variables", "jobs"),
    [
        ([], {}, ["-j3"]),
        (["-j5"], {}, ["-j5"]),
        (["-j1"], {}, ["-j1"]),
        ([], {"MAKEFLAGS": "-j5"}, ["-j5"]),
        (["FORCE"], {}, []),
    ],
)
def test_one_goal_gets_every_core_unless_told(checkout, arguments, variables, jobs):
    flags = checkout.make("--eval=flags: ; @echo $$MFLAGS", "flags", *arguments, **variables)
    assert re.findall(r"-j\d+", flags) == jobs


def test_clean_ends_before_the_next_goal_begins(checkout):
    checkout.add_tool("rm", '#!/bin/sh\nsleep 1; exec /bin/rm "$@"')
    checkout.make("-j4", "clean", "all")
    (checkout.tools / "rm").unlink()
    assert checkout.kernels("build/gpumap.so") == checkout.kernels() == EVERY_GPU
