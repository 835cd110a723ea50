#pragma once

#include <string>

namespace piazzi::internal {

// The address of a symbol in one of the modules that lie beside the library. A module stays loaded
// for good, since GPU drivers cannot be unloaded safely.
void* LoadModule(const std::string& name, const char* file, const char* symbol);

}  // namespace piazzi::internal
