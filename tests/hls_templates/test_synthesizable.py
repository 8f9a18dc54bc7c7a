"""What compilers can tell of whether a design would synthesize. Vitis HLS is built on clang 7, and from
2025.2 on clang 16; clang 8 is the oldest that is still packaged."""

import functools
import re
import shutil
import subprocess

import pytest

from tests.support.environment import ROOT, program
from tests.support.examples import COMMITTED
from tests.support.subset import check_subset

pytestmark = pytest.mark.slow

WITH_EVERY_KERNEL = ["every_kernel", "narrow_and_branching", "axis", "stream_detector"]
WITH_EVERY_KERNEL += ["laid_out", "laid_out_ports", "sequenced", "binary"]
ENGINES = ["tiled", "spilling", "tiled_detector", "transformer"]
NAMES = [*COMMITTED, *WITH_EVERY_KERNEL, *ENGINES]
COMPILERS = {"clang8": ("clang++-8", "CONVLOOM_CLANG8"), "clang16": ("clang++-16", "CONVLOOM_CLANG16")}
STRICT = ["-std=c++14", "-pedantic-errors", "-Wall", "-Wextra", "-Werror"]
UNKNOWN_TO_CLANG = ["-Wno-unknown-pragmas", "-Wno-unused-label"]
STAND_INS = ["-DCONVLOOM_STAND_INS", "-Isim"]


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stderr[:4000]
    return result


@pytest.fixture(scope="session")
def library_flags():
    """Where clang 16 finds the C++ library, for libclang, which brings none."""
    compiler = program(*COMPILERS["clang16"])
    listing = output_of(compiler, "-xc++", "-E", "-v", "-", input="").stderr
    folders = listing.split("#include <...> search starts here:")[1].split("End of search list")[0]
    return [f"-isystem{folder.strip()}" for folder in folders.strip().splitlines()]


def compile_strictly(compiler, hls, *arguments):
    command = [program(*COMPILERS[compiler]), *STRICT, *UNKNOWN_TO_CLANG, *arguments]
    output_of(*command, "accelerator.cpp", "testbench.cpp", cwd=hls)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("compiler", COMPILERS)
def test_an_example_compiles_cleanly_with_the_stand_ins(examples, name, compiler):
    compile_strictly(compiler, examples[name] / "hls", "-fsyntax-only", *STAND_INS)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("compiler", COMPILERS)
def test_an_example_compiles_cleanly_with_amds_headers(examples, amd_headers, name, compiler):
    compile_strictly(
        compiler, examples[name] / "hls", "-fsyntax-only", f"-isystem{amd_headers}", "-idiraftersim"
    )


@pytest.mark.parametrize(
    "name",
    ["every_kernel", "narrow_and_branching", "spilling", "tiled_detector", "laid_out", "sequenced"],
)
def test_an_unoptimised_build_links_and_passes(examples, amd_headers, tmp_path, name):
    """The vendor's C simulation builds so, and then a constant taken by reference needs a definition."""
    hls = examples[name] / "hls"
    compile_strictly("clang16", hls, "-O0", f"-isystem{amd_headers}", "-o", tmp_path / "testbench")
    assert "PASS" in output_of(tmp_path / "testbench", cwd=hls).stdout


@pytest.mark.parametrize("compiler", COMPILERS)
def test_later_cpp_is_refused(examples, tmp_path, compiler):
    hls = shutil.copytree(examples["every_kernel"] / "hls", tmp_path / "hls")
    kernel = hls / "kernels/convolve.hpp"
    kernel.write_text(kernel.read_text().replace("if (kReplays)", "if constexpr (kReplays)"))
    with pytest.raises(AssertionError, match=r"C\+\+17 extension"):
        compile_strictly(compiler, hls, "-fsyntax-only", *STAND_INS)


@pytest.fixture(scope="session")
def verdict_on(examples, amd_headers, library_flags):
    @functools.cache
    def verdict(name):
        hls = examples[name] / "hls"
        return check_subset(hls, amd_headers, [*library_flags, f"-idirafter{hls}/sim"])

    return verdict


