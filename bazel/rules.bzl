"""The C++ rules with the project's flags."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

_COPTS = [
    "-std=c++20",
    "-ffp-contract=off",
    "-Wall",
    "-Wextra",
    "-Wno-missing-field-initializers",
    # g++ takes absl::InlinedVector's copy of its unused inline slots for a read of them.
    "-Wno-maybe-uninitialized",
    "-Wno-unknown-warning-option",
] + select({
    "//bazel:warnings_are_errors": ["-Werror"],
    "//conditions:default": [],
}) + select({
    # Clang 19 blames the caller of std::stable_sort for a deprecated call inside libstdc++ 12.
    "//bazel:clang": ["-Wno-deprecated-declarations"],
    "//conditions:default": [],
})

# For --config=asan, ubsan and tsan. -Og compiles faster than -O0 there. The assertions check indices
# into a Shape, a span or a vector's spare room, which AddressSanitizer cannot.
SANITIZER_COPTS = [
    "-Og",
    "-g1",
    "-U_FORTIFY_SOURCE",
    "-UNDEBUG",
    "-DEIGEN_NO_DEBUG",
    "-D_GLIBCXX_ASSERTIONS",
    # The CPU's kernels have these, and could not share the precompiled header otherwise.
    "-fno-math-errno",
    "-fno-trapping-math",
]

_LAST_COPTS = select({
    "//bazel:sanitizer": SANITIZER_COPTS + ["-include", "tools/sanitizers/precompiled.h"],
    "//conditions:default": [],
})

_DEPS = select({"//bazel:sanitizer": ["//tools/sanitizers"], "//conditions:default": []})

def _optimised(level):
    return select({"//bazel:debug": [], "//conditions:default": [level]})

def lamina_library(name, deps = [], copts = [], **kwargs):
    """A library whose headers are included as "lamina/<package>/<file>".

    It is optimised in a consumer's fastbuild too: only `-c dbg` turns that off.
    """
    cc_library(
        name = name,
        copts = _COPTS + _optimised("-O2") + copts + _LAST_COPTS,
        deps = deps + _DEPS,
        include_prefix = ("lamina/" + native.package_name()).rstrip("/"),
        linkstatic = True,
        **kwargs
    )

def lamina_binary(name, deps = [], copts = [], **kwargs):
    cc_binary(name = name, copts = _COPTS + copts + _LAST_COPTS, deps = deps + _DEPS, **kwargs)

def lamina_test(name, deps = [], copts = [], size = "medium", **kwargs):
    """A GoogleTest binary. Tests spend their time in the library, so their own code is not optimised."""
    cc_test(
        name = name,
        copts = _COPTS + ["-O0", "-U_FORTIFY_SOURCE"] + copts + _LAST_COPTS,
        deps = deps + ["@lamina_gtest//:gtest"] + _DEPS,
        linkstatic = True,
        size = size,
        **kwargs
    )

def lamina_tests(deps):
    """A test target for each NAME_test.cc of the package."""
    for source in native.glob(["*_test.cc"]):
        lamina_test(name = source[:-len(".cc")], srcs = [source], deps = deps, visibility = ["//test:__pkg__"])
