#include "problems/tomography/pipeline/scan_reader.h"

#include <absl/strings/str_format.h>

#include <algorithm>

#include "problems/tomography/io/scan_checks.h"
#include "problems/tomography/io/scan_geometry.h"
#include "problems/tomography/operators/support.h"
#include "problems/tomography/pipeline/doubts.h"
#include "problems/tomography/preprocessing/centre.h"
#include "problems/tomography/preprocessing/detector_response.h"
#include "problems/tomography/preprocessing/scan_alignment.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

int64_t BatchPixels(int64_t limit) {
  constexpr int64_t kMin = 1 << 19, kMax = 1 << 23, kBytesEach = 128;
  return limit > 0 ? std::clamp(limit / kBytesEach, kMin, kMax) : kMax;
}

}  // namespace

ScanReader::ScanReader(ScanSource source, const ReadScanOptions& options, Context context)
    : context_(std::move(context)),
      host_(MakeHostBackend(context_.host().threads())),
      progress_(options.progress),
      batch_pixels_(BatchPixels(context_.options().memory_limit)) {
  RaiseObjections(source);
  CheckViews(source);
  Linearise(source);
  Orbit& orbit = source.orbit;
  orbit.columns = source.columns();
  orbit.rows = source.rows();
  if (options.centre_column) orbit.centre_column = options.centre_column;
  source.centre_known = (source.centre_known && !options.find_centre) || options.centre_column;
  WarnOfOrbit(source);
  if (options.bin > orbit.columns) {
    FailInFile(source.path, absl::StrFormat("its %d columns do not fill a bin of %d", orbit.columns,
                                            options.bin));
  }
  SettleDoubts(context_.threads(), source);
  binning_ = {options.bin, std::min(options.bin, orbit.rows), {}};
  binning_.kept_rows = RowsNeeded(GeometryOf(source, options, binning_), source, options);
  row_pixels_ = int64_t{binning_.rows} * orbit.columns;
  if (options.ring_width) source.corrections.ring_width = options.ring_width;
  if (!options.find_air) source.corrections.find_air = false;
  hardening_ = source.corrections.beam_hardening;
  // A small object may lie between the sampled rows.
  if (ScanSource first = source; Examine(first, options, false) || survey_.has_all_rows) {
    source = std::move(first);
  } else {
    Examine(source, options, true);
  }
  weighted_ = corrector_->intensities() || source.weights.count() > 0;
  losses_.resize(header_.geometry.rows);
  header_.centre_known = source.centre_known;
  header_.in_millimetres = source.has_pixel_size;
  header_.warnings = source.warnings;
  header_.files = FilesOf(source);
}

bool ScanReader::Examine(ScanSource& source, const ReadScanOptions& options, bool all_rows) {
  const auto geometry = [&] {
    Geometry whole = GeometryOf(source, options, binning_);
    SelectRows(whole, binning_.kept_rows);
    return whole;
  };
  header_.geometry = geometry();
  corrector_.emplace(source, binning_, host_->threads(), batch_pixels_, source.warnings);
  survey_ = SurveyScan(source, header_.geometry, all_rows, *host_, *corrector_, source.warnings);
  SettleArc(survey_.sinogram, geometry, host_->threads(), source);
  header_.geometry = geometry();
  CleanSinogram(source);
  const Range rows{0, header_.geometry.rows};
  const auto read = [&](int64_t view, float* values) {
    std::vector<float> weights(header_.geometry.pixels_per_view());
    corrector_->Correct(corrector_->Fetch({view, view + 1}, rows), rows, *host_, values,
                        weights.data());
  };
  const bool found = SettleAxis(survey_.sinogram, read, options.bin, geometry, *host_, source);
  header_.geometry = geometry();
  return found || !MayShowAxis(header_.geometry);
}

// What lies on the axis is told from rings by its mirror image, so that needs a first guess of it.
void ScanReader::CleanSinogram(const ScanSource& source) {
  const std::optional<int> width = source.corrections.ring_width;
  Geometry guessed = header_.geometry;
  if (!source.centre_known && width != 0) {
    if (const auto column = FindCentre({}, guessed)) SetCentreColumn(guessed, *column);
  }
  rings_.emplace(guessed, width);
  const PixelBlock block{static_cast<int>(guessed.views.size()), 1, guessed.columns,
                         survey_.sinogram.data()};
  RingRemover rings(SinogramGeometry(guessed), width);
  rings.Find(*host_, block, 0);
  rings.Remove(*host_, block, 0, 0);
  Harden(*host_, block);
}

