// Stable names for the variables and residuals of a Problem. They are plain values. One whose
// subject has been removed, or that belongs to another problem, is refused wherever it is used.
#pragma once

#include <cstdint>

#include "piazzi/base/span.h"

namespace piazzi {

namespace internal {

// An element of a variable group or of a residual batch.
template <typename Tag>
struct Handle {
  int32_t set = -1, index = 0;
  uint64_t serial = 0;  // Unique in the process, so that a stale or foreign handle never matches.

  // False if the call that made the handle was refused.
  bool ok() const { return set >= 0; }
  bool operator==(const Handle& other) const {
    return set == other.set && index == other.index && serial == other.serial;
  }
  bool operator!=(const Handle& other) const { return !(*this == other); }
};

}  // namespace internal

// Names one variable of a Problem. Its ok() is false if the call that made it was refused.
struct VariableId : internal::Handle<VariableId> {};
// Names one residual of a Problem. Its ok() is false if the call that made it was refused.
struct ResidualId : internal::Handle<ResidualId> {};

// A variable that is stored as N doubles.
template <int N>
struct Variable : VariableId {};

// For each residual of a batch, which variable of one array it reads.
template <int N>
struct Slot {
  VariableId first;
  Span<const int32_t> indices;
};

// The variables that one AddVariables call made.
struct VariableArray {
  VariableId first;
  int64_t count = 0;

  // False if the call was refused.
  bool ok() const { return first.ok(); }
  // How many there are.
  int64_t size() const { return count; }
  VariableId operator[](int32_t index) const { return {{first.set, index, first.serial}}; }
};

// The variables that one AddVariables call made, each of which is stored as N doubles.
template <int N>
struct Variables : VariableArray {
  Variable<N> operator[](int32_t index) const { return {VariableArray::operator[](index)}; }
  // Says which of these variables each residual of a batch reads. The indices are borrowed, and
  // must not change while their batch is in the problem.
  Slot<N> At(Span<const int32_t> indices) const { return {first, indices}; }
};

// The residuals that one AddResiduals call made.
struct Residuals {
  ResidualId first;
  int64_t count = 0;

  // False if the call was refused.
  bool ok() const { return first.ok(); }
  // How many there are.
  int64_t size() const { return count; }
  ResidualId operator[](int32_t index) const { return {{first.set, index, first.serial}}; }
};

}  // namespace piazzi
