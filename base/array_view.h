#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "piazzi/base/internal/backend.h"
#include "piazzi/base/span.h"

namespace piazzi::internal {

// Borrowed elements, and the back end through which they are reached. Without a back end they are
// in plain host memory, as most callers' arrays are.
template <typename T>
class ArrayView {
 public:
  using Value = std::remove_const_t<T>;

  ArrayView() = default;
  ArrayView(T* data, int64_t size, Backend* backend = nullptr)
      : data_(data), size_(size), backend_(backend) {}
  ArrayView(Span<T> elements, Backend* backend = nullptr)
      : ArrayView(elements.data(), elements.size(), backend) {}
  template <typename U, typename = std::enable_if_t<std::is_same_v<const U, T>>>
  ArrayView(const ArrayView<U>& other) : ArrayView(other.data(), other.size(), other.backend()) {}

  T* data() const { return data_; }
  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t bytes() const { return size_ * int64_t{sizeof(T)}; }
  Backend* backend() const { return backend_; }
  bool on_gpu() const { return backend_ != nullptr && backend_->is_gpu(); }
  Span<T> span() const { return {data_, size_}; }
  ArrayView Slice(Range range) const { return {data_ + range.begin, range.size(), backend_}; }

  // To the start of `target`, wherever that is.
  void CopyTo(const ArrayView<Value>& target) const {
    if (empty()) return;
    if (on_gpu() && target.on_gpu()) return backend_->Copy(target.data(), data_, bytes());
    if (on_gpu()) return backend_->Download(target.data(), data_, bytes());
    Backend* mover = target.backend() != nullptr ? target.backend() : backend_;
    if (mover != nullptr) return mover->Upload(target.data(), data_, bytes());
    std::copy_n(data_, size_, target.data());
  }
  std::vector<Value> ToVector() const {
    std::vector<Value> values(size_);
    CopyTo({values.data(), size_});
    return values;
  }

 private:
  T* data_ = nullptr;
  int64_t size_ = 0;
  Backend* backend_ = nullptr;
};

}  // namespace piazzi::internal
