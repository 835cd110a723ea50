// Times the blurs, Richardson-Lucy and the DCT on arrays that are already on the device.
//
//   benchmark_deconvolution_speed cpu|gpu|opencl [lucy|blur|dct|solve]
//
// OpenCL has only the first part, which does not count its transfers.
#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "base/array.h"
#include "base/guard.h"
#include "base/stopwatch.h"
#include "piazzi/problems/deconvolution/dct.h"
#include "piazzi/problems/deconvolution/deconvolve.h"

namespace piazzi::imaging {
namespace {

constexpr ImageSize kPhoto{4256, 2848};
constexpr int64_t kDctValues = 1 << 26;
constexpr int64_t kDaliSamples = 128, kDaliFrames = 20000, kDaliOutputs = 64;

class Bench {
 public:
  Bench(Device device, int64_t floats)
      : context_(Settings(device == Device::kGpu)),
        location_{device, device == Device::kGpu},
        backend_(device == Device::kGpu ? context_.gpu() : context_.host()),
        input_(backend_, floats),
        output_(backend_, floats) {
    // As doubles too, these bits are ordinary numbers.
    std::vector<float> random(1 << 22);
    uint32_t state = 1;
    for (float& value : random) {
      state = state * 1664525 + 1013904223;
      value = 0.1F + static_cast<float>(state >> 8) * 0x1p-24F;
    }
    for (int64_t first = 0; first < floats; first += 1 << 22) {
      backend_.Upload(&input_[first], random.data(),
                      4 * std::min<int64_t>(1 << 22, floats - first));
    }
    output_.Zero();
  }

  void Lucy() {
    std::printf("Richardson-Lucy on 4256 x 2848, ms an iteration\n%12s %9s %9s\n", "", "plain",
                "damped");
    for (const double sigma : {1.0, 2.0, 4.0, 8.0, 16.0, 32.0}) {
      std::printf("sigma %6g %9.3f %9.3f\n", sigma, LucyTime(Gaussian(sigma, Edge::kReplicate), 0),
                  LucyTime(Gaussian(sigma, Edge::kReplicate), 0.1));
    }
    const PointSpread box{0, {}, 31, 31, std::vector<float>(size_t{31} * 31, 1)};
    std::printf("%-12s %9.3f\n", "31 x 31, FFT", LucyTime(box, 0));
  }

  void Blurs() {
    std::printf("Blur of 4256 x 2848, ms\n%12s %9s %9s\n", "", "direct", "recursive");
    for (const double sigma : {1, 2, 4, 6, 8, 10, 12, 14, 16, 20, 24, 32}) {
      std::printf("sigma %6g", sigma);
      for (const auto method : {GaussianMethod::kDirect, GaussianMethod::kRecursive}) {
        std::printf(" %9.3f", Time([&] {
                      return Blur(Gaussian(sigma, {}, method), kPhoto, Photo(input_),
                                  Photo(output_), location_, context_);
                    }));
      }
      std::printf("\n");
    }
  }

  void Dcts() {
    std::printf("DCT of 256 MiB, ms; a copy takes %.3f\n%-27s %9s %9s\n", Time([&] {
                  backend_.Copy(output_.data(), input_.data(), 4 * kDctValues);
                  return Status();
                }),
                "", "inner", "outer");
    for (const int64_t length : {16, 64, 80, 96, 128, 256, 1024, 2848, 4000, 4096, 4099, 1 << 20})
      DctRow<float>(2, length);
    for (const int type : {1, 3, 4}) {
      for (const int64_t length : {64, 4096}) DctRow<float>(type, length);
    }
    for (const int64_t length : {64, 4096}) DctRow<double>(2, length);
    std::printf("%-27s %9.3f %9.3f\n", "DALI's batch", DaliTime(true, false),
                DaliTime(false, false));
    std::printf("%-27s %9.3f %9.3f\n", "  with new tables", DaliTime(true, true),
                DaliTime(false, true));
  }

  // Blurred noise stands in for a photograph.
  void Solve() {
    const PointSpread spread = Gaussian(2, Edge::kReflect);
    internal::ThrowIfError(
        Blur(spread, kPhoto, Photo(input_), Photo(output_), location_, context_));
    std::printf("Least squares on 4256 x 2848, 5 iterations\n");
    DeconvolveOptions options;
    options.noise = 0.002;
    options.max_iterations = 5;
    for (const bool precondition : {true, true, false}) {
      options.precondition = precondition;
      const Summary summary =
          Deconvolve(spread, kPhoto, Photo(output_), Photo(input_), options, location_, context_)
              ->summary;
      int steps = 0;
      for (const Iteration& iteration : summary.iterations) steps += iteration.linear_iterations;
      std::printf("%-5s set-up %.1f ms, then %.1f ms; %d CG steps of %.2f ms; cost %.6g\n",
                  precondition ? "DCT" : "plain", 1e3 * summary.setup_seconds,
                  1e3 * (summary.total_seconds - summary.setup_seconds), steps,
                  1e3 * summary.linear_solver_seconds / steps, summary.final_cost);
    }
  }

