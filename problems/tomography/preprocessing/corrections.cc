#include "problems/tomography/preprocessing/corrections.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <numeric>

#include "base/collectives.h"
#include "kernels/imaging/correction_kernels.h"
#include "problems/tomography/preprocessing/lines.h"

namespace piazzi::internal {
namespace {

constexpr int kWidestGap = 32;  // Of rows without a usable pixel, that is bridged across blocks.

double MeanDose(const Exposures& exposures) {
  const std::vector<double>& doses = exposures.doses;
  if (doses.empty()) return 1;
  return std::accumulate(doses.begin(), doses.end(), 0.0) / static_cast<double>(doses.size());
}

std::vector<Exposures*> AllExposures(ScanSource& source) {
  std::vector<Exposures*> all;
  for (Exposures* some : {&source.views, &source.darks, &source.weights, &source.bad_pixels}) {
    if (some->count() > 0) all.push_back(some);
  }
  for (Exposures& flats : source.flats) all.push_back(&flats);
  return all;
}

ScanSource WithAxisAlongColumns(ScanSource source) {
  if (!std::exchange(source.transposed, false)) return source;
  for (Exposures* some : AllExposures(source)) some->frames = Transposed(some->frames);
  if (auto& box = source.corrections.air) box = {(*box)[2], (*box)[3], (*box)[0], (*box)[1]};
  return source;
}

std::shared_ptr<std::byte> Plain(int64_t bytes) {
  return {new std::byte[bytes], std::default_delete<std::byte[]>()};
}

Span<const int64_t> Some(const Exposures& exposures, Range range) {
  return {exposures.indices.data() + range.begin, range.size()};
}

}  // namespace

struct Corrector::Fields {
  Range window;
  std::vector<float> dark, flats;  // As in DetectorFields.
};

Corrector::Corrector(ScanSource source, const Binning& binning, ThreadPool& threads,
                     int64_t batch_pixels, std::vector<std::string>& warnings)
    : source_(WithAxisAlongColumns(std::move(source))),
      binning_(binning),
      threads_(threads),
      batch_pixels_(batch_pixels),
      access_(AccessOf(*source_.views.frames, source_.views.indices)),
      exposures_(source_.views.count()) {
  const Corrections& corrections = source_.corrections;
  const Frames& frames = *source_.views.frames;
  saturation_ = static_cast<float>(corrections.saturation.value_or(frames.saturation));
  intensities_ =
      corrections.intensities.value_or(!source_.flats.empty() || source_.darks.count() > 0 ||
                                       corrections.white_level || frames.saturation < HUGE_VAL);
  if (intensities_) {
    if (source_.flats.empty())
      white_ = static_cast<float>(corrections.white_level ? *corrections.white_level : Brightest());
    if (source_.flats.empty() && !corrections.white_level && !corrections.air) {
      warnings.push_back(absl::StrFormat(
          "there is no flat field and no white_level, so %.6g is taken as the open beam", white_));
    }
    ScheduleFlats();
  } else if (!source_.flats.empty() || corrections.paganin_area > 0) {
    FailInFile(source_.path,
               "flat fields and Paganin's filter need intensities, not line integrals");
  } else if (std::exchange(source_.darks, {}).count() > 0) {
    warnings.emplace_back("dark fields have no effect on line integrals");
  }
  halo_ = corrections.outliers > 0 ? 1 : 0;
  if (corrections.air) MeasureAirBox(*corrections.air);
  if (corrections.paganin_area == 0) return;
  // A diverging beam is a parallel one with the pixels, and the distance, shrunk to the axis.
  const tomography::Orbit& orbit = source_.orbit;
  const double zoom = orbit.beam == tomography::Beam::kParallel
                          ? 1
                          : orbit.source_to_detector / orbit.source_to_axis;
  phase_areas_[0] = corrections.paganin_area * zoom / Square(orbit.pixel_width);
  phase_areas_[1] = corrections.paganin_area * zoom / Square(orbit.pixel_height);
  halo_ += PhaseReach(phase_areas_[1]);
}

double Corrector::Brightest() const {
  constexpr double kFraction = 0.98;
  std::vector<float> values(source_.views.frames->samples());
  ReadRows(*source_.views.frames, Some(source_.views, {0, 1}), {0, source_.rows()}, threads_,
           values.data());
  for (float& value : values) value = std::isfinite(value) ? value : 0;
  return Quantile(values, kFraction);
}

// The flat field changes linearly between its times. Pixels that hardly answer the beam are dead.
void Corrector::ScheduleFlats() {
  constexpr double kDead = 0.01;
  const std::vector<Exposures>& flats = source_.flats;
  const auto first_of = [&](Exposures some, float otherwise) {
    some.indices.resize(std::min<int64_t>(some.count(), 1));
    if (some.count() > 0) return Mean(some, {0, source_.rows()});
    return std::vector<float>(source_.views.frames->samples(), otherwise);
  };
  const std::vector<float> dark = first_of(source_.darks, 0);
  for (size_t k = 0; k < std::max<size_t>(flats.size(), 1); ++k) {
    const std::vector<float> flat = first_of(flats.empty() ? Exposures() : flats[k], white_);
    double sum = 0;
    for (size_t i = 0; i < flat.size(); ++i) {
      if (std::isfinite(flat[i] - dark[i])) sum += std::max(flat[i] - dark[i], 0.0F);
    }
    dead_levels_.push_back(kDead * sum / static_cast<double>(flat.size()));
  }
  for (size_t v = 0; v < exposures_.size(); ++v) {
    ViewExposure& view = exposures_[v];
    const double time = static_cast<double>(v) + 0.5;
    if (!source_.views.doses.empty()) view.dose = static_cast<float>(source_.views.doses[v]);
    if (flats.size() < 2) continue;
    while (view.before + 2 < static_cast<int>(flats.size()) && flats[view.before + 1].time < time)
      ++view.before;
    view.after = view.before + 1;
    const double start = flats[view.before].time, span = flats[view.after].time - start;
    view.fraction = static_cast<float>(std::clamp((time - start) / span, 0.0, 1.0));
  }
}

void Corrector::MeasureAirBox(const std::array<int, 4>& box) {
  const Range window = Intersection({box[2] - halo_, box[3] + halo_}, {0, source_.rows()});
  const int64_t batch = std::max<int64_t>(batch_pixels_ / (window.size() * source_.columns()), 1);
  for (int64_t first = 0; first < source_.views.count(); first += batch) {
    const RawBlock raw =
        FetchWindow({first, std::min(first + batch, source_.views.count())}, window, false, &Plain);
    threads_.For(raw.views.size(), [&](int64_t k, int) {
      Frame frame;
      MakeFrame(raw, k, frame);
      double sum = 0;
      for (int64_t m = box[2] - window.begin; m < box[3] - window.begin; ++m) {
        const auto line = frame.values.begin() + m * frame.columns;
        sum = std::accumulate(line + box[0], line + box[1], sum);
      }
      const double mean = sum / (box[1] - box[0]) / (box[3] - box[2]);
      exposures_[first + k].level = static_cast<float>(intensities_ ? -std::log(mean) : mean);
    });
  }
}

void Corrector::AddLevels(const std::vector<float>& levels) {
  for (size_t v = 0; v < levels.size(); ++v) exposures_[v].level += levels[v];
}

void Corrector::ExpectManyBlocks() {
  const Range window = Window({0, binning_.kept_rows.size()}, halo_ + kWidestGap);
  for (Exposures* some : AllExposures(source_)) {
    if (AccessOf(*some->frames, some->indices) != RowAccess::kWholeFrames) continue;
    some->frames = Spooled(*some->frames, some->indices, window, threads_);
    std::iota(some->indices.begin(), some->indices.end(), 0);
  }
  access_ = AccessOf(*source_.views.frames, source_.views.indices);
}

bool Corrector::plain() const {
  return binning_.columns == 1 && halo_ == 0 && source_.weights.count() == 0;
}

Range Corrector::Window(Range rows, int margin) const {
  const int64_t first = binning_.kept_rows.begin;
  return Intersection(
      {(first + rows.begin) * binning_.rows - margin, (first + rows.end) * binning_.rows + margin},
      {0, source_.rows()});
}

int64_t Corrector::BatchViews(Range rows) const {
  return std::max<int64_t>(batch_pixels_ / (Window(rows, halo_).size() * source_.columns()), 1);
}

std::vector<float> Corrector::Mean(const Exposures& exposures, Range window) const {
  const int64_t pixels = window.size() * source_.columns();
  const int64_t batch = std::min(std::max<int64_t>(batch_pixels_ / pixels, 1), exposures.count());
  std::vector<float> mean(pixels), frames(batch * pixels);
  const auto count = static_cast<float>(exposures.count());
  for (int64_t first = 0; first < exposures.count(); first += batch) {
    const Span<const int64_t> some =
        Some(exposures, {first, std::min(first + batch, exposures.count())});
    ReadRows(*exposures.frames, some, window, threads_, frames.data());
    for (int64_t k = 0; k < some.size(); ++k) {
      for (int64_t i = 0; i < pixels; ++i) mean[i] += frames[k * pixels + i] / count;
    }
  }
  return mean;
}

std::shared_ptr<const Corrector::Fields> Corrector::FieldsOf(Range window) const {
  constexpr int64_t kKeptPixels = 1 << 18;
  const std::lock_guard lock(mutex_);
  for (const auto& fields : recent_fields_) {
    if (fields->window == window) return fields;
  }
  Fields fields{window, Mean(source_.darks, window), {}};
  for (size_t k = 0; k < dead_levels_.size(); ++k) {
    const bool given = !source_.flats.empty();
    const std::vector<float> flat =
        given ? Mean(source_.flats[k], window) : std::vector(fields.dark.size(), white_);
    const auto dose = static_cast<float>(MeanDose(given ? source_.flats[k] : source_.views));
    for (size_t i = 0; i < flat.size(); ++i) {
      const float counts = flat[i] - fields.dark[i];
      fields.flats.push_back(counts > dead_levels_[k] && std::isfinite(counts) ? counts / dose
                                                                               : NAN);
    }
  }
  const std::vector<float> bad = Mean(source_.bad_pixels, window);
  for (size_t i = 0; i < bad.size(); ++i) fields.dark[i] = bad[i] == 0 ? fields.dark[i] : NAN;
  size_t kept = 0;
  recent_fields_.remove_if([&](const auto& other) {
    return other.use_count() == 1 && (kept += other->dark.size()) > kKeptPixels;
  });
  return recent_fields_.emplace_front(std::make_shared<Fields>(std::move(fields)));
}

Corrector::RawBlock Corrector::FetchWindow(Range views, Range window, bool counts,
                                           Allocator allocate) const {
  const int64_t pixels = views.size() * window.size() * source_.columns();
  RawBlock raw{views, window, FieldsOf(window), allocate(pixels * (counts ? 2 : 4)), counts};
  const auto read = [&](const Exposures& exposures, auto* target) {
    ReadRows(*exposures.frames, Some(exposures, views), window, threads_, target);
  };
  if (counts) read(source_.views, reinterpret_cast<uint16_t*>(raw.values.get()));
  if (!counts) read(source_.views, reinterpret_cast<float*>(raw.values.get()));
  if (source_.weights.count() == 0) return raw;
  raw.weights.resize(pixels);
  read(source_.weights, raw.weights.data());
  return raw;
}

Corrector::RawBlock Corrector::Fetch(Range views, Range rows, Allocator allocate) const {
  return FetchWindow(views, Window(rows, halo_), plain() && access_ == RowAccess::kCounts,
                     allocate);
}

Corrector::RawBlock Corrector::Fetch(Range views, Range rows) const {
  return Fetch(views, rows, &Plain);
}

bool Corrector::MakeFrame(const RawBlock& raw, int64_t view, Frame& frame) const {
  const int columns = source_.columns();
  const int64_t pixels = raw.window.size() * columns;
  frame = {static_cast<int>(raw.window.size()), columns, std::vector<float>(pixels),
           std::vector<float>(pixels)};
  const DetectorFields fields{intensities_, saturation_, pixels, raw.fields->dark.data(),
                              raw.fields->flats.data()};
  const float* stored = reinterpret_cast<const float*>(raw.values.get()) + view * pixels;
  for (int64_t i = 0; i < pixels; i += columns) {
    fields.Normalise(exposures_[raw.views.begin + view], i, 0, columns, stored + i,
                     &frame.values[i], &frame.weights[i]);
  }
  for (int64_t i = 0; i < pixels && !raw.weights.empty(); ++i) {
    const float weight = frame.weights[i] * raw.weights[view * pixels + i];
    frame.weights[i] = weight > 0 && std::isfinite(weight) ? weight : 0;
  }
  const bool closed = FillGaps(intensities_ ? 1 : 0, frame);
  if (const double step = source_.corrections.outliers; step > 0)
    RemoveOutliers(static_cast<float>(step), intensities_, frame);
  return closed;
}

std::vector<int32_t> Corrector::CorrectOnHost(const RawBlock& raw, Range rows, bool may_widen,
                                              float* values, float* weights) const {
  std::vector<int32_t> unusable(raw.views.size() * rows.size());
  const int64_t width = columns(), top = Window(rows, 0).begin - raw.window.begin;
  threads_.For(raw.views.size(), [&](int64_t k, int) {
    const int64_t view = raw.views.begin + k;
    int64_t first_row = top;
    Frame frame;
    if (!MakeFrame(raw, k, frame) && may_widen) {
      const RawBlock wider =
          FetchWindow({view, view + 1}, Window(rows, halo_ + kWidestGap), false, &Plain);
      MakeFrame(wider, 0, frame);
      first_row += raw.window.begin - wider.window.begin;
    }
    if (phase_areas_[0] > 0) RetrievePhase(phase_areas_[0], phase_areas_[1], frame);
    for (int64_t m = 0; m < rows.size(); ++m) {
      const int64_t line = k * rows.size() + m;
      float *sums = values + line * width, *totals = weights + line * width;
      std::fill_n(sums, width, 0.0F);
      std::fill_n(totals, width, 0.0F);
      for (int row = 0; row < binning_.rows; ++row) {
        const int64_t start = (first_row + m * binning_.rows + row) * frame.columns;
        const float *pixels = &frame.values[start], *own = &frame.weights[start];
        unusable[line] += static_cast<int32_t>(std::count(own, own + frame.columns, 0.0F));
        for (int column = 0; column < binning_.columns; ++column) {
          for (int64_t n = 0; n < width; ++n) {
            sums[n] += pixels[n * binning_.columns + column];
            totals[n] += own[n * binning_.columns + column];
          }
        }
      }
      const auto count = static_cast<float>(binning_.rows * binning_.columns);
      const float level = exposures_[view].level;
      const bool logarithm = intensities_;
      for (int64_t n = 0; n < width; ++n)
        sums[n] = (logarithm ? Attenuation(sums[n] / count) : sums[n] / count) - level;
    }
  });
  return unusable;
}

std::vector<int32_t> Corrector::Correct(const RawBlock& raw, Range rows, Backend& backend,
                                        float* values, float* weights) const {
  const PixelBlock block{static_cast<int>(raw.views.size()), static_cast<int>(rows.size()),
                         columns(), values};
  const int64_t count = block.lines() * block.columns;
  std::vector<int32_t> unusable(block.lines());
  const auto on_host = [&](const RawBlock& floats) {
    const bool direct = !backend.is_gpu();
    std::vector<float> own_values(direct ? 0 : count), own_weights(own_values.size());
    unusable =
        CorrectOnHost(floats, rows, floats.window.size() < source_.rows(),
                      direct ? values : own_values.data(), direct ? weights : own_weights.data());
    if (direct) return;
    backend.Upload(values, own_values.data(), count * int64_t{sizeof(float)});
    backend.Upload(weights, own_weights.data(), count * int64_t{sizeof(float)});
  };
  if (!plain()) {
    on_host(raw);
    return unusable;
  }
  const auto place = [&](const auto* host, int64_t size) {
    return Placed(ArrayView(host, size), backend);
  };
  const int64_t pixels = rows.size() * block.columns;
  const auto dark = place(raw.fields->dark.data(), pixels);
  const auto flats =
      place(raw.fields->flats.data(), static_cast<int64_t>(raw.fields->flats.size()));
  const auto counts =
      place(reinterpret_cast<const uint16_t*>(raw.values.get()), raw.counts ? count : 0);
  if (!raw.counts) backend.Upload(values, raw.values.get(), count * int64_t{sizeof(float)});
  const auto found = Placed<int32_t>::ToWrite(Span<int32_t>(unusable), backend);
  backend.kernels<CorrectionKernels>().Normalise(
      block, {intensities_, saturation_, pixels, dark.data(), flats.data()},
      place(&exposures_[raw.views.begin], raw.views.size()).data(),
      raw.counts ? counts.data() : nullptr, weights, found.data());
  found.WriteBack();
  // A line without a usable pixel takes its values from other rows.
  if (std::count(unusable.begin(), unusable.end(), block.columns) > 0) {
    on_host(raw.counts ? FetchWindow(raw.views, raw.window, false, &Plain) : raw);
  }
  return unusable;
}

}  // namespace piazzi::internal
