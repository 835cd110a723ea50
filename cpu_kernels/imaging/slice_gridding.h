// The Fourier projector of one slice. Its values are real, so it keeps only the rows of the
// spectrum from 0 on, and each complex FFT carries two real lines. A band of those rows meets its
// samples and its FFTs in one task, so the oversampled grid is never whole.
#pragma once

#include <complex>

#include "cpu_kernels/imaging/lane_fourier.h"
#include "cpu_kernels/imaging/line_bundles.h"
#include "kernels/imaging/spectral_kernels.h"
#include "math/projector_weights.h"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

class SliceGridding {
 public:
  SliceGridding(Backend& backend, const GriddingPass& pass)
      : threads_(backend.threads()),
        pass_(pass),
        along_view_(pass.length),
        along_x_(pass.cells[0]),
        along_y_(pass.cells[1]),
        rows_(pass.cells[1] / 2 + kGriddingTaps),
        stride_(static_cast<int>(RoundUp(pass.size[0], 2 * kLines)) + 16),
        width_(static_cast<int>(RoundUp(pass.cells[0], 16)) + 16),
        plane_(int64_t{rows_ + kBand} * stride_),
        samples_(backend, int64_t{pass.views} * pass.length / 2),
        half_(backend, 2 * plane_),
        points_(threads_, 2 * std::max({pass.length, pass.cells[0], pass.cells[1]})),
        lines_(threads_, 2 * std::max({pass.columns, stride_, width_})),
        bands_(threads_, int64_t{2} * kBandRows * width_ + 8) {
    for (int entry = 0; entry <= kEntries; ++entry) {
      for (int tap = 0; tap < kGriddingTaps; ++tap) {
        const float fraction = static_cast<float>(entry) / kEntries;
        window_[entry][tap] =
            GriddingWindow(pass.sharpness, static_cast<float>(tap) - kGriddingLead - fraction);
      }
    }
  }

  void Forward(const float* image, float* sinogram) {
    threads_.For(DivideUp(pass_.size[0], 2 * kLines), [&](int64_t task, int worker) {
      TransformColumns(static_cast<int>(task * 2 * kLines), image, points_[worker]);
    });
    for (float* plane : {half_.data(), half_.data() + plane_}) {
      std::fill(plane + int64_t{rows_} * stride_, plane + plane_, 0.0F);
    }
    constexpr int kOwned = kBand - kMargin;
    threads_.For(DivideUp(rows_ - kMargin, kOwned), [&](int64_t task, int worker) {
      InterpolateBand(static_cast<int>(task * kOwned), worker);
    });
    threads_.For(DivideUp(pass_.views, 2 * kLines), [&](int64_t task, int worker) {
      RestoreViews(static_cast<int>(task * 2 * kLines), sinogram, worker);
    });
  }

  void Back(const float* sinogram, float* image) {
    threads_.For(DivideUp(pass_.views, 2 * kLines), [&](int64_t task, int worker) {
      TransformViews(static_cast<int>(task * 2 * kLines), sinogram, worker);
    });
    threads_.For(DivideUp(rows_, kBand), [&](int64_t task, int worker) {
      SpreadBand(static_cast<int>(task * kBand), worker);
    });
    threads_.For(DivideUp(pass_.size[0], 2 * kLines), [&](int64_t task, int worker) {
      RestoreColumns(static_cast<int>(task * 2 * kLines), image, points_[worker]);
    });
  }

 private:
  using Fourier = LaneFourier<float>;
  using Vector = Strip<float>::Vector;
  using Point = Fourier::Point;
  using Taps [[gnu::vector_size(32)]] = float;  // The last three are 0.
  static constexpr int kLines = Bundle<float>::kLines;
  static constexpr int kBand = 32, kMargin = kGriddingTaps - 1, kBandRows = kBand + 2 * kMargin;
  static constexpr int kEntries = 64;               // Of the window's table, in each cell.
  static constexpr int kBelow = kGriddingTaps / 2;  // Rows and columns before the first frequency.

  static int Wrap(int index, int period) { return index < 0 ? index + period : index; }

