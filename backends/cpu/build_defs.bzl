"""Builds the inner loops for one instruction set."""

load("//bazel:rules.bzl", "lamina_library")

# The loops read the same memory as floats and as plain words, and never look at errno or at the
# floating-point flags.
LOOP_COPTS = ["-fno-strict-aliasing", "-fno-math-errno", "-fno-trapping-math"]

def _compile(name, instruction_set, copts, **kwargs):
    lamina_library(
        name = name,
        srcs = native.glob(["simd/*.cc"]),
        # Optimised in a debug build too, which would otherwise run static initialisers from Eigen.
        copts = LOOP_COPTS + ["-O3"] + copts,
        local_defines = [
            "Eigen=lamina_eigen_" + instruction_set,
            "LAMINA_HALF_GEMM_SYMBOL=lamina_half_gemm_" + instruction_set,
            "LAMINA_INSTRUCTION_SET=" + instruction_set,
            "LAMINA_LOOPS_SYMBOL=lamina_loops_" + instruction_set,
        ],
        deps = [":simd"],
        **kwargs
    )

def baseline_loops(name):
    """The portable build, with the toolchain's own flags."""
    _compile(name, "baseline", [])

def extended_loops(name, copts):
    """A build for instructions that the CPU may lack, as an object with two global symbols.

    Inline and template functions, the standard library's too, are weak symbols, of which the linker
    keeps any one copy. Were that this unit's, other code would run its instructions on every CPU. So
    all its symbols are made local, but for the table and the product of 16-bit floats.

    Args:
      name: the instruction set. The object is `<name>.o`.
      copts: the flags that enable it.
    """

    # Every processor that has AVX2 and FMA converts float16.
    copts = copts + ["-mf16c"]

    # One build serves programs and shared libraries, so Bazel need not make a second for those.
    _compile(name + "_archive", name, copts + ["-fPIC", "-fno-lto"], features = ["-supports_pic"], tags = ["manual"])
    native.genrule(
        name = name,
        srcs = [name + "_archive"],
        outs = [name + ".o"],
        cmd = " && ".join([
            "set -- $(SRCS)",
            "$(LD) -r --force-group-allocation --whole-archive $$1 -o $@",
            "$(OBJCOPY) -G lamina_loops_%s -G lamina_half_gemm_%s $@" % (name, name),
        ]),
        tags = ["manual"],
        toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
    )
