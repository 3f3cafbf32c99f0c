// The last rank returns 7 from main, while the others wait for it. The job must end with that
// status.
#include "lamina/distributed/distributed.h"
#include "lamina/lamina.h"

int main() {
  const auto group = lamina::distributed::Group::world();
  all_reduce(lamina::ones({2}), group);
  if (group.rank() == group.size() - 1) return 7;
  all_reduce(lamina::ones({2}), group);
  return 0;
}
