#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/array_view.h"

namespace piazzi::internal {

// An owned array on a back end, counted against that back end's memory limit. It starts
// uninitialised, and must not outlive the back end.
template <typename T>
class Array {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Array() = default;
  Array(Backend& backend, int64_t size) : backend_(&backend), size_(size) {
    if (size > 0) data_ = static_cast<T*>(backend.Allocate(bytes()));
  }
  // A copy of host memory.
  Array(Backend& backend, Span<const T> host) : Array(backend, host.size()) { Upload(host.data()); }

  Array(Array&& other) noexcept { swap(other); }
  Array& operator=(Array&& other) noexcept {
    Array(std::move(other)).swap(*this);
    return *this;
  }
  ~Array() {
    if (data_ != nullptr) backend_->Free(data_, bytes());
  }

  void swap(Array& other) noexcept {
    std::swap(backend_, other.backend_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  // Makes room for `size` elements. The contents are lost if the array has to grow.
  T* Reserve(Backend& backend, int64_t size) {
    if (size > size_) {
      *this = Array();
      *this = Array(backend, size);
    }
    return data_;
  }

  T* data() { return data_; }
  const T* data() const { return data_; }
  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t bytes() const { return size_ * static_cast<int64_t>(sizeof(T)); }
  ArrayView<T> view() { return {data_, size_, backend_}; }
  ArrayView<const T> view() const { return {data_, size_, backend_}; }

  // For arrays on the host.
  T& operator[](int64_t index) { return data_[index]; }
  const T& operator[](int64_t index) const { return data_[index]; }

  void Zero() {
    if (size_ > 0) backend_->Zero(data_, bytes());
  }
  void Upload(const T* host) {
    if (size_ > 0) backend_->Upload(data_, host, bytes());
  }
  void Download(T* host) const {
    if (size_ > 0) backend_->Download(host, data_, bytes());
  }
  void CopyFrom(const T* source) {
    if (size_ > 0) backend_->Copy(data_, source, bytes());
  }
  std::vector<T> ToVector() const {
    std::vector<T> host(size_);
    Download(host.data());
    return host;
  }

 private:
  Backend* backend_ = nullptr;
  T* data_ = nullptr;
  int64_t size_ = 0;
};

// The elements of a view where a back end's kernels can reach them: in place if they lie there, and
// else in a copy.
template <typename T>
class Placed {
 public:
  Placed() = default;
  // Some kernels need an `alignment` that a caller's array lacks.
  Placed(const ArrayView<T>& original, Backend& backend, uintptr_t alignment = 1)
      : Placed(ToWrite(original, backend, alignment)) {
    if (!copy_.empty()) original.CopyTo(copy_.view());
  }
  // The same, but a copy starts uninitialised.
  static Placed ToWrite(const ArrayView<T>& original, Backend& backend, uintptr_t alignment = 1) {
    const bool there = backend.is_gpu() ? original.backend() == &backend : !original.on_gpu();
    Placed placed;
    placed.original_ = original;
    if (!there || reinterpret_cast<uintptr_t>(original.data()) % alignment != 0) {
      placed.copy_ = {backend, original.size()};
    }
    return placed;
  }

  T* data() const { return copy_.empty() ? original_.data() : const_cast<T*>(copy_.data()); }
  void WriteBack() const { copy_.view().CopyTo(original_); }

 private:
  ArrayView<T> original_;
  Array<std::remove_const_t<T>> copy_;
};

}  // namespace piazzi::internal
