"""Lamina's dependencies, for projects that use Bazel modules."""

load(":deps.bzl", "lamina_deps")

def _deps_impl(_ctx):
    lamina_deps()

deps = module_extension(_deps_impl)
