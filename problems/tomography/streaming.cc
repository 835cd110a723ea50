#include "piazzi/problems/tomography/streaming.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <filesystem>

#include "base/collectives.h"
#include "base/guard.h"
#include "problems/image_files/volume_file.h"
#include "problems/tomography/distributed/slabs.h"
#include "problems/tomography/io/scan_recipe.h"
#include "problems/tomography/operators/points.h"
#include "problems/tomography/pipeline/pipeline.h"
#include "problems/tomography/pipeline/scan_reader.h"
#include "problems/tomography/preprocessing/centre.h"

namespace piazzi::tomography {
namespace {

using internal::Range;
using internal::Ranks;
using internal::ScanReader;
using internal::ScanSource;
using internal::ThrowIfError;

class CallerFrames final : public internal::Frames {
 public:
  CallerFrames(ImageStack stack, const Geometry& geometry, std::shared_ptr<std::mutex> mutex)
      : stack_(std::move(stack)), mutex_(std::move(mutex)) {
    shape = {stack_.count, geometry.rows, geometry.columns};
    saturation = stack_.saturation;
  }

  void Read(int64_t frame, float* target) const override {
    ReadStack({frame, frame + 1}, {0, rows()}, target);
  }
  bool reads_stacks() const override { return true; }
  void ReadStack(Range frames, Range some, float* target) const override {
    const auto pair = [](Range range) {
      return std::array{static_cast<int>(range.begin), static_cast<int>(range.end)};
    };
    const std::lock_guard lock(*mutex_);
    ThrowIfError(stack_.read(pair(frames), pair(some), target));
  }

