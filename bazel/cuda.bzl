"""Finds the CUDA toolkit. Where there is none, //backends/cuda still builds, and has no devices."""

_HEADERS = ["cuda.h", "nvrtc.h", "cublasLt.h", "cufftXt.h", "cusolverDn.h", "cccl/cub/cub.cuh"]

_BUILD = """load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "headers",
    hdrs = glob(["include/**"]),
    includes = ["include"],
    visibility = ["//visibility:public"],
)

cc_library(
    name = "runtime",
    srcs = ["libcudart_static.a"],
    linkopts = ["-ldl", "-lrt", "-pthread"],
    visibility = ["//visibility:public"],
)
"""

def _first_with(ctx, folders, name):
    for folder in folders:
        if ctx.path(folder + "/" + name).exists:
            return folder
    return None

def _roots(ctx):
    named = ctx.os.environ.get("CUDA_HOME")
    if named:
        return [named]
    nvcc = ctx.which("nvcc")
    return ([str(nvcc.realpath.dirname.dirname)] if nvcc else []) + ["/usr/local/cuda"]

def _version(ctx, root):
    for line in ctx.read(root + "/include/cuda.h").splitlines():
        if line.startswith("#define CUDA_VERSION "):
            return int(line.split(" ")[-1])
    return 0

def _survey(ctx):
    """Gives the toolkit's folders, or else what is missing."""
    if ctx.os.environ.get("LAMINA_CUDA") == "off":
        return None, "LAMINA_CUDA was off"
    root = _first_with(ctx, _roots(ctx), "bin/nvcc")
    if not root or not ctx.path(root + "/include/cuda.h").exists:
        return None, "no CUDA toolkit was found"
    if _version(ctx, root) // 1000 != 13:
        return None, "the toolkit that was found is not CUDA 13"
    for header in _HEADERS:
        if not ctx.path(root + "/include/" + header).exists:
            return None, "the toolkit has no " + header
    libraries = _first_with(ctx, [root + "/lib64", root + "/lib"], "libcudart_static.a")
    if not libraries:
        return None, "the toolkit has no libcudart_static.a"
    system = ["/usr/include/x86_64-linux-gnu", "/usr/include/aarch64-linux-gnu", "/usr/include"]
    cudnn = _first_with(ctx, [root + "/include"] + system, "cudnn_graph.h")
    if not cudnn:
        return None, "the headers of cuDNN 9 were not found"
    nccl = _first_with(ctx, [root + "/include"] + system, "nccl.h")
    return struct(root = root, libraries = libraries, cudnn = cudnn, nccl = nccl), ""

def _link_headers(ctx, found):
    # Not the thousands of CCCL: only nvcc reads those, and it knows where they are.
    headers = {}
    for entry in ctx.path(found.root + "/include").readdir():
        if entry.basename.endswith((".h", ".hpp")) or entry.basename in ["crt", "nv"]:
            headers[entry.basename] = entry
    for entry in ctx.path(found.cudnn).readdir():
        if entry.basename.startswith("cudnn"):
            headers[entry.basename] = entry
    if found.nccl:
        headers["nccl.h"] = ctx.path(found.nccl + "/nccl.h")
    for name, entry in headers.items():
        ctx.symlink(entry, "include/" + name)

def _cuda_toolkit_impl(ctx):
    found, missing = _survey(ctx)
    ctx.file("toolkit.bzl", "CUDA_MISSING = %r\nCUDA_ROOT = %r\nCUDA_LIBRARIES = %r\nHAS_NCCL = %r\nHAS_GPU = %r\n" % (
        missing,
        found.root if found else "",
        found.libraries if found else "",
        found != None and found.nccl != None,
        # The driver's device file, on Linux and under WSL.
        found != None and (ctx.path("/dev/nvidiactl").exists or ctx.path("/dev/dxg").exists),
    ))
    ctx.file("BUILD", _BUILD if found else "")
    if found:
        _link_headers(ctx, found)
        ctx.symlink(found.libraries + "/libcudart_static.a", "libcudart_static.a")

_cuda_toolkit = repository_rule(
    _cuda_toolkit_impl,
    environ = ["CUDA_HOME", "LAMINA_CUDA", "PATH"],
    local = True,
)

def cuda_toolkit():
    """Declares `@lamina_cuda`, unless it is declared already.

    It looks in $CUDA_HOME if that is set, and otherwise beside the nvcc on PATH and in
    /usr/local/cuda. With LAMINA_CUDA=off it finds nothing.
    """
    if not native.existing_rule("lamina_cuda"):
        _cuda_toolkit(name = "lamina_cuda")
