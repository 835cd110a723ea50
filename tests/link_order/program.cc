#include <cstdio>
#include <initializer_list>

#include "probes.h"

int main() {
  bool ok = CallsItsOwnCopies();
  if (!ok) std::puts("The program calls code for another instruction set.");
  for (const Isa isa : {Isa::kAvx2, Isa::kAvx512}) {
    if (Initialized(isa) == (isa <= piazzi::internal::BestIsa())) continue;
    std::printf("The code for instruction set %d %s.\n", static_cast<int>(isa),
                Initialized(isa) ? "ran" : "did not run, or called another's");
    ok = false;
  }
  return ok ? 0 : 1;
}
