#include "problems/tomography/methods/ramp_filter.h"

#include <algorithm>
#include <cmath>

#include "problems/tomography/operators/fourier.h"
#include "problems/tomography/operators/points.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

// The band-limited ramp is made in space, which gets its mean right.
std::vector<float> RampResponse(int length, Filter filter, double arc) {
  Fourier::Line kernel(length);
  kernel[0] = 0.25F;
  for (int n = 1; n <= length / 2; n += 2) {
    const double distance = arc == 0 ? n : std::sin(std::min(n * arc, 0.9 * kPi)) / arc;
    kernel[n] = kernel[length - n] = static_cast<float>(-1 / (kPi * kPi * distance * distance));
  }
  Fourier(length).Forward(kernel);
  std::vector<float> response(length);
  for (int k = 0; k < length; ++k) {
    const double phase = kPi * std::min(k, length - k) / length;
    double window = 1;
    if (filter == Filter::kHann) window = std::cos(phase) * std::cos(phase);
    if (filter == Filter::kSheppLogan && k != 0) window = std::sin(phase) / phase;
    response[k] = static_cast<float>(kernel[k].real() * window / length);
  }
  return response;
}

}  // namespace

RampFilter::RampFilter(int columns, int before, int after, std::vector<float> continuation,
                       Filter filter, double arc)
    : continuation_(std::move(continuation)) {
  pass_.columns = columns;
  pass_.fade = (static_cast<int>(continuation_.size()) - columns) / 2;
  pass_.before = before;
  pass_.outputs = before + columns + after;
  pass_.length = EasyFourierLength(2 * (columns + std::max(before, after) + pass_.fade));
  response_ = RampResponse(pass_.length, filter, arc);
}

RampPass RampFilter::PassFor(int rows) const {
  constexpr int64_t kPixels = 1 << 23;
  RampPass pass = pass_;
  pass.rows = rows;
  const auto count = static_cast<int64_t>(views.size());
  pass.views =
      static_cast<int>(std::clamp<int64_t>(kPixels / (int64_t{rows} * pass.columns), 1, count));
  return pass;
}

int64_t RampFilter::ScratchBytes(bool gpu, int rows) const {
  const RampPass pass = PassFor(rows);
  const auto tables = static_cast<int64_t>(
      views.size() * sizeof(RampView) +
      sizeof(float) * (profiles.size() + continuation_.size() + response_.size()));
  const int64_t view = pass.GpuBytesPerView() + int64_t{sizeof(float)} * rows * pass.columns;
  return gpu ? tables + pass.views * view : 0;
}

void RampFilter::Apply(Backend& backend, int64_t first, int rows,
                       ArrayView<const float> projections, float* filtered) const {
  RampPass pass = PassFor(rows);
  const auto place = [&](const auto& table) {
    return Placed(ArrayView(table.data(), static_cast<int64_t>(table.size())), backend);
  };
  const auto weights = place(views);
  const auto lines = place(profiles), continuation = place(continuation_),
             response = place(response_);
  pass.profiles = lines.data();
  pass.continuation = continuation.data();
  pass.response = response.data();
  const int64_t pixels = int64_t{rows} * pass.columns, count = projections.size() / pixels;
  for (int64_t done = 0; done < count; done += pass.views) {
    pass.views = static_cast<int>(std::min<int64_t>(pass.views, count - done));
    pass.weights = weights.data() + first + done;
    const Placed input(projections.Slice({done * pixels, (done + pass.views) * pixels}), backend);
    backend.kernels<SpectralKernels>().Filter(pass, input.data(),
                                              filtered + done * rows * pass.outputs);
  }
}

}  // namespace piazzi::internal
