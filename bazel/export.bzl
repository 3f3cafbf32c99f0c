"""Turns traced functions into a library at build time."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

def lamina_traced_library(name, srcs, deps = [], copts = [], testonly = False, **kwargs):
    """A cc_library with the header <name>.h, which depends on nothing.

    Args:
      name: The library's name.
      srcs: They define lamina::exported_functions(), which runs during the build.
      deps: What `srcs` need besides Lamina.
      copts: Further flags for the exported code, such as -mavx2.
      testonly: As for any target.
      **kwargs: They go to the cc_library.
    """
    cc_binary(
        name = name + "_tracer",
        srcs = srcs,
        copts = ["-std=c++20"],
        deps = deps + [str(Label("//:export_main"))],
        testonly = testonly,
        visibility = ["//visibility:private"],
    )

    # As a source and not a tool, the tracer shares its build of Lamina with the other targets.
    native.genrule(
        name = name + "_export",
        srcs = [name + "_tracer"],
        outs = [name + ".h", name + ".cc"],
        cmd = "$(execpath %s_tracer) $(OUTS)" % name,
        testonly = testonly,
        visibility = ["//visibility:private"],
    )
    cc_library(
        name = name,
        srcs = [name + ".cc"],
        hdrs = [name + ".h"],
        copts = ["-std=c++17", "-O2", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"] + copts,
        testonly = testonly,
        **kwargs
    )
