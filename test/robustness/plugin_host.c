// A program in C that does not link libm, and loads a plugin that does.
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char** words) {
  void* const plugin = count == 2 ? dlopen(words[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (plugin == NULL || dlsym(dlopen(NULL, RTLD_NOW), "sin") != NULL) {
    puts("there is no plugin, or libm's symbols are global");
    return 1;
  }
  int (*const works)(double) = (int (*)(double))dlsym(plugin, "plugin_works");
  return works(1e9 + 0.5) ? 0 : 1;
}