  // The spectra of the lines in the real and in the imaginary parts, at frequency k.
  static PIAZZI_INLINE void Split(const Point* z, int k, int period, Point& a, Point& b) {
    const Point p = z[Wrap(k, period)], q = z[Wrap(-k, period)];
    a = {0.5F * (p.real + q.real), 0.5F * (p.imaginary - q.imaginary)};
    b = {0.5F * (p.imaginary + q.imaginary), 0.5F * (q.real - p.real)};
  }
  // Adds those two, and their conjugates at -k.
  static PIAZZI_INLINE void Join(const Point& a, const Point& b, int k, int period, Point* z) {
    Point &p = z[Wrap(k, period)], &q = z[Wrap(-k, period)];
    p = {p.real + a.real - b.imaginary, p.imaginary + a.imaginary + b.real};
    q = {q.real + a.real + b.imaginary, q.imaginary - a.imaginary + b.real};
  }

  // Gives the factors of a bundle of views, for one frequency after another. A view that points
  // into the missing half has the conjugates of its samples, which `sign` undoes.
  class Factors {
   public:
    Factors(const GriddingPass& pass, int first) : response_(pass.response) {
      for (int lane = 0; lane < std::min(kLines, pass.views - first); ++lane) {
        const GriddingView& view = pass.rays[first + lane];
        const std::complex<double> step = std::polar(1.0, -2 * M_PI * view.turns);
        step_.real[lane] = static_cast<float>(step.real());
        step_.imaginary[lane] = static_cast<float>(step.imag());
        leaps_[lane] = std::polar(1.0, -2 * M_PI * kRun * view.turns);
        exact_[lane] = view.gain;
        sign[lane] = view.rate[1] < 0 ? -1 : 1;
        frequencies_[lane] = static_cast<float>(view.frequencies);
      }
    }

    PIAZZI_INLINE Point At(int k) {
      for (int lane = 0; k % kRun == 0 && lane < kLines; ++lane) {
        now_.real[lane] = static_cast<float>(exact_[lane].real());
        now_.imaginary[lane] = static_cast<float>(exact_[lane].imag());
        exact_[lane] *= leaps_[lane];
      }
      const Vector level = Vector{} + response_[k] * (k == 0 ? 0.5F : 1);
      const Vector size = frequencies_ > static_cast<float>(k) ? level : Vector{};
      const Point factor{size * now_.real, size * now_.imaginary};
      now_ = Times(now_, step_);
      return factor;
    }

    Vector sign = {};

   private:
    static constexpr int kRun = 32;  // Steps in FP32.

    Point now_ = {}, step_ = {};
    Vector frequencies_ = {};
    const float* response_;
    std::complex<double> exact_[kLines], leaps_[kLines];
  };

  Complex<float>* SamplesOf(int view) { return &samples_[int64_t{view} * pass_.length / 2]; }
  Lines sinogram_lines() const { return {pass_.views, pass_.columns, 1}; }

  void TransformViews(int first, const float* sinogram, int worker) {
    Vector* lines[] = {lines_[worker], lines_[worker] + pass_.columns};
    for (int part = 0; part < 2; ++part) {
      const int start = std::min(first + part * kLines, pass_.views);
      Bundle<float>(start, pass_.views).Gather(sinogram_lines(), sinogram, lines[part]);
    }
    Point* points = points_[worker];
    for (int n = 0; n < pass_.columns; ++n) points[n] = {lines[0][n], lines[1][n]};
    std::fill(points + pass_.columns, points + pass_.length, Point{});
    const Point* z = along_view_.Transform(points);
    Point* spare = z == points ? points + pass_.length : points;
    const int half = pass_.length / 2;
    Factors factors[] = {{pass_, first}, {pass_, first + kLines}};
    for (int k = 0; k < half; ++k) {
      Point parts[2];
      Split(z, k, pass_.length, parts[0], parts[1]);
      for (int part = 0; part < 2; ++part) {
        const Point value = Times(Conjugate(parts[part]), factors[part].At(k));
        spare[part * half + k] = {value.real, factors[part].sign * value.imaginary};
      }
    }
    for (int v = 0; v < std::min(2 * kLines, pass_.views - first); ++v) {
      const Point* values = spare + v / kLines * half;
      Complex<float>* samples = SamplesOf(first + v);
      for (int k = 0; k < half; ++k) {
        samples[k] = {values[k].real[v % kLines], values[k].imaginary[v % kLines]};
      }
    }
  }