@pytest.mark.parametrize("name", NAMES)
def test_an_example_keeps_to_the_subset(verdict_on, name):
    assert verdict_on(name).violations == []
    assert {"mac", "round_code"} & verdict_on(name).reached


@pytest.mark.parametrize(
    ("folder", "names", "helpers"),
    [
        ("kernels", WITH_EVERY_KERNEL, {"read_row", "add_quads", "unpack_row"}),
        ("engine", ENGINES, {"multiply_block", "scale_sum", "read_lookup"}),
    ],
)
def test_the_check_reaches_every_process(verdict_on, folder, names, helpers):
    text = "".join(path.read_text() for path in ROOT.glob(f"hls_templates/{folder}/*.hpp"))
    processes = set(re.findall(r"void (\w+)\([^{]*\{\n#pragma HLS inline off", text))
    assert len(processes) > 5
    assert processes | helpers <= set().union(*(verdict_on(name).reached for name in names))


# Each goes on its own line of a kernel's helper, where only an instantiation shows what `Count` and `Int` are.
FAULTS = {
    "new": ("heap", "new Int<Count>();"),
    "malloc": ("heap", "std::malloc(Count);"),
    "recursion": ("recursion", "if (stride > Count) step_unless(wraps, stride - 1);"),
    "mutual recursion": ("recursion", "if (stride > Count) step();"),
    "container": ("standard-library", "std::vector<Int<Count>> values;"),
    "algorithm": ("standard-library", "std::max(stride, Count);"),
    "container in a member": ("standard-library", "Holder<std::vector<int>> holder;"),
    "virtual": ("virtual", "Shape shape;"),
    "virtual by a base": ("virtual", "Square square;"),
    "virtual in a template": ("virtual", "Sized<Count> sized; sized.size();"),
    "function pointer": ("function-pointer", "auto chosen = &smaller;"),
    "member pointer": ("function-pointer", "auto chosen = &Counter::first;"),
    "reinterpret_cast": ("pointer-cast", "*reinterpret_cast<char*>(&value_) = 0;"),
    "c cast": ("pointer-cast", "*(char*)&value_ = 0;"),
    "variable-length array": ("variable-length-array", "Int<Count> values[stride];"),
    "printf": ("system-call", 'std::printf("%d", Count);'),
    "clock": ("system-call", "std::clock();"),
    "float": ("floating-point", "Holder<float> holder;"),
    "double in passing": ("floating-point", "stride = stride * 0.5;"),
    "throw": ("exception", "if (stride < 0) throw Count;"),
}
PRELUDE = """
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <vector>
template <typename T> struct Holder { T held; };
struct Shape { virtual int sides() { return 0; } };
struct Square : Shape {};
template <int Size> struct Sized { virtual int size() { return Size; } };
"""
SMALL_TOP = """
#include "kernels/types.hpp"
void never_called() { new float; }
extern "C" void accelerator() { convloom::Counter<5>().step(); }
"""


@pytest.fixture(scope="module")
def planted(examples, amd_headers, library_flags, tmp_path_factory):
    """The rules broken on each fault's line, from one parse, and the violations on any other line."""
    hls = tmp_path_factory.mktemp("planted")
    shutil.copytree(examples["every_kernel"] / "hls/kernels", hls / "kernels")
    before, after = (hls / "kernels/types.hpp").read_text().split("    return wraps;\n", 1)
    faults = "".join(f"{{ {code} }}\n" for _, code in FAULTS.values())
    (hls / "kernels/types.hpp").write_text(f"{before}{faults}return wraps;{after}")
    (hls / "accelerator.cpp").write_text(PRELUDE + SMALL_TOP)
    names = dict(enumerate(FAULTS, before.count("\n") + 1))
    rules = {name: set() for name in (*FAULTS, "elsewhere")}
    for rule, file, line in check_subset(hls, amd_headers, library_flags).violations:
        rules[names.get(line, "elsewhere") if file == "kernels/types.hpp" else "elsewhere"].add(rule)
    return rules


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_leaves_the_subset(planted, name):
    assert FAULTS[name][0] in planted[name]


def test_code_that_is_never_called_is_not_judged(planted):
    assert planted["elsewhere"] == set()
