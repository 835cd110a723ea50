#include "piazzi/problems/deconvolution/blur.h"

#include "base/guard.h"
#include "problems/deconvolution/blur_device.h"
#include "problems/deconvolution/blur_operator.h"
#include "problems/imaging/caller_arrays.h"

namespace piazzi::imaging {
namespace {

Status Apply(internal::BlurSide side, const PointSpread& spread, const ImageSize& size,
             Span<const float> image, Span<float> blurred, const Location& location,
             Context& context) {
  return internal::Guard([&] {
    internal::CheckPointSpread(spread, size);
    internal::CheckArrays(image, size.count(), blurred, size.count());
    internal::Backend& backend = internal::ChooseBlurDevice(context, location, size).backend;
    const internal::MemoryScope memory(backend, context.options().memory_limit);
    const internal::Placed input(internal::ViewOf(image, location.arrays_on_gpu, context), backend);
    const auto output = internal::Placed<float>::ToWrite(
        internal::ViewOf(blurred, location.arrays_on_gpu, context), backend);
    internal::BlurOperator(backend, spread, size).Apply(side, input.data(), output.data());
    output.WriteBack();
    internal::AwaitResults(context, backend);
    return Status();
  });
}

}  // namespace

Status Blur(const PointSpread& spread, const ImageSize& size, Span<const float> image,
            Span<float> blurred, const Location& location, Context context) {
  return Apply(internal::BlurSide::kForward, spread, size, image, blurred, location, context);
}

Status BlurTransposed(const PointSpread& spread, const ImageSize& size, Span<const float> image,
                      Span<float> blurred, const Location& location, Context context) {
  return Apply(internal::BlurSide::kTransposed, spread, size, image, blurred, location, context);
}

}  // namespace piazzi::imaging
