"""Text files as part of a program."""

def embed_headers(name, srcs):
    """Writes `name`.cc, which defines a function of that name, like device_headers in runtime/module.h."""
    native.genrule(
        name = name,
        srcs = srcs,
        outs = [name + ".cc"],
        cmd = """{
          echo '#include "lamina/backends/cuda/runtime/module.h"'
          echo 'namespace lamina::internal::gpu { std::vector<DeviceHeader> NAME() { return {'
          for f in $(SRCS); do
            printf '{"%s", R"header(' "$${f##*/}"; cat "$$f"; echo ')header"},'
          done
          echo '}; } }'
        } >$@""".replace("NAME", name),
    )