 private:
  // On a stream of the caller's, here CUDA's default one, calls do not wait for the GPU.
  static ContextOptions Settings(bool gpu) {
    ContextOptions options;
    if (gpu) options.cuda_stream = reinterpret_cast<void*>(1);
    return options;
  }

  static Span<float> Photo(internal::Array<float>& array) { return {array.data(), kPhoto.count()}; }

  // The median of three rounds of calls, after one call to warm up.
  template <typename Call>
  double Time(const Call& call) {
    const int calls = backend_.is_gpu() ? 10 : 1;
    internal::ThrowIfError(call());
    backend_.Synchronize();
    double times[3];
    for (double& time : times) {
      const internal::Stopwatch stopwatch;
      for (int i = 0; i < calls; ++i) internal::ThrowIfError(call());
      backend_.Synchronize();
      time = 1e3 * stopwatch.seconds() / calls;
    }
    std::sort(times, times + 3);
    return times[1];
  }

  double LucyTime(const PointSpread& spread, double damping) {
    DeconvolveOptions options;
    options.method = Method::kRichardsonLucy;
    options.max_iterations = location_.device == Device::kCpu ? 10 : 100;
    options.damping = damping;
    const auto result =
        Deconvolve(spread, kPhoto, Photo(input_), Photo(output_), options, location_, context_);
    return 1e3 * result->summary.step_seconds / options.max_iterations;
  }

  template <typename T>
  void DctRow(int type, int64_t length) {
    const int64_t count = 4 * kDctValues / sizeof(T) / length * length;
    const Span<T> input(reinterpret_cast<T*>(input_.data()), count);
    const Span<T> output(reinterpret_cast<T*>(output_.data()), count);
    const auto time = [&](const std::vector<int64_t>& shape, int axis) {
      return Time([&] { return Dct(shape, input, output, {type, axis}, location_, context_); });
    };
    std::printf("FP%zu type %d, length %7d %9.3f %9.3f\n", 8 * sizeof(T), type,
                static_cast<int>(length), time({count / length, length}, 1),
                time({length, count / length}, 0));
  }

  // A lifter that differs each time makes each call build and upload its tables.
  double DaliTime(bool inner, bool new_tables) {
    std::vector<DctSample<float>> batch;
    const float* input = input_.data();
    for (int64_t i = 0; i < kDaliSamples; ++i) {
      const int64_t length = 60 + i % 10, outputs = kDaliFrames * kDaliOutputs;
      batch.push_back({{inner ? kDaliFrames : length, inner ? length : kDaliFrames},
                       {input, length * kDaliFrames},
                       {output_.data() + i * outputs, outputs},
                       {2, inner ? 1 : 0, kDaliOutputs}});
      input += length * kDaliFrames;
    }
    return Time([&] {
      for (DctSample<float>& sample : batch) sample.options.lifter += new_tables ? 1 : 0;
      return Dct(batch, location_, context_);
    });
  }

  Context context_;
  Location location_;
  internal::Backend& backend_;
  internal::Array<float> input_, output_;
};

void Run(Device device, const std::string& part) {
  const auto wanted = [&](const char* name) { return part.empty() || part == name; };
  Bench bench(device, wanted("dct") ? kDaliSamples * kDaliFrames * 65 : kPhoto.count());
  if (wanted("lucy")) bench.Lucy();
  if (device == Device::kOpenCl) return;
  if (wanted("blur")) bench.Blurs();
  if (wanted("dct")) bench.Dcts();
  if (wanted("solve")) bench.Solve();
}

}  // namespace
}  // namespace piazzi::imaging

int main(int argc, char** argv) try {
  using piazzi::Device;
  const std::string device = argc > 1 ? argv[1] : "";
  if (device != "cpu" && device != "gpu" && device != "opencl") {
    std::fprintf(stderr, "usage: %s cpu|gpu|opencl [lucy|blur|dct|solve]\n", argv[0]);
    return 2;
  }
  piazzi::imaging::Run(device == "gpu"   ? Device::kGpu
                       : device == "cpu" ? Device::kCpu
                                         : Device::kOpenCl,
                       argc > 2 ? argv[2] : "");
} catch (const piazzi::Failure& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
