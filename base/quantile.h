#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace piazzi::internal {

// The median of |x| over the standard deviation, for normal x of mean 0.
inline constexpr double kMedianDeviations = 0.6745;

// The value that this share of the others lies below, or 0 if there is none. It reorders them.
template <typename T>
T Quantile(std::vector<T>& values, double share) {
  if (values.empty()) return 0;
  const auto place = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

// The upper one, of an even number.
template <typename T>
T Median(std::vector<T>& values) {
  return Quantile(values, 0.5);
}
template <typename T>
T Median(std::vector<T>&& values) {
  return Median(values);
}

}  // namespace piazzi::internal