std::optional<double> ScanReader::FindCentre(const Ranks& /*ranks*/, const Geometry& geometry) {
  std::optional<CentreEstimate> centre;
  if (CanonicalFrame(geometry).keeps_slices()) {
    centre =
        internal::FindCentre(SinogramGeometry(geometry), survey_.sinogram.data(), host_->threads());
  } else {  // The axis does not run along the sampled columns.
    Array<float> values(*host_, geometry.pixel_count());
    Peek({0, geometry.rows}, values.data());
    centre = internal::FindCentre(geometry, values.data(), host_->threads());
  }
  return centre ? std::optional(centre->column) : std::nullopt;
}

void ScanReader::Harden(Backend& backend, const PixelBlock& block) const {
  if (hardening_.empty()) return;
  const Placed<const double> terms(Span<const double>(hardening_), backend);
  backend.kernels<CorrectionKernels>().ApplyPolynomial(block, static_cast<int>(hardening_.size()),
                                                       terms.data());
}

void ScanReader::Prefetch(Range views, Range rows, Backend& backend) {
  constexpr int64_t kMaxBatches = 16;
  if (host_->threads().size() == 1 || views.size() > kMaxBatches * corrector_->BatchViews(rows))
    return;
  pending_.push_back({views, rows, InBackground(host_->threads(), [this, views, rows, &backend] {
                        return corrector_->Fetch(views, rows, [&](int64_t bytes) {
                          return buffers_.Take(backend, bytes);
                        });
                      })});
}

void ScanReader::Correct(Range views, Range rows, Backend& backend, float* values, float* weights) {
  const auto fetched = std::find_if(pending_.begin(), pending_.end(), [&](const Pending& pending) {
    return pending.views == views && pending.rows == rows;
  });
  const bool ready = fetched != pending_.end();
  const int64_t batch = ready ? views.size() : std::min(corrector_->BatchViews(rows), views.size());
  const int64_t pixels = rows.size() * header_.geometry.columns;
  Array<float> dropped(backend, weights == nullptr ? batch * pixels : 0);
  for (int64_t first = 0; first < views.size(); first += batch) {
    const Range some{views.begin + first, std::min(views.begin + first + batch, views.end)};
    const std::vector<int32_t> unusable = corrector_->Correct(
        ready ? fetched->raw.get() : corrector_->Fetch(some, rows), rows, backend,
        values + first * pixels, weights == nullptr ? dropped.data() : weights + first * pixels);
    for (int64_t m = 0; m < rows.size(); ++m) {
      Losses& losses = losses_[rows.begin + m];
      for (int64_t v = std::max(some.begin, losses.next_view); v < some.end; ++v, ++losses.views) {
        losses.pixels += unusable[(v - some.begin) * rows.size() + m];
        losses.next_view = v + 1;
      }
    }
    if (progress_ && rows.size() == header_.geometry.rows) {
      for (int64_t v = some.begin; v < some.end; ++v)
        progress_(static_cast<int>(v + 1 - views.begin), static_cast<int>(views.size()));
    }
  }
  if (ready) pending_.erase(fetched);
}

void ScanReader::Peek(Range rows, float* values) const {
  const int64_t views = all_views().size(), batch = std::min(corrector_->BatchViews(rows), views);
  const int64_t pixels = rows.size() * header_.geometry.columns;
  Array<float> weights(*host_, batch * pixels);
  BufferPool buffers;
  for (int64_t first = 0; first < views; first += batch) {
    corrector_->Correct(
        corrector_->Fetch({first, std::min(first + batch, views)}, rows,
                          [&](int64_t bytes) { return buffers.Take(*host_, bytes); }),
        rows, *host_, values + first * pixels, weights.data());
  }
}

int64_t ScanReader::RingRowsAtOnce() const {
  constexpr int64_t kBatches = 8;
  const int64_t pixels = all_views().size() * header_.geometry.columns;
  return std::max<int64_t>(kBatches * batch_pixels_ / pixels, 1);
}

