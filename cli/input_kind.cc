#include "cli/input_kind.h"

namespace piazzi::cli {

InputKinds MakeInputKinds() {
  InputKinds kinds;
  kinds.push_back(ColmapInput());
  kinds.push_back(G2oInput());
  // BAL files have no extension of their own, so they come last.
  kinds.push_back(BalInput());
  return kinds;
}

InputKind& KindOf(const std::string& path, const InputKinds& kinds) {
  for (const auto& kind : kinds) {
    if (kind->Accepts(path)) return *kind;
  }
  throw Failure(InvalidInput(path + ": this is no kind of input that piazzi knows"));
}

}  // namespace piazzi::cli