  void RestoreViews(int first, float* sinogram, int worker) {
    const int half = pass_.length / 2;
    Point *points = points_[worker], *spare = points + pass_.length;
    std::fill_n(points, 2 * pass_.length, Point{});
    for (int v = 0; v < std::min(2 * kLines, pass_.views - first); ++v) {
      Point* values = spare + v / kLines * half;
      const Complex<float>* samples = SamplesOf(first + v);
      for (int k = 0, end = pass_.rays[first + v].frequencies; k < end; ++k) {
        values[k].real[v % kLines] = samples[k].real;
        values[k].imaginary[v % kLines] = samples[k].imaginary;
      }
    }
    Factors factors[] = {{pass_, first}, {pass_, first + kLines}};
    for (int k = 0; k < half; ++k) {
      Point parts[2];
      for (int part = 0; part < 2; ++part) {
        const Point& sample = spare[part * half + k];
        const Point value{sample.real, factors[part].sign * sample.imaginary};
        parts[part] = Conjugate(Times(value, factors[part].At(k)));
      }
      Join(parts[0], parts[1], k, pass_.length, points);
    }
    const Point* z = along_view_.Transform(points);
    Vector* line = lines_[worker];
    for (int part = 0; part < 2 && first + part * kLines < pass_.views; ++part) {
      for (int n = 0; n < pass_.columns; ++n) line[n] = part == 0 ? z[n].real : z[n].imaginary;
      Bundle<float>(first + part * kLines, pass_.views).Scatter(sinogram_lines(), line, sinogram);
    }
  }

  PIAZZI_INLINE Taps WindowAt(float place, int& cell) const {
    const float scaled = place * kEntries;
    const auto whole = static_cast<int>(scaled);
    const Taps* entry = window_ + (whole & (kEntries - 1));
    cell = whole / kEntries;
    return entry[0] + (scaled - static_cast<float>(whole)) * (entry[1] - entry[0]);
  }

  // Calls visit(sample, first row, first column, weights along x, along y) for the samples whose
  // first row is in [begin, end). Those that follow one another lie apart, since a load must wait
  // for a store that it partly overlaps.
  template <typename Visit>
  PIAZZI_INLINE void ForSamples(int begin, int end, const Visit& visit) {
    constexpr int kApart = 7;
    const int middle = pass_.cells[0] / 2 + kBelow;
    const float origin[] = {static_cast<float>(middle) - kGriddingLead, kBelow - kGriddingLead};
    for (int v = 0; v < pass_.views; ++v) {
      const GriddingView view = pass_.rays[v];
      const float across = view.rate[1] < 0 ? -view.rate[0] : view.rate[0];
      const float up = std::abs(view.rate[1]);
      const auto frequency = [&](int row, float slack) {
        const float k = (static_cast<float>(row) - origin[1]) / (up + 1e-9F) + slack;
        return static_cast<int>(std::clamp(k, 0.0F, static_cast<float>(view.frequencies)));
      };
      const int first = frequency(begin, -1), last = frequency(end, 2);
      Complex<float>* samples = SamplesOf(v);
      for (int start = first; start < std::min(first + kApart, last); ++start) {
        for (int k = start; k < last; k += kApart) {
          int row = 0, column = 0;
          const Taps along_y = WindowAt(MultiplyAdd(static_cast<float>(k), up, origin[1]), row);
          if (row < begin || row >= end) continue;
          const Taps along_x =
              WindowAt(MultiplyAdd(static_cast<float>(k), across, origin[0]), column);
          visit(samples[k], row, column, along_x, along_y);
        }
      }
    }
  }

