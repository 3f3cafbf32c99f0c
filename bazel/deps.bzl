"""Lamina's dependencies, taken from the system through pkg-config."""

_BUILD = """cc_library(
    name = %r,
    hdrs = glob(["include*/**"], allow_empty = True),
    includes = %r,
    linkopts = %r,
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
    ctx.file("BUILD", _BUILD % (ctx.attr.target, includes, _query(ctx, "--libs")))

_pkg_config = repository_rule(
    _pkg_config_impl,
    attrs = {"modules": attr.string_list(), "packages": attr.string(), "target": attr.string()},
    environ = ["PKG_CONFIG_PATH"],
    local = True,
)

# Target name: (Debian packages, pkg-config modules). The library needs the first two, and //io the last two.
_DEPENDENCIES = {
    "absl": ("libabsl-dev", [
        "absl_flags",
        "absl_flags_parse",
        "absl_flat_hash_map",
        "absl_str_format",
        "absl_strings",
        "absl_synchronization",
    ]),
    "eigen": ("libeigen3-dev", ["eigen3"]),
    "gtest": ("libgtest-dev libgmock-dev", ["gtest_main", "gmock"]),
    "benchmark": ("libbenchmark-dev", ["benchmark"]),
    "json": ("nlohmann-json3-dev", ["nlohmann_json"]),
    "zlib": ("zlib1g-dev", ["zlib"]),
}

def lamina_deps():
    """Declares `@lamina_absl//:absl` and the others, except those that are declared already."""
    for name, (packages, modules) in _DEPENDENCIES.items():
        if not native.existing_rule("lamina_" + name):
            _pkg_config(name = "lamina_" + name, target = name, modules = modules, packages = packages)
