#include "kernels/imaging/spectral_kernels.h"

#include "cpu_kernels/host_kernels.h"
#include "cpu_kernels/imaging/slice_gridding.h"

namespace piazzi::internal {
namespace {

class HostSpectralKernels final : public SpectralKernels {
 public:
  explicit HostSpectralKernels(Backend& backend) : backend_(backend), threads_(backend.threads()) {}

  // Two bundles of rows go through each transform, as its real and imaginary parts.
  void Filter(const RampPass& pass, const float* projections, float* filtered) override {
    const LaneFourier<float> fourier(pass.length);
    const int64_t count = int64_t{pass.views} * pass.rows;
    ThreadScratch<Point> all_points(threads_, fourier.room());
    ThreadScratch<Vector> lines(threads_, int64_t{2} * std::max(pass.columns, pass.outputs));
    threads_.For(DivideUp(count, 2 * kLines), [&](int64_t task, int worker) {
      const int64_t starts[] = {task * 2 * kLines, std::min((task * 2 + 1) * kLines, count)};
      Vector* parts[] = {lines[worker], lines[worker] + std::max(pass.columns, pass.outputs)};
      for (int part = 0; part < 2; ++part) {
        Bundle<float>(starts[part], count)
            .Gather({pass.views, pass.columns, pass.rows}, projections, parts[part]);
        Weigh(pass, starts[part], parts[part]);
      }
      Point* points = all_points[worker];
      std::fill(points + pass.columns + pass.fade, points + pass.length - pass.fade, Point{});
      for (int n = -pass.fade; n < pass.columns + pass.fade; ++n) {
        const int column = std::clamp(n, 0, pass.columns - 1);
        const float factor = pass.continuation[n + pass.fade];
        points[n < 0 ? n + pass.length : n] = {factor * parts[0][column],
                                               factor * parts[1][column]};
      }
      const Point* z = fourier.Transform(points);
      for (int k = 0; k < pass.length; ++k) {
        points[k] = {pass.response[k] * z[k].real, -pass.response[k] * z[k].imaginary};
      }
      z = fourier.Transform(points);
      for (int n = 0; n < pass.outputs; ++n) {
        const Point& value = z[n - pass.before + (n < pass.before ? pass.length : 0)];
        parts[0][n] = value.real;
        parts[1][n] = -value.imaginary;
      }
      for (int part = 0; part < 2; ++part) {
        Bundle<float>(starts[part], count)
            .Scatter({pass.views, pass.outputs, pass.rows}, parts[part], filtered);
      }
    });
  }

  void Forward(const GriddingPass& pass, const float* volume, float* projections) override {
    ForSlices(pass, &SliceGridding::Forward, {volume, Voxels(pass)}, {projections, Pixels(pass)});
  }
  void Back(const GriddingPass& pass, const float* projections, float* volume) override {
    ForSlices(pass, &SliceGridding::Back, {projections, Pixels(pass)}, {volume, Voxels(pass)});
  }

 private:
  using Vector = Strip<float>::Vector;
  using Point = LaneFourier<float>::Point;
  static constexpr int kLines = Bundle<float>::kLines;

  static int64_t Voxels(const GriddingPass& pass) { return int64_t{pass.size[0]} * pass.size[1]; }
  static int64_t Pixels(const GriddingPass& pass) { return int64_t{pass.views} * pass.columns; }

  static void Weigh(const RampPass& pass, int64_t first, Vector* line) {
    constexpr int kRun = 64;
    const int64_t lanes = std::min<int64_t>(kLines, int64_t{pass.views} * pass.rows - first);
    for (int start = 0; start < pass.columns; start += kRun) {
      const int count = std::min(kRun, pass.columns - start);
      for (int lane = 0; lane < lanes; ++lane) {
        const RampView view = pass.weights[(first + lane) / pass.rows];
        const float* profile = pass.profiles + int64_t{view.profile} * pass.columns + start;
        const auto row = static_cast<int>((first + lane) % pass.rows);
        float weights[kRun];
        for (int n = 0; n < count; ++n) {
          weights[n] = view.scale * profile[n] * view.cosines.At(start + n, row);
        }
        auto* values = reinterpret_cast<float*>(line + start) + lane;
        for (int n = 0; n < count; ++n) values[int64_t{n} * kLines] *= weights[n];
      }
    }
  }

  // The spans have the size of one slice. A group of slices is copied apart, and back together.
  void ForSlices(const GriddingPass& pass, void (SliceGridding::*apply)(const float*, float*),
                 Span<const float> source, Span<float> target) {
    const auto gridding = std::make_unique<SliceGridding>(backend_, pass);
    if (pass.slices == 1) return (*gridding.*apply)(source.data(), target.data());
    const int64_t group = std::min(pass.slices_at_once, pass.slices), slices = pass.slices;
    Array<float> inputs(backend_, group * source.size()), outputs(backend_, group * target.size());
    for (int64_t first = 0; first < slices; first += group) {
      const int64_t count = std::min(group, slices - first);
      const auto move = [&](int64_t size, const auto& copy) {
        constexpr int64_t kTile = 128;
        threads_.ForRanges(size, kVectorGrain, [&](Range range) {
          for (int64_t tile = range.begin; tile < range.end; tile += kTile) {
            for (int64_t z = 0, end = std::min(tile + kTile, range.end); z < count; ++z) {
              for (int64_t i = tile; i < end; ++i) copy(z * size + i, i * slices + first + z);
            }
          }
        });
      };
      move(source.size(), [to = inputs.data(), source](int64_t apart, int64_t together) {
        to[apart] = source.data()[together];
      });
      for (int64_t z = 0; z < count; ++z) {
        (*gridding.*apply)(&inputs[z * source.size()], &outputs[z * target.size()]);
      }
      move(target.size(), [from = outputs.data(), target](int64_t apart, int64_t together) {
        target.data()[together] = from[apart];
      });
    }
  }

  Backend& backend_;
  ThreadPool& threads_;
};

}  // namespace

PIAZZI_HOST_KERNELS(SpectralKernels, HostSpectralKernels)

}  // namespace piazzi::internal
