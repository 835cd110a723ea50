// A view of an array that someone else owns.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "piazzi/base/macros.h"

namespace piazzi {

// A borrowed array. It converts from any lvalue with data() and size(), such as std::vector,
// std::array or an Eigen matrix, and from a C array. It never binds to a temporary container. The
// elements must lie side by side, which those of a row or a block of a matrix need not.
template <typename T>
class Span {
 public:
  Span() = default;
  // Views `size` elements from `data` on.
  PIAZZI_HD Span(T* data, int64_t size) : data_(data), size_(size) {}

  template <typename Container,
            typename = std::enable_if_t<
                std::is_convertible_v<decltype(std::declval<Container&>().data()), T*> &&
                !std::is_same_v<std::remove_const_t<Container>, Span>>>
  Span(Container& container)
      : data_(container.data()), size_(static_cast<int64_t>(container.size())) {}

  template <typename U, typename = std::enable_if_t<std::is_convertible_v<U*, T*>>>
  PIAZZI_HD Span(const Span<U>& other) : data_(other.data()), size_(other.size()) {}

  template <int N>
  PIAZZI_HD Span(T (&array)[N]) : data_(array), size_(N) {}

  // The address of the first element.
  PIAZZI_HD T* data() const { return data_; }
  // How many elements there are.
  PIAZZI_HD int64_t size() const { return size_; }
  // True if there are no elements.
  PIAZZI_HD bool empty() const { return size_ == 0; }
  // The start of the range, for loops and algorithms.
  PIAZZI_HD T* begin() const { return data_; }
  // The address past the last element.
  PIAZZI_HD T* end() const { return data_ + size_; }
  PIAZZI_HD T& operator[](int64_t index) const { return data_[index]; }
  // Views `count` elements from the index `first` on.
  PIAZZI_HD Span subspan(int64_t first, int64_t count) const { return {data_ + first, count}; }

 private:
  T* data_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace piazzi
