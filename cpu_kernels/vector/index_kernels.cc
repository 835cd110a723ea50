#include "kernels/vector/index_kernels.h"

#include "base/array.h"
#include "cpu_kernels/host_kernels.h"
#include "kernels/vector/host_loops.h"
#include "kernels/vector/index_loops.h"

namespace piazzi::internal {
namespace {

class HostIndexKernels final : public IndexLoops<HostLoops> {
 public:
  explicit HostIndexKernels(Backend& backend) : IndexLoops(HostLoops(backend)), backend_(backend) {}

  // A counting sort.
  void Sort(int32_t count, const int32_t* keys, int32_t limit, int32_t* sorted,
            int32_t* order) override {
    Array<int32_t> next(backend_, int64_t{limit} + 1);
    next.Zero();
    for (int32_t i = 0; i < count; ++i) ++next[keys[i] + 1];
    for (int32_t key = 0; key < limit; ++key) next[key + 1] += next[key];
    for (int32_t i = 0; i < count; ++i) order[next[keys[i]]++] = i;
    Gather(count, order, keys, sorted);
  }

 private:
  Backend& backend_;
};

}  // namespace

PIAZZI_HOST_KERNELS(IndexKernels, HostIndexKernels)

}  // namespace piazzi::internal
