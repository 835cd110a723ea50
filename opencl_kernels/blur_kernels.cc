#include "kernels/imaging/blur_kernels.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/array.h"
#include "opencl_kernels/opencl_backend.h"

namespace piazzi::internal {
namespace {

constexpr int kRun = 16, kGroup = 64;  // As kRun and kLines in the kernels.
constexpr int kParts = 1 << 16;

static_assert(sizeof(RecursiveGaussian) == 47 * sizeof(float) && RecursiveGaussian::kSegment == 32,
              "recursive_blur.cl has this layout");

using Integers = std::array<cl_int, 4>;

Integers PlaneOf(const BlurPass& pass) {
  return {pass.width, pass.height, pass.extension.reflect, pass.extension.transposed};
}

Integers ShapeOf(const Canvas& canvas) {
  return {canvas.width, canvas.height, canvas.reach_x, canvas.reach_y};
}

int64_t Segments(int length) { return DivideUp(length, RecursiveGaussian::kSegment); }

// In floats, for either axis.
int64_t StatesSize(int width, int height) {
  return 6 * std::max(Segments(height) * width, Segments(width) * height);
}

class OpenClBlurKernels final : public BlurKernels {
 public:
  explicit OpenClBlurKernels(OpenClBackend& backend) : backend_(backend) {}

  // A tile with its margins fits the 32 KiB of local memory that every device has. Its rows are 12
  // longer than a multiple of 32, so that 16-byte accesses to eight of them meet different banks.
  void Direct(const BlurPass& pass, const GaussianTaps& taps) override {
    const int radius = taps.radius, span = radius <= 12 ? 128 : radius <= 48 ? 256 : 480;
    const int items = std::min(span, largest_group_), tile = std::min(span - 2 * radius, items);
    const auto define = [](const char* name, int64_t value) {
      return std::string(" -D") + name + "=" + std::to_string(value);
    };
    const std::string options = define("RADIUS", radius) + define("ITEMS", items) +
                                define("TILE", tile) +
                                define("PITCH", RoundUp(tile + 2 * radius, 32) + 12) +
                                define("TRANSPOSED", pass.extension.transposed);
    const int64_t groups = DivideUp(pass.width, tile) * DivideUp(pass.height, kRun);
    LaunchFinishing(backend_.Kernel(kDirectBlurSource, "Direct", options), {groups * items, 1},
                    items, pass.finish, PlaneOf(pass), BufferOf(taps),
                    GaussianTaps::kMargin + radius, pass.source);
  }

  void Recursive(const BlurPass& pass, const RecursiveGaussian& along_rows,
                 const RecursiveGaussian& along_columns, float* scratch) override {
    float* states = scratch + int64_t{pass.width} * pass.height;
    FilterAndTranspose(
        {pass.width, pass.height, pass.extension, pass.source, {BlurFinish::kStore, scratch}},
        along_columns, states);
    FilterAndTranspose({pass.height, pass.width, pass.extension, scratch, pass.finish}, along_rows,
                       states);
  }
  int64_t RecursiveScratch(int width, int height) const override {
    return int64_t{width} * height + 2 * StatesSize(width, height);
  }

  void Extend(const BlurPass& pass, const Canvas& canvas) override {
    backend_.Launch(backend_.Kernel(kPixelsSource, "Extend"), {canvas.width, canvas.height},
                    largest_group_, PlaneOf(pass), ShapeOf(canvas), pass.source, canvas.values);
  }

  void Crop(const BlurPass& pass, const Canvas& canvas) override {
    LaunchFinishing(backend_.Kernel(kPixelsSource, "Crop"), {pass.width, pass.height},
                    largest_group_, pass.finish, PlaneOf(pass), ShapeOf(canvas), canvas.values);
  }

  int64_t KeepUsable(int64_t count, const float* observed, float* usable) override {
    const std::vector<float> parts = Parts("KeepUsable", count, observed, usable);
    return static_cast<int64_t>(std::accumulate(parts.begin(), parts.end(), 0.0));
  }

  double SquaredMisfit(int64_t count, const float* observed, float* model) override {
    double sum = 0;
    for (const double norm : Parts("Misfit", count, observed, model)) sum += norm * norm;
    return sum;
  }

 private:
  template <typename... Arguments>
  void LaunchFinishing(cl_kernel kernel, std::array<int64_t, 2> items, int group,
                       const BlurFinish& finish, const Arguments&... arguments) {
    backend_.Launch(kernel, items, group, arguments..., finish.kind, finish.damping, finish.target,
                    finish.other != nullptr ? finish.other : finish.target);
  }

  void FilterAndTranspose(const BlurPass& pass, const RecursiveGaussian& filter, float* leaving) {
    const auto kernel = [&](const char* name) {
      return backend_.Kernel(kRecursiveBlurSource, name);
    };
    float* entering = leaving + StatesSize(pass.width, pass.height);
    const Integers plane = PlaneOf(pass);
    const std::array<int64_t, 2> items = {pass.width, Segments(pass.height)};
    backend_.Launch(kernel("Summarize"), items, kGroup, plane, filter, pass.source, leaving);
    backend_.Launch(kernel("Scan"), {pass.width, 2}, kGroup, plane, filter, pass.source, leaving,
                    entering);
    LaunchFinishing(kernel("FilterAndTranspose"), items, kGroup, pass.finish, plane, filter,
                    pass.source, entering);
  }

  std::vector<float> Parts(const char* name, int64_t count, const float* observed, float* values) {
    Array<float> parts(backend_, std::min<int64_t>(kParts, RoundUp(DivideUp(count, kRun), kGroup)));
    backend_.Launch(backend_.Kernel(kPixelsSource, name), {parts.size(), 1}, kGroup, count,
                    observed, values, parts.data());
    return parts.ToVector();
  }

  // The weights are too long for a kernel's argument, and are sent again only when they change.
  cl_mem BufferOf(const GaussianTaps& taps) {
    const Span<const float> weights(taps.weights, std::size(taps.weights));
    if (!std::equal(weights.begin(), weights.end(), sent_.begin(), sent_.end())) {
      weights_ = {backend_, weights};
      sent_.assign(weights.begin(), weights.end());
    }
    return backend_.Locate(weights_.data()).buffer;
  }

  OpenClBackend& backend_;
  const int largest_group_ = static_cast<int>(std::min<size_t>(
      256, DeviceProperty<size_t>(backend_.device(), CL_DEVICE_MAX_WORK_GROUP_SIZE)));
  Array<float> weights_;
  std::vector<float> sent_;
};

const bool kOffered = OfferKernels<BlurKernels, OpenClBlurKernels>();

}  // namespace
}  // namespace piazzi::internal
