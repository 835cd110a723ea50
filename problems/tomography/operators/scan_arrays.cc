#include "problems/tomography/operators/scan_arrays.h"

#include <sys/mman.h>

#include <memory>

namespace piazzi::internal {

void Permute(const Permutation& permutation, ArrayView<const float> source,
             ArrayView<float> target) {
  if (source.empty() || target.empty()) return;
  const bool sends = !source.on_gpu() && target.on_gpu(),
             fetches = source.on_gpu() && !target.on_gpu();
  const bool at_source = sends ? target.backend()->available_bytes() < source.bytes()
                               : fetches && source.backend()->available_bytes() >= target.bytes();
  Backend& backend = at_source ? *source.backend() : *target.backend();
  const auto output = Placed<float>::ToWrite(target, backend);
  backend.kernels<ImagingKernels>().Permute(permutation, Placed(source, backend).data(),
                                            output.data());
  output.WriteBack();
}

Array<float> Permuted(const Permutation& permutation, ArrayView<const float> source,
                      Backend& target) {
  Array<float> result(target, source.empty() ? 0 : permutation.shape.count());
  Permute(permutation, source, result.view());
  return result;
}

int64_t FindBelow(ArrayView<const float> values, float minimum) {
  if (values.empty()) return -1;
  return values.backend()->kernels<ScanKernels>().FindBelow(values.size(), values.data(), minimum);
}

double Sum(ArrayView<const float> values) {
  if (values.empty()) return 0;
  return values.backend()->kernels<ScanKernels>().Sum(values.size(), values.data());
}

std::vector<float> SumLines(ArrayView<const float> values, const Permutation& layout) {
  if (values.empty()) return {};
  std::vector<float> sums(int64_t{layout.shape.size[0]} * layout.shape.size[1]);
  const auto placed = Placed<float>::ToWrite(Span<float>(sums), *values.backend());
  values.backend()->kernels<ScanKernels>().SumLines(layout, values.data(), placed.data());
  placed.WriteBack();
  return sums;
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
