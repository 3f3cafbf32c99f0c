"""Stand-ins for the rule sets that Bazel downloads even for a build that is only C++.

They are for building with no network. A project that has one does not call `offline_rules`.
"""

def _files_impl(ctx):
    for path, content in ctx.attr.files.items():
        ctx.file(path, content)

_files = repository_rule(_files_impl, attrs = {"files": attr.string_dict()})

def _native_rules(name, package, rules):
    forwards = ["def %s(**kwargs):\n    native.%s(**kwargs)\n" % (rule, rule) for rule in rules]
    _files(name = name, files = {package + "/BUILD": "", package + "/defs.bzl": "".join(forwards)})

def offline_rules():
    """Declares the stand-ins. Call it from WORKSPACE, before `lamina_deps`."""
    _native_rules("rules_cc", "cc", ["cc_binary", "cc_library", "cc_test", "cc_toolchain", "cc_toolchain_suite"])
    _native_rules("rules_python", "python", ["py_binary", "py_library", "py_test"])
    _native_rules("rules_java", "java", ["java_binary", "java_import", "java_library", "java_runtime", "java_toolchain"])
    _files(name = "bazel_skylib", files = {"BUILD": "", "bzl_library.bzl": "def bzl_library(**kwargs):\n    pass\n"})
    tool = 'sh_binary(name = "%s", srcs = ["none.sh"], visibility = ["//visibility:public"])\n'
    _files(name = "remote_coverage_tools", files = {
        "BUILD": tool % "coverage_report_generator" + tool % "lcov_merger",
        "none.sh": "#!/bin/sh\n",
    })
