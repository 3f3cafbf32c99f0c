"""A precompiled header for g++."""

def _precompiled_header_impl(ctx):
    toolchain = ctx.attr._cc_toolchain[cc_common.CcToolchainInfo]
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    uses = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])
    context = uses.compilation_context

    # g++ looks for the two side by side, and reads the text where a unit's flags rule out the other.
    text = ctx.actions.declare_file(ctx.label.name + ".h")
    compiled = ctx.actions.declare_file(ctx.label.name + ".h.gch")
    ctx.actions.expand_template(template = ctx.file.src, output = text, substitutions = {})
    flags = cc_common.get_memory_inefficient_command_line(
        feature_configuration = features,
        action_name = "c++-compile",
        variables = cc_common.create_compile_variables(
            feature_configuration = features,
            cc_toolchain = toolchain,
            user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts,
            quote_include_directories = context.quote_includes,
            system_include_directories = context.system_includes,
        ),
    )
    ctx.actions.run(
        executable = toolchain.compiler_executable,
        arguments = flags + ["-x", "c++-header", text.path, "-o", compiled.path],
        inputs = depset([text], transitive = [context.headers, toolchain.all_files]),
        outputs = [compiled],
        mnemonic = "Precompile",
        use_default_shell_env = True,
    )
    own = CcInfo(compilation_context = cc_common.create_compilation_context(headers = depset([text, compiled])))
    return [cc_common.merge_cc_infos(cc_infos = [own, uses])]

precompiled_header = rule(
    _precompiled_header_impl,
    doc = "Gives `src`, compiled, to what depends on it and has `-include <package>/<name>.h`.",
    attrs = {
        "src": attr.label(allow_single_file = [".h"]),
        "copts": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = ["@bazel_tools//tools/cpp:toolchain_type"],
)
