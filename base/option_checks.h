#pragma once

#include <absl/strings/str_format.h>

#include <initializer_list>
#include <utility>

#include "piazzi/base/status.h"

namespace piazzi::internal {

// Names the first option that is negative or NaN.
inline Status CheckNotNegative(std::initializer_list<std::pair<const char*, double>> options) {
  for (const auto& [name, value] : options) {
    if (!(value >= 0))
      return InvalidInput(absl::StrFormat("%s is %g, but must be at least 0", name, value));
  }
  return {};
}

}  // namespace piazzi::internal
