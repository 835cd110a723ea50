// The limits of constraints.
#pragma once

#include <limits>
#include <vector>

namespace piazzi {

// The range that a constraint's rows must lie in. Each side has one number for all rows, one for
// each row, or one for each row of each constraint of a batch. An infinite limit is no limit.
struct Limits {
  std::vector<double> lower, upper;

  // Every row equals `value`.
  static Limits EqualTo(double value) { return {{value}, {value}}; }
  // No row is below `value`.
  static Limits AtLeast(double value) {
    return {{value}, {std::numeric_limits<double>::infinity()}};
  }
  // No row is above `value`.
  static Limits AtMost(double value) {
    return {{-std::numeric_limits<double>::infinity()}, {value}};
  }
  // Every row lies from `low` to `high`.
  static Limits Between(double low, double high) { return {{low}, {high}}; }
};

}  // namespace piazzi
