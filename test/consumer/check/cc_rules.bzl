"""Stands in for rules_cc under Bazel 9, which has no C++ rules of its own and cannot fetch those here.

It has what Lamina and the consumer use, with the flags of Bazel's optimised build. As with the real
rules, a file that does not load them cannot use them.
"""

load(":tools.bzl", "CC")

_FLAGS = [
    "-U_FORTIFY_SOURCE",
    "-fstack-protector",
    "-fno-omit-frame-pointer",
    "-g0",
    "-O2",
    "-D_FORTIFY_SOURCE=1",
    "-DNDEBUG",
    "-ffunction-sections",
    "-fdata-sections",
]

_Library = provider(
    "What a target gives those that depend on it. Each is a depset.",
    fields = ["headers", "flags", "archives", "whole_archives", "linkopts"],
)

def _merged(ctx, field, own):
    return depset(own, transitive = [getattr(dep[_Library], field) for dep in ctx.attr.deps], order = "topological")

def _prefixed_headers(ctx):
    """Gives links to the headers under `include_prefix`, and the flags that find them."""
    if not ctx.attr.include_prefix:
        return [], []
    folder = "_virtual_includes/" + ctx.label.name
    links = []
    for header in ctx.files.hdrs:
        links.append(ctx.actions.declare_file("/".join([folder, ctx.attr.include_prefix, header.owner.name])))
        ctx.actions.symlink(output = links[-1], target_file = header)
    return links, ["-I" + link.path.partition(folder)[0] + folder for link in links[:1]]

def _library(ctx):
    """Gives its _Library, and the objects and the archive of its own sources."""
    links, flags = _prefixed_headers(ctx)
    package = "/".join([part for part in [ctx.label.workspace_root, ctx.label.package] if part])
    flags += ["-isystem%s/%s" % (package, folder) for folder in ctx.attr.includes]
    flags = _merged(ctx, "flags", flags + ["-D" + define for define in ctx.attr.defines])
    headers = _merged(ctx, "headers", ctx.files.hdrs + links)
    own_flags = ctx.fragments.cpp.cxxopts + ["-D" + define for define in ctx.attr.local_defines] + ctx.attr.copts
    objects = [file for file in ctx.files.srcs if file.extension == "o"]
    for source in [file for file in ctx.files.srcs if file.extension == "cc"]:
        objects.append(ctx.actions.declare_file("_objs/%s/%s.o" % (ctx.label.name, source.owner.name)))
        ctx.actions.run(
            executable = CC,
            arguments = _FLAGS + flags.to_list() + own_flags + ["-c", source.path, "-o", objects[-1].path],
            inputs = depset(ctx.files.srcs, transitive = [headers]),
            outputs = objects[-1:],
            use_default_shell_env = True,
        )
    archives = [ctx.actions.declare_file("lib%s.a" % ctx.label.name)] if objects else []
    for archive in archives:
        arguments = ctx.actions.args().add("rcsD").add(archive).add_all(objects)
        ctx.actions.run(executable = "ar", arguments = [arguments], inputs = objects, outputs = [archive], use_default_shell_env = True)
    library = _Library(
        headers = headers,
        flags = flags,
        archives = _merged(ctx, "archives", [] if ctx.attr.alwayslink else archives),
        whole_archives = _merged(ctx, "whole_archives", archives if ctx.attr.alwayslink else []),
        linkopts = _merged(ctx, "linkopts", ctx.attr.linkopts),
    )
    return library, objects, archives

def _cc_library_impl(ctx):
    library, objects, archives = _library(ctx)
    return [library, DefaultInfo(files = depset(archives)), OutputGroupInfo(compilation_outputs = objects)]

def _cc_binary_impl(ctx):
    library, _, _ = _library(ctx)
    program = ctx.actions.declare_file(ctx.label.name)
    arguments = ctx.actions.args().add("-o", program)
    arguments.add("-Wl,--whole-archive").add_all(library.whole_archives).add("-Wl,--no-whole-archive")
    arguments.add("-Wl,--start-group").add_all(library.archives).add_all(library.linkopts)
    ctx.actions.run(
        executable = CC,
        arguments = [arguments.add_all(["-Wl,--end-group", "-lstdc++", "-lm"])],
        inputs = depset(transitive = [library.archives, library.whole_archives]),
        outputs = [program],
        use_default_shell_env = True,
    )
    return [DefaultInfo(executable = program)]

_ATTRIBUTES = {
    "srcs": attr.label_list(allow_files = True),
    "hdrs": attr.label_list(allow_files = True),
    "deps": attr.label_list(providers = [_Library]),
    "include_prefix": attr.string(),
    "alwayslink": attr.bool(),
    "linkstatic": attr.bool(),
} | {name: attr.string_list() for name in ["copts", "defines", "includes", "linkopts", "local_defines"]}

cc_library = rule(_cc_library_impl, attrs = _ATTRIBUTES, fragments = ["cpp"])
cc_binary = rule(_cc_binary_impl, attrs = _ATTRIBUTES, fragments = ["cpp"], executable = True)
cc_test = rule(_cc_binary_impl, attrs = _ATTRIBUTES, fragments = ["cpp"], test = True)

def _toolchain_impl(_):
    tools = platform_common.TemplateVariableInfo({"AR": "ar", "LD": "ld", "OBJCOPY": "objcopy"})
    return [tools, config_common.FeatureFlagInfo(value = "gcc")]

# It serves as both `current_cc_toolchain` and `compiler`.
toolchain = rule(_toolchain_impl)
