// Times the projector, TV denoising and SART, on the GPU if there is one.
//
//   benchmark_tomography [--cpu] [--once] CASE...
//
// The cases are those of docs/benchmarks/tomography.md. Times are medians of three, in
// milliseconds.
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <random>
#include <string>

#include "base/guard.h"
#include "base/launch_shapes.h"
#include "base/stopwatch.h"
#include "piazzi/problems/tomography/operators.h"
#include "piazzi/problems/tomography/phantom.h"
#include "problems/tomography/operators/canonical_frame.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/operators/scan_operator.h"

namespace piazzi::tomography {
namespace {

using internal::Array;
using internal::kFloatBytes;
using internal::ThrowIfError;

Geometry Cone(int side, int views, int pixels, double pixel) {
  TigreGeometry tigre;
  tigre.n_voxel = {side, side, side};
  tigre.d_voxel.fill(256.0 / side);
  tigre.n_detector = {pixels, pixels};
  tigre.d_detector = {pixel, pixel};
  for (const double angle : EvenAngles(views, 2 * kPi)) tigre.angles.push_back({angle, 0, 0});
  return *MakeGeometry(tigre);
}

// 512 x 512 voxels, 512 views and 768 pixels.
Geometry Slice(Beam beam) {
  Orbit orbit;
  orbit.beam = beam;
  orbit.columns = 768;
  orbit.angles = EvenAngles(512, beam == Beam::kFan ? 2 * kPi : kPi);
  orbit.source_to_axis = 2000;
  orbit.source_to_detector = 3000;
  orbit.pixel_width = beam == Beam::kFan ? 1.5 : 1;
  Geometry geometry = *MakeGeometry(orbit);
  geometry.grid.size = {512, 512, 1};
  return geometry;
}

// Of a synchrotron's scan.
Geometry WideSlices(int slices, Beam beam = Beam::kParallel, int views = 1800) {
  Orbit orbit;
  orbit.beam = beam;
  orbit.angles = EvenAngles(views, kPi);
  orbit.columns = 2048;
  orbit.rows = slices;
  orbit.source_to_axis = 8000;
  orbit.source_to_detector = 12000;
  return *MakeGeometry(orbit);
}

class Benchmark {
 public:
  Device device = Context().OpenGpu().ok() ? Device::kGpu : Device::kCpu;
  int repeats = 3;

  void Pair(const Geometry& geometry, ProjectorKind kind = ProjectorKind::kDirect) {
    const Geometry canonical = internal::CanonicalFrame(geometry).ToCanonical(geometry);
    const int64_t voxels = geometry.grid.count(), pixels = geometry.pixel_count();
    internal::Backends backends(backend(), 0);
    internal::Workspace workspace(backends, internal::SizesOf(canonical, kind),
                                  {2 * kFloatBytes * (voxels + pixels)});
    internal::ScanOperator matrix(workspace, canonical);
    const Array<float> x = Random(voxels), y = Random(pixels);
    Array<float> ax(backend(), pixels), aty(backend(), voxels);
    const double forward = Time([&] { matrix.Forward(matrix.all_views(), x.data(), ax.data()); });
    const double back = Time([&] { matrix.Back(matrix.all_views(), y.data(), aty.data()); });
    auto& vectors = workspace.vectors();
    const double gap =
        vectors.Dot(pixels, ax.data(), y.data()) - vectors.Dot(voxels, x.data(), aty.data());
    absl::PrintF("forward %.2f back %.2f pair %.2f mismatch %.1e\n", forward, back, forward + back,
                 std::abs(gap) / std::sqrt(vectors.Dot(pixels, ax.data(), ax.data()) / 3));
  }

