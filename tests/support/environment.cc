#include "tests/support/environment.h"

#include <cstdlib>

namespace piazzi::testing {

std::string DataPath(const std::string& name) {
  const char* folder = std::getenv("PIAZZI_DATA");
  return std::string(folder != nullptr ? folder : "../shared/data") + "/" + name;
}

bool Brief() { return std::getenv("PIAZZI_BRIEF_TESTS") != nullptr; }

Context& SharedContext() {
  static auto* context = new Context;
  return *context;
}

void OnEachDevice::SetUp() {
  if (device() == Device::kGpu) {
    PIAZZI_SKIP_WITHOUT_GPU();
  }
}

internal::Backend& OnEachDevice::backend() {
  if (device() == Device::kGpu) return SharedContext().gpu();
  return SharedContext().host();
}

}  // namespace piazzi::testing
