"""Tests the C++ in a Markdown page."""

load("//bazel:rules.bzl", "lamina_binary")

def page_test(name, page, deps = [], run = True):
    """Compiles and runs the page's C++, and compares what it prints with what the page shows.

    Args:
      name: the test's name.
      page: the Markdown file.
      deps: what its code needs besides //:lamina.
      run: if False, the program is only built, and there is no test.
    """
    native.genrule(
        name = name + "_source",
        srcs = ["pages.py", page],
        outs = [name + ".cc"],
        cmd = "python3 $(location pages.py) extract $(location %s) $@" % page,
        testonly = True,
    )
    lamina_binary(
        name = name + "_program",
        srcs = [name + ".cc"],
        copts = ["-O0", "-U_FORTIFY_SOURCE"],
        deps = ["//:lamina"] + deps,
        testonly = True,
    )
    if run:
        native.sh_test(
            name = name,
            srcs = ["pages.py"],
            args = ["check", "$(location %s)" % page, "$(location %s_program)" % name],
            data = [page, name + "_program"],
            size = "small",
        )
