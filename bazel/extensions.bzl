"""Lamina's dependencies, for projects that use Bazel modules."""

load(":deps.bzl", "lamina_deps")

_OWN = {
    "absl": attr.label(doc = "Abseil's repository, such as @abseil-cpp."),
    "eigen": attr.label(doc = "The target that provides <Eigen/Core>."),
    "json": attr.label(doc = "The target that provides <nlohmann/json.hpp>."),
    "zlib": attr.label(doc = "The target that provides <zlib.h>."),
    "zip": attr.label(doc = "The target that provides libzip's <zip.h>."),
}

def _deps_impl(ctx):
    own = {}

    # The root module comes first, so its choice stands.
    for module in ctx.modules:
        for tag in module.tags.use:
            for name in _OWN:
                own[name] = own.get(name) or getattr(tag, name)
    lamina_deps(**own)

deps = module_extension(
    _deps_impl,
    tag_classes = {"use": tag_class(_OWN, doc = "What to use in place of the system's libraries.")},
)
