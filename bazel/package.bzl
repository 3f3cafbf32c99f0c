"""The one static library that `./dev package` ships."""

def _archives_impl(ctx):
    linking = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps]).linking_context
    files = []
    for linker_input in linking.linker_inputs.to_list():
        for library in linker_input.libraries:
            files.append(library.static_library or library.pic_static_library)
    return DefaultInfo(files = depset(files), runfiles = ctx.runfiles(files))

archives = rule(
    _archives_impl,
    doc = "The static libraries of `deps`, and of all that they depend on.",
    attrs = {"deps": attr.label_list(providers = [CcInfo])},
)

def merged_library(name, deps):
    """Builds lib<name>.a, whose only member holds all the code of `deps`.

    Nothing refers to the objects that register kernels, so a linker would leave them out of an
    ordinary archive. With one member, a program that uses any of the library gets all of it.

    Args:
      name: the target's name.
      deps: cc_library targets.
    """
    archives(name = name + "_archives", deps = deps, tags = ["manual"])
    native.genrule(
        name = name,
        srcs = [name + "_archives"],
        outs = ["lib%s.a" % name],
        cmd = " && ".join([
            "$(LD) -r --whole-archive $(SRCS) -o $(@D)/%s.o" % name,
            "$(AR) rcsD $@ $(@D)/%s.o" % name,
            "rm $(@D)/%s.o" % name,
        ]),
        tags = ["manual"],
        toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
    )