// A row needs all its views. The search is the host's work, so the rows stay there.
void ScanReader::FindRings(Range rows) {
  while (rows.size() > 0 && rings_->Knows(rows.begin)) ++rows.begin;
  while (rows.size() > 0 && rings_->Knows(rows.end - 1)) --rows.end;
  const int64_t step = std::min(RingRowsAtOnce(), rows.size());
  const int views = static_cast<int>(all_views().size()), columns = header_.geometry.columns;
  Array<float> values(*host_, step * views * columns);
  for (int64_t first = rows.begin; first < rows.end; first += step) {
    const Range part{first, std::min(first + step, rows.end)};
    Peek(part, values.data());
    rings_->Find(*host_, {views, static_cast<int>(part.size()), columns, values.data()}, first);
  }
}

void ScanReader::ExpectRows(Range rows) {
  finding_rings_ = InBackground(host_->threads(), [this, rows] { FindRings(rows); });
}

Range ScanReader::OwnViews(const Ranks& ranks, Range rows) {
  views_divided_ = ranks.size() > 1;
  if (views_divided_) {
    const Range own = rows.Part(ranks.rank(), ranks.size());
    if (own.size() > RingRowsAtOnce()) corrector_->ExpectManyBlocks();
    FindRings(own);
    rings_->Exchange(ranks, own);
  }
  return all_views().Part(ranks.rank(), ranks.size());
}

void ScanReader::ReadInto(Range views, Range rows, Backend& backend, float* values,
                          float* weights) {
  if (views.size() == 0) return;
  const PixelBlock block{static_cast<int>(views.size()), static_cast<int>(rows.size()),
                         header_.geometry.columns, values};
  if (std::exchange(last_rows_, rows) != rows && finding_rings_.valid()) finding_rings_.get();
  if (views != all_views() && !finding_rings_.valid()) FindRings(rows);
  Correct(views, rows, backend, values, weights);
  rings_->Find(backend, block, rows.begin);
  rings_->Remove(backend, block, views.begin, rows.begin);
  Harden(backend, block);
}

ScanBlock ScanReader::Read(Range views, Range rows, Backend& backend, bool weighted) {
  const int64_t count = views.size() * rows.size() * header_.geometry.columns;
  ScanBlock block{{}, {}, {{backend, count}, {backend, weighted ? count : 0}}};
  ReadInto(views, rows, backend, block.owned[0].data(), block.owned[1].data());
  const auto lost = [](const Losses& losses) { return losses.pixels > 0; };
  if (!weighted_ && !views_divided_ && rows.size() == header_.geometry.rows &&
      std::none_of(losses_.begin(), losses_.end(), lost)) {
    block.owned[1] = {};
  }
  block.projections = block.owned[0].view();
  block.weights = block.owned[1].view();
  return block;
}

Scan ScanReader::ReadAll(const Ranks& ranks) {
  Scan scan = header_;
  const Range rows{0, scan.geometry.rows}, views = OwnViews(ranks, rows);
  scan.projections = LargeVector(views.size() * scan.geometry.pixels_per_view(), host_->threads());
  scan.weights = LargeVector(views.size() * scan.geometry.pixels_per_view(), host_->threads());
  ReadInto(views, rows, *host_, scan.projections.data(), scan.weights.data());
  scan.unusable_pixels = ReportLosses(ranks, scan.warnings);
  if (!weighted_ && scan.unusable_pixels == 0) scan.weights = std::vector<float>();
  return scan;
}

int64_t ScanReader::ReportLosses(const Ranks& ranks, std::vector<std::string>& warnings) {
  std::vector<double> counts;
  for (Losses& losses : losses_) {
    counts.insert(counts.end(),
                  {static_cast<double>(losses.pixels), static_cast<double>(losses.views)});
    losses = {};
  }
  const auto size = static_cast<int64_t>(counts.size());
  std::exchange(views_divided_, false) ? ranks.Sum(counts.data(), size)
                                       : ranks.Max(counts.data(), size);
  int64_t unusable = 0, all = 0;
  for (int64_t k = 0; k < size; k += 2) {
    unusable += static_cast<int64_t>(counts[k]);
    all += static_cast<int64_t>(counts[k + 1]) * row_pixels_;
  }
  if (unusable > 0) {
    warnings.push_back(absl::StrFormat("%d of %d pixels are %s, and have weight 0", unusable, all,
                                       CausesOfLoss(*corrector_)));
  }
  return unusable;
}

}  // namespace piazzi::internal