  static PIAZZI_INLINE Taps LoadTaps(const float* cells) {
    Taps taps;
    std::memcpy(&taps, cells, sizeof(taps));
    return taps;
  }
  // The frequency of a band's column, within the period.
  int FrequencyOf(int column) const {
    return Wrap(column - pass_.cells[0] / 2 - kBelow, pass_.cells[0]);
  }
  int PlaceOf(int voxel, int axis) const {
    return Wrap(voxel - pass_.size[axis] / 2, pass_.cells[axis]);
  }

  void SpreadBand(int top, int worker) {
    const int64_t width = width_, plane = kBandRows * width;
    float* band = bands_[worker];
    std::fill_n(band, 2 * plane, 0.0F);
    ForSamples(top - kMargin, top + kBand,
               [=](Complex<float> sample, int row, int column, Taps along_x, Taps along_y) {
                 const Taps parts[] = {sample.real * along_x, sample.imaginary * along_x};
                 float* cells = band + (row - top + kMargin) * width + column;
                 PIAZZI_UNROLL
                 for (int tap = 0; tap < 2 * kGriddingTaps; ++tap) {
                   float* target = cells + tap / 2 * width + tap % 2 * plane;
                   const Taps sum = LoadTaps(target) + along_y[tap / 2] * parts[tap % 2];
                   std::memcpy(target, &sum, sizeof(sum));
                 }
               });
    Vector *real = lines_[worker], *imaginary = real + std::max(stride_, width_);
    Point* points = points_[worker];
    for (int row = 0; row < kBand && top + row < rows_; row += kLines) {
      const Bundle<float> own(kMargin + row, kBandRows), shared(top + row, top + kBand);
      own.Gather({kBandRows, width_, 1}, band, real);
      own.Gather({kBandRows, width_, 1}, band + plane, imaginary);
      std::fill_n(points, pass_.cells[0], Point{});
      for (int n = 0; n < pass_.cells[0] + kGriddingTaps; ++n) {
        Point& point = points[FrequencyOf(n)];
        point = {point.real + real[n], point.imaginary + imaginary[n]};
      }
      const Point* z = along_x_.Transform(points);
      for (int x = 0; x < stride_; ++x) {
        const bool inside = x < pass_.size[0];
        real[x] = inside ? pass_.corrections[0][x] * z[PlaceOf(x, 0)].real : Vector{};
        imaginary[x] = inside ? pass_.corrections[0][x] * z[PlaceOf(x, 0)].imaginary : Vector{};
      }
      shared.Scatter({rows_ + kBand, stride_, 1}, real, half_.data());
      shared.Scatter({rows_ + kBand, stride_, 1}, imaginary, half_.data() + plane_);
    }
  }

  void InterpolateBand(int top, int worker) {
    const int64_t width = width_, plane = kBandRows * width;
    float* band = bands_[worker];
    Vector *real = lines_[worker], *imaginary = real + std::max(stride_, width_);
    Point* points = points_[worker];
    for (int row = 0; row < kBand; row += kLines) {
      const Bundle<float> own(row, kBand), shared(top + row, top + kBand);
      shared.Gather({rows_ + kBand, stride_, 1}, half_.data(), real);
      shared.Gather({rows_ + kBand, stride_, 1}, half_.data() + plane_, imaginary);
      std::fill_n(points, pass_.cells[0], Point{});
      for (int x = 0; x < pass_.size[0]; ++x) {
        const float correction = pass_.corrections[0][x];
        points[PlaceOf(x, 0)] = {correction * real[x], correction * imaginary[x]};
      }
      const Point* z = along_x_.Transform(points);
      for (int n = 0; n < width_; ++n) {
        const Point point = n < pass_.cells[0] + kGriddingTaps ? z[FrequencyOf(n)] : Point{};
        real[n] = point.real;
        imaginary[n] = point.imaginary;
      }
      own.Scatter({kBandRows, width_, 1}, real, band);
      own.Scatter({kBandRows, width_, 1}, imaginary, band + plane);
    }
    ForSamples(top, top + kBand - kMargin,
               [=](Complex<float>& sample, int row, int column, Taps along_x, Taps along_y) {
                 const float* cells = band + (row - top) * width + column;
                 Taps parts[2] = {};
                 PIAZZI_UNROLL
                 for (int tap = 0; tap < 2 * kGriddingTaps; ++tap) {
                   parts[tap % 2] +=
                       along_y[tap / 2] * LoadTaps(cells + tap / 2 * width + tap % 2 * plane);
                 }
                 const auto total = [&](Taps taps) {
                   taps *= along_x;
                   return (taps[0] + taps[1]) + (taps[2] + taps[3]) + taps[4];
                 };
                 sample = {total(parts[0]), total(parts[1])};
               });
  }

