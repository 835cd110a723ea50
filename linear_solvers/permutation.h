#pragma once

#include <cstdint>
#include <vector>

namespace piazzi::internal {

inline std::vector<int32_t> Inverse(const std::vector<int32_t>& permutation) {
  std::vector<int32_t> inverse(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) inverse[permutation[i]] = static_cast<int32_t>(i);
  return inverse;
}

}  // namespace piazzi::internal
