#pragma once

#include <memory>
#include <type_traits>

#include "ceres/types.h"

namespace ceres {
namespace internal {

struct DeleteIfOwned {
  Ownership ownership = TAKE_OWNERSHIP;

  template <typename T>
  void operator()(T* object) const {
    if (ownership == TAKE_OWNERSHIP) delete object;
  }
};

template <typename T>
using MaybeOwned = std::unique_ptr<T, DeleteIfOwned>;

// Admits the arguments of a constructor of Functor, for a wrapper that makes its own.
template <typename Functor, typename... Arguments>
using IfMakes = std::enable_if_t<std::is_constructible<Functor, Arguments&&...>::value, int>;

// Counts the residual blocks that own an object. It lives in the object, which spares a problem a
// table with an entry for each. A copy is a new object, and has no owners.
class OwnerCount {
 public:
  OwnerCount() = default;
  OwnerCount(const OwnerCount& /*other*/) noexcept {}
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
  OwnerCount& operator=(const OwnerCount& /*other*/) noexcept { return *this; }

  void Add() { ++count_; }
  // True for the last owner.
  bool Drop() { return --count_ == 0; }

 private:
  int count_ = 0;
};

// The library's way in to the private members of the public classes.
struct Access;

}  // namespace internal
}  // namespace ceres
