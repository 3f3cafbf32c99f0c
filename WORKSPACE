workspace(name = "lamina")

load("//bazel:offline.bzl", "offline_rules")

offline_rules()

load("//bazel:deps.bzl", "lamina_deps")

lamina_deps()