 private:
  ImageStack stack_;
  std::shared_ptr<std::mutex> mutex_;
};

ScanSource SourceOf(const RawScan& scan) {
  const Geometry& geometry = scan.geometry;
  ThrowIfError(Check(geometry));
  ScanSource source;
  source.path = "the scan";
  if (scan.projections.count < 1 ||
      (scan.weights.count > 0 && scan.weights.count != scan.projections.count)) {
    internal::FailInFile(source.path,
                         "it needs projections, and as many images of weights or none");
  }
  if (!(scan.outliers >= 0 && scan.paganin >= 0 && scan.white_level.value_or(1) > 0)) {
    internal::FailInFile(source.path,
                         "outliers and paganin must be at least 0, and white_level above 0");
  }
  const auto mutex = std::make_shared<std::mutex>();
  const auto exposures = [&](const ImageStack& stack) {
    if (stack.count > 0 && !stack.read)
      internal::FailInFile(source.path, "a stack of images has no reader");
    return stack.count > 0
               ? internal::Exposures(std::make_shared<CallerFrames>(stack, geometry, mutex))
               : internal::Exposures();
  };
  source.views = exposures(scan.projections);
  source.darks = exposures(scan.darks);
  source.weights = exposures(scan.weights);
  if (scan.flats.count > 0) source.flats = {exposures(scan.flats)};
  source.geometry = geometry;
  source.has_pixel_size = true;
  source.centre_known = scan.centre_known;
  source.corrections.intensities = scan.intensities;
  source.corrections.white_level = scan.white_level;
  source.corrections.outliers = scan.outliers;
  source.corrections.beam_hardening = scan.beam_hardening;
  source.corrections.paganin_area = scan.paganin / (4 * kPi);
  const View& view = geometry.views[0];
  Orbit& orbit = source.orbit;
  orbit.beam = geometry.beam;
  orbit.pixel_width = Norm(view.column_step);
  orbit.pixel_height = Norm(view.row_step);
  orbit.source_to_axis = Norm(Flat(view.source));
  orbit.source_to_detector = std::max(Norm(Flat(view.centre - view.source)), orbit.source_to_axis);
  return source;
}

Result<std::shared_ptr<ScanReader>> OpenReader(internal::FunctionRef<ScanSource()> open,
                                               const ReadScanOptions& options, Context& context) {
  return Together(Ranks(context), [&]() -> Result<std::shared_ptr<ScanReader>> {
    if (options.bin < 1 || options.ring_width.value_or(0) < 0 ||
        !(options.voxel_size.value_or(1) > 0) ||
        !std::isfinite(options.centre_column.value_or(0))) {
      return InvalidInput(
          "the bin and the voxel size must be above 0, the ring width at least 0, and the centre "
          "finite");
    }
    return std::make_shared<ScanReader>(open(), options, context);
  });
}

// One slice by FBP, on this rank alone.
std::vector<float> QuickSlice(ScanReader& reader, Geometry geometry, bool centre_known, int slice,
                              const ReconstructOptions& given) {
  ReconstructOptions options{Method::kFbp, given.device};
  options.filter = given.filter;
  options.projector = given.projector;
  internal::SelectSlices(geometry.grid, {slice, slice + 1});
  const auto host = MakeHostBackend(reader.context().host().threads());
  internal::ArrayOutput output({}, *host);
  const absl::Cleanup rest = [&] { reader.Rest(); };
  RunPipeline(reader, geometry, centre_known, options, reader.context(), Ranks(), true, output);
  std::vector<std::string> ignored;
  reader.ReportLosses(Ranks(), ignored);
  return output.Release();
}

// It leaves room for what the other slices may hold.
std::array<double, 2> MeasureRange(ScanReader& reader, const ReconstructOptions& options) {
  constexpr int kSlices = 5;
  constexpr double kMargin = 0.1;
  const Scan& scan = reader.header();
  const int height = scan.geometry.grid.size[2], count = std::min(kSlices, height);
  double low = 0, high = 0;
  for (int k = 0; k < count; ++k) {
    const std::vector<float> slice = QuickSlice(reader, scan.geometry, scan.centre_known,
                                                (2 * k + 1) * height / (2 * count), options);
    const auto [minimum, maximum] = std::minmax_element(slice.begin(), slice.end());
    low = std::min<double>(low, *minimum);
    high = std::max<double>(high, *maximum);
  }
  const double margin = high > low ? kMargin * (high - low) : 1;
  const bool bounded = options.method != Method::kFbp && options.method != Method::kCgls;
  return {bounded && options.lower_bound < high ? std::max(low - margin, options.lower_bound)
                                                : low - margin,
          high + margin};
}

StreamedReconstruction Stream(ScanReader& reader, const ReconstructOptions& options,
                              internal::QueuedOutput::Writer write) {
  Context& context = reader.context();
  const Ranks ranks(context);
  const Scan& scan = reader.header();
  const auto host = MakeHostBackend(context.host().threads());
  const absl::Cleanup rest = [&] { reader.Rest(); };
  internal::QueuedOutput output(std::move(write), *host);
  Reconstruction solved =
      RunPipeline(reader, scan.geometry, scan.centre_known, options, context, ranks, true, output);
  StreamedReconstruction result{std::move(solved.geometry), std::move(solved.summary)};
  result.unusable_pixels = reader.ReportLosses(ranks, result.summary.warnings);
  return result;
}

}  // namespace

Result<ScanStream> ScanStream::Open(const std::string& path, const ReadScanOptions& options,
                                    Context context) {
  const auto open = [&] {
    return internal::ExtensionOf(path) == ".toml" ? internal::OpenDescription(path)
                                                  : internal::OpenScanFile(path);
  };
  const auto reader = OpenReader(open, options, context);
  if (!reader.ok()) return reader.status();
  ScanStream stream;
  stream.reader_ = *reader;
  return stream;
}

Result<ScanStream> ScanStream::Open(const RawScan& scan, const ReadScanOptions& options,
                                    Context context) {
  const auto reader = OpenReader([&] { return SourceOf(scan); }, options, context);
  if (!reader.ok()) return reader.status();
  ScanStream stream;
  stream.reader_ = *reader;
  return stream;
}

const Scan& ScanStream::header() const { return reader_->header(); }

Result<Scan> ScanStream::Read() const {
  const Ranks ranks(reader_->context());
  return Together(ranks, [&]() -> Result<Scan> { return reader_->ReadAll(ranks); });
}

Result<StreamedReconstruction> Reconstruct(const ScanStream& scan, const SliceWriter& write,
                                           const ReconstructOptions& options) {
  return Together(Ranks(scan.reader().context()), [&]() -> Result<StreamedReconstruction> {
    if (!write) return InvalidInput("there is no function to take the slices");
    return Stream(scan.reader(), options, [&](int64_t first, Span<const float> values) {
      ThrowIfError(write(static_cast<int>(first), values));
    });
  });
}

Result<StreamedReconstruction> ReconstructToFile(const ScanStream& scan, const std::string& path,
                                                 const ReconstructOptions& options,
                                                 const VolumeFormat& format) {
  ScanReader& reader = scan.reader();
  const Ranks ranks(reader.context());
  return Together(ranks, [&]() -> Result<StreamedReconstruction> {
    PIAZZI_RETURN_IF_ERROR(internal::CheckOptions(options));
    if (internal::ExtensionOf(path) == ".png")
      return InvalidInput(path + ": PNG cannot hold a volume");
    for (const std::string& input : scan.header().files) {
      std::error_code ignored;
      if (std::filesystem::equivalent(input, path, ignored))
        return InvalidInput(path + ": the volume would replace part of the scan");
    }
    Image header = internal::VolumeImage(scan.header(), {});
    header.shape[0] = scan.header().geometry.grid.size[2];
    header.type = format.type;
    std::optional<std::array<double, 2>> range;
    if (format.type != SampleType::kFloat) {
      const auto [low, high] =
          range.emplace(format.range ? *format.range : MeasureRange(reader, options));
      if (!(low < high && std::isfinite(high - low)))
        return InvalidInput(
            absl::StrFormat("the range, from %g to %g, must be finite and rise", low, high));
      header.annotations.intercept = low;
      header.annotations.slope =
          (high - low) / (format.type == SampleType::kUint8 ? UINT8_MAX : UINT16_MAX);
    }
    internal::VolumeFile file(path, std::move(header), reader.context());
    StreamedReconstruction result =
        Stream(reader, options, [&](int64_t first, Span<const float> values) {
          if (format.observe) ThrowIfError(format.observe(static_cast<int>(first), values));
          file.Write(first, values);
        });
    file.Commit();
    result.range = range;
    if (const int64_t clipped = ranks.Sum(file.clipped()); clipped > 0 && range) {
      result.summary.warnings.push_back(
          absl::StrFormat("%d voxels lie outside the range from %g to %g, and are clipped", clipped,
                          (*range)[0], (*range)[1]));
    }
    return result;
  });
}

Result<std::vector<float>> TryCentres(const ScanStream& scan, Span<const double> columns,
                                      const ReconstructOptions& options) {
  return internal::Guard([&]() -> Result<std::vector<float>> {
    std::vector<float> slices;
    for (const double column : columns) {
      if (!std::isfinite(column)) return InvalidInput("a trial centre is not finite");
      Geometry geometry = scan.header().geometry;
      internal::SetCentreColumn(geometry, column);
      const std::vector<float> slice =
          QuickSlice(scan.reader(), geometry, true, geometry.grid.size[2] / 2, options);
      slices.insert(slices.end(), slice.begin(), slice.end());
    }
    return slices;
  });
}

}  // namespace piazzi::tomography
