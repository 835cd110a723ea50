#include "piazzi/base/internal/registry.h"

#include <string_view>
#include <unordered_map>

#include "base/fork_safe_mutex.h"
#include "piazzi/base/internal/backend.h"

namespace piazzi::internal {
namespace {

struct Registry {
  std::unordered_map<std::string_view, AnyFunction> functions;
};

Registry& TheRegistry() {
  static auto* registry = new Registry;
  return *registry;
}

}  // namespace

bool RegisterFunction(const char* name, AnyFunction function) {
  const auto lock = ForkSafeMutex<Registry>::Lock();
  Registry& registry = TheRegistry();
  registry.functions.emplace(name, function);
  return true;
}

AnyFunction FindFunction(const char* name) {
  const auto lock = ForkSafeMutex<Registry>::Lock();
  Registry& registry = TheRegistry();
  const auto found = registry.functions.find(name);
  return found == registry.functions.end() ? nullptr : found->second;
}

AnyFunction FindFunction(const Backend& backend, const char* name) {
  const AnyFunction function = FindFunction(name);
  return function != nullptr ? function : backend.FindInModule(name);
}

}  // namespace piazzi::internal