  // Through the public calls, with the arrays in the user's order. They are pinned for a GPU.
  void HostPair(const Geometry& geometry, ProjectorKind kind = ProjectorKind::kDirect) {
    const int64_t voxels = geometry.grid.count(), pixels = geometry.pixel_count();
    const bool gpu = device == Device::kGpu;
    std::vector<float> plain(gpu ? 0 : voxels + pixels);
    const auto pinned =
        gpu ? context_.gpu().AllocatePinned(kFloatBytes * (voxels + pixels)) : nullptr;
    float* memory = gpu ? reinterpret_cast<float*>(pinned.get()) : plain.data();
    std::fill_n(memory, voxels, 1);
    const Span<float> x(memory, voxels), y(memory + voxels, pixels);
    const double forward = Time([&] {
      ThrowIfError(Project(geometry, x, y, {{}, device, false, kind}, context_));
    });
    const double back = Time([&] {
      ThrowIfError(BackProject(geometry, y, x, {{}, device, false, kind}, context_));
    });
    absl::PrintF("forward %.2f back %.2f pair %.2f\n", forward, back, forward + back);
  }

  void Denoise() {
    const internal::Shape shape{{512, 512, 512}};
    const Array<float> noisy = Random(shape.count());
    Array<float> denoised(backend(), shape.count());
    auto& kernels = backend().kernels<internal::ImagingKernels>();
    absl::PrintF("%.2f\n",
                 Time([&] { kernels.Denoise(shape, 0.1F, 50, noisy.data(), denoised.data()); }));
  }

  void SartUnderLimits() {
    Scan scan;
    scan.geometry = *MakeGeometry(GeTomosynthesis());
    scan.projections = *ProjectPhantom(HeadPhantom(scan.geometry.grid), scan.geometry, 1, context_);
    ReconstructOptions options;
    options.method = Method::kSart;
    options.device = device;
    options.max_iterations = 2;
    std::vector<float> unlimited;
    for (const int64_t mebibytes : {0, 0, 1536, 512}) {  // The first run warms up.
      ContextOptions limited;
      limited.memory_limit = mebibytes << 20;
      const Reconstruction result = *Reconstruct(scan, options, Context(limited));
      if (mebibytes == 0) unlimited = result.volume;
      float difference = 0;
      for (size_t i = 0; i < unlimited.size(); ++i) {
        difference = std::max(difference, std::abs(result.volume[i] - unlimited[i]));
      }
      const Summary& summary = result.summary;
      absl::PrintF(
          "\n  limit %d MiB: total %.0f sweep %.0f peak %d MiB largest difference %.1e", mebibytes,
          1e3 * summary.total_seconds,
          1e3 * (summary.iterations[2].seconds - summary.iterations[1].seconds),
          (device == Device::kGpu ? summary.peak_device_bytes : summary.peak_host_bytes) >> 20,
          difference);
    }
    absl::PrintF("\n");
  }

  void Methods(const Geometry& geometry, const std::vector<Method>& methods) {
    const Phantom phantom = HeadPhantom(geometry.grid, 0.02);
    Scan scan;
    scan.geometry = geometry;
    scan.projections = *ProjectPhantom(phantom, geometry, 1, context_);
    ThrowIfError(AddPhotonNoise(scan, 1e4, 1, context_));
    const std::vector<float> truth = *SamplePhantom(phantom, geometry.grid, 2, context_);
    for (const Method method : methods) {
      ReconstructOptions options;
      options.method = method;
      options.device = device;
      const Reconstruction result = *Reconstruct(scan, options, context_);
      double error = 0, size = 0;
      for (size_t i = 0; i < truth.size(); ++i) {
        error += std::pow(result.volume[i] - truth[i], 2);
        size += std::pow(truth[i], 2);
      }
      absl::PrintF("\n  %s: total %.0f set-up %.0f error %.4f", Name(method),
                   1e3 * result.summary.total_seconds, 1e3 * result.summary.setup_seconds,
                   std::sqrt(error / size));
    }
    absl::PrintF("\n");
  }

  // From "kernel=shape".
  void Choose(const std::string& text) {
    const size_t sign = text.find('=');
    context_.gpu().gpu_kernels<internal::LaunchShapes>().choices[text.substr(0, sign)] =
        text.substr(sign + 1);
    absl::PrintF("\n");
  }

 private:
  internal::Backend& backend() { return device == Device::kGpu ? context_.gpu() : context_.host(); }

  double Time(const std::function<void()>& work) {
    std::vector<double> times;
    for (int k = 0; k < repeats; ++k) {
      backend().Synchronize();
      const internal::Stopwatch clock;
      work();
      backend().Synchronize();
      times.push_back(1e3 * clock.seconds());
    }
    std::sort(times.begin(), times.end());
    return times[times.size() / 2];
  }