  // Two bundles of the image's columns, from `first` on.
  void TransformColumns(int first, const float* image, Point* points) {
    const int count = std::min(2 * kLines, pass_.size[0] - first);
    std::fill_n(points, pass_.cells[1], Point{});
    for (int y = 0; y < pass_.size[1]; ++y) {
      Point point = {};
      const float* source = image + int64_t{y} * pass_.size[0] + first;
      __builtin_prefetch(source + int64_t{kAhead} * pass_.size[0]);
      CopyRun(count, source, reinterpret_cast<float*>(&point));
      const float correction = pass_.corrections[1][y];
      points[PlaceOf(y, 1)] = {correction * point.real, correction * point.imaginary};
    }
    const Point* z = along_y_.Transform(points);
    for (int row = 0; row < rows_; ++row) {
      Point a, b;
      Split(z, row - kBelow, pass_.cells[1], a, b);
      const Vector real[] = {a.real, b.real}, imaginary[] = {a.imaginary, b.imaginary};
      std::memcpy(&half_[int64_t{row} * stride_ + first], real, sizeof(real));
      std::memcpy(&half_[plane_ + int64_t{row} * stride_ + first], imaginary, sizeof(imaginary));
    }
  }

  void RestoreColumns(int first, float* image, Point* points) {
    std::fill_n(points, pass_.cells[1], Point{});
    for (int row = 0; row < rows_; ++row) {
      const float *real = &half_[int64_t{row} * stride_ + first], *imaginary = real + plane_;
      for (const float* part : {real, imaginary})
        __builtin_prefetch(part + int64_t{kAhead} * stride_);
      Join({Strip<float>::Load(real), Strip<float>::Load(imaginary)},
           {Strip<float>::Load(real + kLines), Strip<float>::Load(imaginary + kLines)},
           row - kBelow, pass_.cells[1], points);
    }
    const Point* z = along_y_.Transform(points);
    const int count = std::min(2 * kLines, pass_.size[0] - first);
    for (int y = 0; y < pass_.size[1]; ++y) {
      const float correction = pass_.corrections[1][y];
      const Point point{correction * z[PlaceOf(y, 1)].real,
                        correction * z[PlaceOf(y, 1)].imaginary};
      float* target = image + int64_t{y} * pass_.size[0] + first;
      __builtin_prefetch(target + int64_t{kAhead} * pass_.size[0], 1);
      CopyRun(count, reinterpret_cast<const float*>(&point), target);
    }
  }

  static constexpr int kAhead = 8;  // Rows that are fetched early.
  static PIAZZI_INLINE void CopyRun(int count, const float* source, float* target) {
    if (count == 2 * kLines) {
      std::memcpy(target, source, sizeof(Point));
    } else {
      std::memcpy(target, source, count * sizeof(float));
    }
  }

  Taps window_[kEntries + 1] = {};
  ThreadPool& threads_;
  const GriddingPass pass_;
  const Fourier along_view_, along_x_, along_y_;
  const int rows_, stride_, width_;  // Of half_, whose rows have `stride_`; and of a band's rows.
  const int64_t plane_;
  Array<Complex<float>> samples_;  // [view][frequency]
  Array<float> half_;              // [real, imaginary][frequency along y][x]
  ThreadScratch<Point> points_;
  ThreadScratch<Vector> lines_;
  ThreadScratch<float> bands_;
};

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
