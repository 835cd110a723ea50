#include "problems/tomography/operators/stored.h"

#include <sys/mman.h>

#include <memory>
#include <utility>

namespace piazzi::internal {

Stored::Stored(Backend& host, std::vector<float> values)
    : home_(&host), vector_(std::move(values)), view_(vector_) {}

Stored::Stored(Backend& home, Array<float> values, int64_t count)
    : home_(&home), array_(std::move(values)), view_(array_.data(), count) {}

Stored Stored::Borrow(Backend& home, Span<const float> values) {
  Stored stored;
  stored.home_ = &home;
  stored.view_ = values;
  return stored;
}

Stored Stored::Make(Backend& home, int64_t count) {
  if (home.is_gpu()) return {home, Array<float>(home, count), count};
  return {home, LargeVector(count, home.threads())};
}

std::vector<float> Stored::Release() {
  view_ = {};
  return std::exchange(vector_, {});
}

void Stored::CopyTo(Backend& backend, float* target, Range range) const {
  ArrayView(view_, home_).Slice(range).CopyTo({target, range.size(), &backend});
}

std::vector<float> Stored::ToVector() const {
  if (empty()) return {};
  std::vector<float> values = LargeVector(size(), home_->threads());
  home_->Download(values.data(), data(), size() * int64_t{sizeof(float)});
  return values;
}

Stored Stored::OnHost(Backend& host) const {
  return on_gpu() ? Stored(host, ToVector()) : Borrow(host, view_);
}

Stored Stored::Permuted(const Permutation& permutation) const {
  if (empty()) return home_ != nullptr ? Borrow(*home_, {}) : Stored();
  Stored result = Make(*home_, permutation.shape.count());
  home_->kernels<ImagingKernels>().Permute(permutation, data(), result.Write());
  return result;
}

int64_t Stored::FindBelow(float least) const {
  return empty() ? -1 : home_->kernels<ScanKernels>().FindBelow(size(), data(), least);
}

double Stored::Sum() const {
  return empty() ? 0 : home_->kernels<ScanKernels>().Sum(size(), data());
}

std::vector<float> Stored::SumLines(const Permutation& layout) const {
  if (empty()) return {};
  Array<float> sums(*home_, int64_t{layout.shape.size[0]} * layout.shape.size[1]);
  home_->kernels<ScanKernels>().SumLines(layout, data(), sums.data());
  return sums.ToVector();
}

std::vector<float> LargeVector(int64_t count, [[maybe_unused]] ThreadPool& threads) {
  std::vector<float> values;
  values.reserve(count);
#ifdef MADV_POPULATE_WRITE
  constexpr size_t kPiece = size_t{2} << 20;
  void* first = values.data();
  size_t bytes = count * sizeof(float);
  if (std::align(kPiece, kPiece, first, bytes) != nullptr) {
    madvise(first, bytes / kPiece * kPiece, MADV_HUGEPAGE);
    threads.For(static_cast<int64_t>(bytes / kPiece), [&](int64_t piece, int) {
      madvise(static_cast<char*>(first) + piece * kPiece, kPiece, MADV_POPULATE_WRITE);
    });
  }
#endif
  values.resize(count);
  return values;
}

}  // namespace piazzi::internal