  // Uniform in [-1, 1], with a period that is a large prime.
  Array<float> Random(int64_t count) {
    constexpr int64_t kPeriod = 4'000'037;
    std::vector<float> values(std::min(count, kPeriod));
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random_);
    Array<float> array(backend(), count);
    for (int64_t first = 0; first < count; first += kPeriod) {
      backend().Upload(array.data() + first, values.data(),
                       kFloatBytes * std::min(kPeriod, count - first));
    }
    return array;
  }

  Context context_;
  std::mt19937 random_;
};

Status Run(const std::vector<std::string>& arguments) {
  Benchmark benchmark;
  const std::vector<Method> all = {Method::kFbp,         Method::kCgls, Method::kSirt,
                                   Method::kSart,        Method::kMlem, Method::kSartTv,
                                   Method::kLeastSquares};
  const std::map<std::string, std::function<void()>> cases = {
      {"--cpu", [&] { benchmark.device = Device::kCpu; }},
      {"--once", [&] { benchmark.repeats = 1; }},
      {"W1", [&] { benchmark.Pair(Cone(512, 512, 512, 0.8)); }},
      {"W2", [&] { benchmark.Pair(Cone(512, 500, 1000, 0.41)); }},
      {"W1-host", [&] { benchmark.HostPair(Cone(512, 512, 512, 0.8)); }},
      {"W2-host", [&] { benchmark.HostPair(Cone(512, 500, 1000, 0.41)); }},
      {"GE", [&] { benchmark.Pair(*MakeGeometry(GeTomosynthesis())); }},
      {"Hologic", [&] { benchmark.Pair(*MakeGeometry(HologicTomosynthesis())); }},
      {"2049", [&] { benchmark.Pair(Cone(2049, 4, 1024, 0.4)); }},
      {"cone-128", [&] { benchmark.Pair(Cone(128, 128, 128, 3.2)); }},
      {"parallel-slice", [&] { benchmark.HostPair(Slice(Beam::kParallel)); }},
      {"fan-slice", [&] { benchmark.HostPair(Slice(Beam::kFan)); }},
      {"wide-1", [&] { benchmark.Pair(WideSlices(1)); }},
      {"wide-16", [&] { benchmark.Pair(WideSlices(16)); }},
      {"wide-128", [&] { benchmark.Pair(WideSlices(128, Beam::kParallel, 450)); }},
      {"wide-cone", [&] { benchmark.Pair(WideSlices(256, Beam::kCone, 128)); }},
      {"fourier-1", [&] { benchmark.Pair(WideSlices(1), ProjectorKind::kFourier); }},
      {"fourier-128", [&] { benchmark.Pair(WideSlices(128), ProjectorKind::kFourier); }},
      {"TV", [&] { benchmark.Denoise(); }},
      {"GE-SART", [&] { benchmark.SartUnderLimits(); }},
      {"W1-FDK",
       [&] {
         benchmark.Methods(Cone(512, 512, 512, 0.8), {Method::kFbp, Method::kFbp});
       }},
      {"methods-64", [&] { benchmark.Methods(Cone(64, 64, 64, 6.4), all); }},
      {"methods-256", [&] { benchmark.Methods(Cone(256, 256, 256, 1.6), all); }}};
  for (const std::string& argument : arguments) {
    if (argument[0] != '-') absl::PrintF("%s: ", argument);
    if (argument.find('=') != std::string::npos) {
      benchmark.Choose(argument);
    } else if (cases.count(argument) == 0) {
      return InvalidInput("there is no such case");
    } else {
      cases.at(argument)();
    }
    std::fflush(stdout);
  }
  return {};
}

}  // namespace
}  // namespace piazzi::tomography

int main(int argc, char** argv) {
  const piazzi::Status status = piazzi::internal::Guard([&] {
    return piazzi::tomography::Run({argv + 1, argv + argc});
  });
  if (!status.ok()) absl::PrintF("%s\n", status.message());
  return status.ok() ? 0 : 1;
}
