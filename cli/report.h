#pragma once

#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "piazzi/solver/summary.h"

namespace piazzi::cli {

// A JSON document, built from JSON pointers: Set("/plan/device", "cpu"). A last part of "-"
// appends to an array. Fields keep the order in which they were first set.
class Report {
 public:
  template <typename T>
  void Set(std::string pointer, const T& value) {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      fields_.emplace_back(std::move(pointer), static_cast<int64_t>(value));
    } else if constexpr (std::is_arithmetic_v<T>) {
      fields_.emplace_back(std::move(pointer), value);
    } else {
      fields_.emplace_back(std::move(pointer), std::string(value));
    }
  }
  // Starts an array, so that it is there even if it stays empty.
  void SetArray(std::string pointer) { fields_.emplace_back(std::move(pointer), EmptyArray{}); }
  // The fields that every command has.
  void SetSummary(const Summary& summary);

  // Numbers that are not finite become null.
  std::string ToJson() const;

 private:
  struct EmptyArray {};
  using Value = std::variant<EmptyArray, bool, int64_t, double, std::string>;
  std::vector<std::pair<std::string, Value>> fields_;
};

}  // namespace piazzi::cli
