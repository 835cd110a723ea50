#include "piazzi/base/internal/registry.h"

#include <mutex>
#include <string_view>
#include <unordered_map>

namespace piazzi::internal {
namespace {

struct Registry {
  std::mutex mutex;
  std::unordered_map<std::string_view, AnyFunction> functions;
};

Registry& TheRegistry() {
  static auto* registry = new Registry;
  return *registry;
}

}  // namespace

bool RegisterFunction(const char* name, AnyFunction function) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  registry.functions.emplace(name, function);
  return true;
}

AnyFunction FindFunction(const char* name) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  const auto found = registry.functions.find(name);
  return found == registry.functions.end() ? nullptr : found->second;
}

}  // namespace piazzi::internal
