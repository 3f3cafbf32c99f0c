"""Lamina's dependencies: the system's, through pkg-config, or targets of the project that uses it."""

load(":cuda.bzl", "cuda_toolkit")

_BUILD = """load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = %r,
    hdrs = glob(["include*/**"], allow_empty = True),
    includes = %r,
    linkopts = %r,
    deps = %r,
    visibility = ["//visibility:public"],
)
"""

def _query(ctx, flag):
    result = ctx.execute(["pkg-config", flag] + ctx.attr.modules)
    if result.return_code:
        fail("Lamina needs the system packages %s. pkg-config says: %s" % (ctx.attr.packages, result.stderr))
    return [word for word in result.stdout.strip().split(" ") if word]

def _pkg_config_impl(ctx):
    includes = []
    for flag in _query(ctx, "--cflags-only-I"):
        includes.append("include%d" % len(includes))
        ctx.symlink(flag[len("-I"):], includes[-1])
    ctx.file("BUILD", _BUILD % (ctx.attr.target, includes, _query(ctx, "--libs"), []))

_pkg_config = repository_rule(
    _pkg_config_impl,
    attrs = {"modules": attr.string_list(), "packages": attr.string(), "target": attr.string()},
    environ = ["PKG_CONFIG_PATH"],
    local = True,
)

def _forward_impl(ctx):
    ctx.file("BUILD", _BUILD % (ctx.attr.target, [], [], ctx.attr.labels))

_forward = repository_rule(_forward_impl, attrs = {"labels": attr.string_list(), "target": attr.string()})

# Target name: (Debian packages, pkg-config modules). The library needs the first two, and //io the last three.
_DEPENDENCIES = {
    "absl": ("libabsl-dev", [
        "absl_flags",
        "absl_flags_parse",
        "absl_flat_hash_map",
        "absl_hash",
        "absl_int128",
        "absl_str_format",
        "absl_strings",
    ]),
    "eigen": ("libeigen3-dev", ["eigen3"]),
    "gtest": ("libgtest-dev libgmock-dev", ["gtest_main", "gmock"]),
    "benchmark": ("libbenchmark-dev", ["benchmark"]),
    "mpi": ("libopenmpi-dev openmpi-bin", ["ompi-c"]),
    "json": ("nlohmann-json3-dev", ["nlohmann_json"]),
    "zlib": ("zlib1g-dev", ["zlib"]),
    "zip": ("libzip-dev", ["libzip"]),
}

# What the library's targets take from an Abseil that Bazel builds. test/consumer checks the list.
_ABSEIL_TARGETS = [
    "//absl/base:config",
    "//absl/container:fixed_array",
    "//absl/container:inlined_vector",
    "//absl/functional:function_ref",
    "//absl/hash:hash",
    "//absl/numeric:int128",
    "//absl/strings:str_format",
    "//absl/strings:strings",
    "//absl/types:span",
]

def _labels(name, label):
    if label.startswith("//"):
        label = "@" + label
    if not label.startswith("@"):
        fail("lamina_deps: %s must be a label that starts with @ or //, not %r" % (name, label))
    if name == "absl":
        return [label.split("//")[0] + target for target in _ABSEIL_TARGETS]
    return [label]

def lamina_deps(absl = None, eigen = None, json = None, zlib = None, zip = None):
    """Declares `@lamina_absl//:absl` and the others, except those that are declared already.

    What is not given comes from the system.

    Args:
      absl: Abseil's repository, such as "@com_google_absl".
      eigen: The target that provides <Eigen/Core>, such as "@eigen".
      json: The target that provides <nlohmann/json.hpp>.
      zlib: The target that provides <zlib.h>.
      zip: The target that provides libzip's <zip.h>.
    """
    own = {"absl": absl, "eigen": eigen, "json": json, "zlib": zlib, "zip": zip}
    for name, (packages, modules) in _DEPENDENCIES.items():
        repository = "lamina_" + name
        if own.get(name):
            _forward(name = repository, target = name, labels = _labels(name, str(own[name])))
        elif not native.existing_rule(repository):
            _pkg_config(name = repository, target = name, modules = modules, packages = packages)
    cuda_toolkit()
