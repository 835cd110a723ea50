#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "base/files/text.h"
#include "base/guard.h"
#include "cli/commands.h"
#include "cli/imaging/page_volume.h"
#include "cli/job.h"
#include "cli/ranks.h"
#include "problems/image_files/volume_file.h"
#include "problems/tomography/io/preview.h"
#include "problems/tomography/io/scan_recipe.h"
#include "problems/tomography/names.h"
#include "problems/tomography/operators/points.h"

namespace piazzi::cli {
namespace {

using tomography::Geometry;
using tomography::Method;

Status SetRegion(const std::string& text, tomography::ReadScanOptions& reading) {
  const std::vector<std::string> axes = absl::StrSplit(text, ',');
  bool ok = axes.size() == 2 || axes.size() == 3;
  for (size_t k = 0; ok && k < axes.size(); ++k) {
    const std::vector<std::string> ends = absl::StrSplit(axes[k], ':');
    auto& [first, end] = reading.region[k];
    ok = ends.size() == 2 && (ends[0].empty() || absl::SimpleAtoi(ends[0], &first)) &&
         (ends[1].empty() || (absl::SimpleAtoi(ends[1], &end) && end != 0));
  }
  return ok ? Status()
            : InvalidInput("expected voxels such as 100:300,150:350,: but found " +
                           internal::Quoted(text));
}

Status SetCalibration(const std::string& text, tomography::Calibration& calibration) {
  for (const absl::string_view word : absl::StrSplit(text, ',')) {
    const bool all = word == "all", centre = word == "centre" || word == "center";
    if (!all && !centre && word != "tilt" && word != "shifts") {
      return InvalidInput("expected all, or some of centre,tilt,shifts, but found " +
                          internal::Quoted(text));
    }
    calibration.centre |= all || centre;
    calibration.tilt |= all || word == "tilt";
    calibration.shifts |= all || word == "shifts";
  }
  return {};
}

// Numbers between colons, or none if there is anything else.
std::vector<double> NumbersIn(const std::string& text) {
  std::vector<double> numbers;
  for (const absl::string_view word : absl::StrSplit(text, ':')) {
    if (!absl::SimpleAtod(word, &numbers.emplace_back()) || !std::isfinite(numbers.back()))
      return {};
  }
  return numbers;
}

Status SetRange(const std::string& text, tomography::VolumeFormat& format) {
  const std::vector<double> ends = NumbersIn(text);
  if (ends.size() != 2 || !(ends[0] < ends[1])) {
    return InvalidInput("expected rising values such as -0.01:0.05, but found " +
                        internal::Quoted(text));
  }
  format.range = {ends[0], ends[1]};
  return {};
}

Status SetTrials(const std::string& text, std::vector<double>& columns) {
  constexpr double kMaxTrials = 100;
  std::vector<double> numbers = NumbersIn(text);
  if (numbers.size() == 2) numbers.push_back(1);
  const double steps =
      numbers.size() == 3 && numbers[2] > 0 ? (numbers[1] - numbers[0]) / numbers[2] : -1;
  if (!(steps >= 0 && steps < kMaxTrials)) {
    return InvalidInput("expected at most 100 columns, such as 290:300:0.5, but found " +
                        internal::Quoted(text));
  }
  columns.clear();
  for (int k = 0; k <= steps + 1e-6; ++k) columns.push_back(numbers[0] + k * numbers[2]);
  return {};
}

std::string TimeLeft(double seconds) {
  if (std::isnan(seconds)) return "";
  return seconds < 100 ? absl::StrFormat(", about %.0f s left", seconds)
                       : absl::StrFormat(", about %.0f min left", seconds / 60);
}

template <typename List>
void ReportList(Report& report, const std::string& pointer, const List& values) {
  report.SetArray(pointer);
  for (const auto& value : values) report.Set(pointer + "/-", value);
}

class ReconstructRequest {
 public:
  std::vector<Flag> Flags();

  Status Run() {
    return RunOnRanks(settings_, [this] { return RunRank(); });
  }

 private:
  Status RunRank() {
    std::string& output = settings_.output;
    const bool folder = internal::IsSliceFolder(output);
    PIAZZI_RETURN_IF_ERROR(internal::Guard([&] {
      internal::CheckVolumePath(output);
      return Status();
    }));
    const bool picture_only = absl::EndsWithIgnoreCase(output, ".png");
    if (preview_.empty()) {
      std::filesystem::path stem =
          folder ? std::filesystem::weakly_canonical(std::filesystem::absolute(output))
                 : std::filesystem::path(output).replace_extension();
      preview_ = (stem.has_filename() ? stem : stem.parent_path()).string() + "_preview.png";
    }
    if (picture_only) preview_ = output;
    if (preview_ != "none") PIAZZI_RETURN_IF_ERROR(CheckImagePath(preview_));
    if (format_.range && format_.type == SampleType::kFloat)
      return InvalidInput("--range needs --type uint16 or uint8");

    Job job(settings_);
    if (!picture_only && preview_ != "none") job.outputs().Add("the preview", preview_);
    const tomography::ScanStream stream = Open(job);
    const tomography::Scan& scan = stream.header();
    for (const std::string& file : scan.files) job.outputs().Spare("part of the scan", file);
    for (const std::string& sentence : conditions_.Unmet()) {
      job.Warn(absl::StrCat(sentence, ", and has no effect on ", Name(options_.method)));
    }
    SettleOptions(job);
    if (!trials_.empty()) return TryCentres(job, stream, picture_only);

    internal::CentralSlices slices(scan.geometry.grid);
    std::optional<PageVolume> shown;
    if (job.page()) shown.emplace(scan.geometry, settings_.context.memory_limit);
    format_.observe = [&](int first, Span<const float> values) {
      if (preview_ != "none") slices.Add(first, values);
      if (shown) shown->Add(first, values);
      return Status();
    };
    const tomography::StreamedReconstruction result =
        picture_only ? *Reconstruct(stream, format_.observe, options_)
                     : *ReconstructToFile(stream, output, options_, format_);
    if (!settings_.quiet) bar_.Clear();
    const internal::Ranks ranks(job.context());
    if (preview_ != "none") {
      const Image picture = slices.Picture(ranks);
      if (ranks.first()) PIAZZI_RETURN_IF_ERROR(WriteImage(picture, preview_));
    }
    // After the writing, since this projects the volume once more, and may fail.
    if (shown) shown->Draw(stream, result, job.context(), *job.page());
    Describe(job, scan, result);
    job.Finish(result.summary);
    return {};
  }

  Status TryCentres(Job& job, const tomography::ScanStream& stream, bool picture_only) {
    if (!internal::Ranks(job.context()).first()) return {};
    if (internal::IsSliceFolder(settings_.output) || !settings_.report.empty()) {
      return InvalidInput("--try-centres writes one file, and no report");
    }
    std::vector<double> binned;
    for (const double column : trials_) binned.push_back((column + 0.5) / reading_.bin - 0.5);
    const tomography::Scan& scan = stream.header();
    const Image stack =
        internal::VolumeImage(scan, *tomography::TryCentres(stream, binned, options_));
    if (!picture_only) PIAZZI_RETURN_IF_ERROR(WriteImage(stack, settings_.output));
    if (preview_ != "none")
      PIAZZI_RETURN_IF_ERROR(
          WriteImage(internal::LabelledSheet(scan.geometry.grid, stack.values, trials_), preview_));
    if (!settings_.quiet)
      PrintNote("Output",
                absl::StrCat(settings_.output, ", with ", trials_.size(), " trial centres"));
    return {};
  }

  tomography::ScanStream Open(Job& job) {
    if (voxel_size_ > 0) reading_.voxel_size = voxel_size_;
    if (ring_width_ >= 0) reading_.ring_width = ring_width_;
    reading_.find_air = !no_air_;
    if (slice_ >= 0) reading_.region[2] = {slice_, slice_ + 1};
    if (!trials_.empty()) reading_.middle_slice = true;
    if (!settings_.quiet && bar_.terminal()) {
      reading_.progress = [this](int done, int views) { bar_.Show(done, views, "views read"); };
    }
    tomography::ScanStream stream =
        *tomography::ScanStream::Open(settings_.input, reading_, job.context());
    const tomography::Scan& scan = stream.header();
    const Geometry& geometry = scan.geometry;
    job.Begin(absl::StrFormat("%d views of %d x %d pixels, %s beam", geometry.views.size(),
                              geometry.rows, geometry.columns, internal::NameOf(geometry.beam)));
    for (const std::string& warning : scan.warnings) job.Warn(warning);
    return stream;
  }

  void SettleOptions(Job& job) {
    const Options common = job.options();
    options_.device = common.device;
    if (common.max_iterations >= 0) options_.max_iterations = common.max_iterations;
    options_.time_limit_seconds = common.time_limit_seconds;
    options_.interrupt = common.interrupt;
    options_.checkpoint = common.checkpoint;
    options_.loss = settings_.loss;
    if (allow_negative_) options_.lower_bound = -HUGE_VAL;
    options_.pad = !no_padding_;
    if (settings_.quiet) return;
    options_.callback = [this](const Iteration& step) {
      if (progress_.slabs > 1) return Action::kContinue;
      bar_.Show(step.index, IterationLimit(options_),
                absl::StrFormat("cost %.6e  %.1f s%s", step.cost, step.seconds,
                                TimeLeft(progress_.seconds_left)));
      return Action::kContinue;
    };
    options_.progress = [this](const tomography::Progress& progress) {
      progress_ = progress;
      if (progress.slabs == 1) return;
      bar_.Show(
          progress.slab + 1, progress.slabs,
          absl::StrFormat("slabs  %.1f s%s", progress.seconds, TimeLeft(progress.seconds_left)));
    };
  }

  // Columns and shifts count the pixels of the files, before binning.
  void Describe(Job& job, const tomography::Scan& scan,
                const tomography::StreamedReconstruction& result) const {
    const Geometry& geometry = result.geometry;
    const tomography::Alignment alignment = MeasureAlignment(geometry);
    const tomography::Grid& grid = geometry.grid;
    const double bin = reading_.bin, centre = (alignment.centre_column + 0.5) * bin - 0.5;
    const double tilt = alignment.tilt / tomography::kDegree;
    const char* unit = scan.in_millimetres ? "mm" : "pixel";
    job.Note("Method", Name(options_.method));
    job.Note("Axis", absl::StrFormat("at column %.2f, tilted %.3f degrees", centre, tilt));
    job.Note("Volume",
             absl::StrFormat(
                 "%d x %d x %d voxels along x, y and z, of %.4g x %.4g x %.4g %s; values in 1/%s",
                 grid.size[0], grid.size[1], grid.size[2], grid.voxel[0], grid.voxel[1],
                 grid.voxel[2], unit, unit));
    Report& report = job.report();
    report.Set("/method", Name(options_.method));
    report.Set("/regularization", options_.regularization);
    report.Set("/unusable_pixels", result.unusable_pixels);
    if (const auto& range = result.range) {
      job.Note("Range", absl::StrFormat("0 stands for %.9g, and the largest %s for %.9g",
                                        (*range)[0], internal::NameOf(format_.type), (*range)[1]));
      ReportList(report, "/range", *range);
    }
    if (preview_ != "none") {
      job.Note("Preview", preview_);
      report.Set("/preview", preview_);
    }
    report.Set("/geometry/beam", internal::NameOf(geometry.beam));
    report.Set("/geometry/curved", geometry.curved);
    report.Set("/geometry/length_unit", unit);
    report.Set("/geometry/centre_column", centre);
    report.Set("/geometry/tilt_degrees", tilt);
    report.Set("/geometry/bin", reading_.bin);
    report.Set("/geometry/columns", geometry.columns);
    report.Set("/geometry/rows", geometry.rows);
    ReportList(report, "/geometry/grid_size", grid.size);
    ReportList(report, "/geometry/voxel_size", grid.voxel);
    ReportList(report, "/geometry/grid_centre", grid.centre);
    for (size_t v = 0; v < geometry.views.size(); ++v) {
      const tomography::View& view = geometry.views[v];
      const std::string at = absl::StrCat("/geometry/views/", v);
      ReportList(report, at + "/source", view.source);
      ReportList(report, at + "/centre", view.centre);
      ReportList(report, at + "/column_step", view.column_step);
      ReportList(report, at + "/row_step", view.row_step);
      ReportList(report, at + "/shift",
                 std::array{bin * alignment.shifts[v][0], bin * alignment.shifts[v][1]});
    }
  }

  Flag OnlyFor(const std::vector<Method>& methods, Flag flag) {
    flag.group = "Methods";
    const auto name = [](std::string* text, Method method) { *text += Name(method); };
    return conditions_.Add(flag, "--method " + absl::StrJoin(methods, "|", name), [this, methods] {
      return std::find(methods.begin(), methods.end(), options_.method) != methods.end();
    });
  }

  Settings settings_;
  tomography::ReadScanOptions reading_;
  tomography::ReconstructOptions options_;
  tomography::VolumeFormat format_;
  tomography::Progress progress_;
  std::vector<double> trials_;
  std::string preview_;
  double centre_ = NAN, voxel_size_ = 0;
  int slice_ = -1, ring_width_ = -1;
  bool allow_negative_ = false, no_padding_ = false, no_air_ = false;
  Conditions conditions_;
  ProgressBar bar_;
};

std::vector<Flag> ReconstructRequest::Flags() {
  const auto set_centre =
      [this, number = NumberFlag("", "", centre_, "", -1e6, 1e6)](const std::string& text) {
        reading_.find_centre = text == "auto";
        if (reading_.find_centre) return Status();
        PIAZZI_RETURN_IF_ERROR(number.set(text));
        reading_.centre_column = centre_;
        return Status();
      };
  const auto set_slice =
      [this, number = IntegerFlag("", slice_, "", 0, 1 << 20)](const std::string& text) {
        reading_.middle_slice = text == "middle";
        return reading_.middle_slice ? Status() : number.set(text);
      };
  std::vector<Flag> flags = {
      Required(
          TextFlag("input", "SCAN", settings_.input,
                   "Data Exchange, NXtomo, .xtekct, DICOM, TIFF, .npy, or a TOML description")),
      Required(TextFlag("-o,--output", "FILE", settings_.output,
                        "The volume: .npy, .tif, .h5, .nrrd, or FOLDER/ for a TIFF of each slice")),
      EnumFlag("--type", format_.type, "Of the volume's values"),
      {"--range", "LOW:HIGH", "What 0 and the largest integer stand for [measured]",
       [this](const std::string& text) { return SetRange(text, format_); }},
      TextFlag("--preview", "FILE.png|none", preview_, "The central slices [beside the output]"),
      EnumFlag("--method", options_.method, "By default the first"),
      {"--centre,--center", "COLUMN|auto", "Where the axis meets the detector, from 0", set_centre},
      {"--try-centres,--try-centers", "FIRST:LAST[:STEP]",
       "One slice by FBP for each of these centres, on a sheet",
       [this](const std::string& text) { return SetTrials(text, trials_); }},
      {"--calibrate", "LIST", "Refine with the volume: all, or some of centre,tilt,shifts",
       [this](const std::string& text) { return SetCalibration(text, options_.calibration); }},
      NumberFlag("--voxel-size", "X", voxel_size_, "In mm, or in pixels if those have no size",
                 kPositive),
      {"--roi", "X0:X1,Y0:Y1,Z0:Z1", "Keep only these voxels, as in NumPy",
       [this](const std::string& text) { return SetRegion(text, reading_); }},
      {"--slice", "Z|middle", "Only this slice, for a quick look", set_slice},
      IntegerFlag("--bin", reading_.bin, "Average this many pixels along each side", 1),
      IntegerFlag("--ring-width", ring_width_, "The widest ring to remove [5, if there are any]"),
      SwitchFlag("--no-air", no_air_, "Do not level the views by the open beam at their sides"),
      EnumFlag("--projector", options_.projector, "By default the faster"),
      IntegerFlag("--slab-slices", options_.slab_slices,
                  "Solve so many slices at a time [by the memory]", 1)};
  settings_.options.max_iterations = -1;  // Each method has its own.
  for (const Flag& flag : JobFlags(settings_)) flags.push_back(flag);
  const std::vector<Method> least_squares = {Method::kLeastSquares};
  const std::vector<Method> bounded = {Method::kLeastSquares, Method::kSirt, Method::kSart,
                                       Method::kMlem, Method::kSartTv};
  std::vector<Method> iterative = bounded;
  iterative.push_back(Method::kCgls);
  flags.insert(
      flags.end(),
      {OnlyFor({Method::kLeastSquares, Method::kSartTv},
               NumberFlag("--regularization", "X", options_.regularization,
                          "Its strength, relative to the measured noise")),
       OnlyFor(least_squares, EnumFlag("--penalty", options_.penalty, "Of least squares")),
       OnlyFor(least_squares, LossFlag(settings_.loss)),
       OnlyFor(least_squares,
               NumberFlag("--function-tolerance", "X", options_.function_tolerance,
                          "Stop when a step changes the cost by less than this share")),
       OnlyFor(bounded, SwitchFlag("--allow-negative", allow_negative_, "Drop the bound at 0")),
       OnlyFor(bounded,
               NumberFlag("--upper-bound", "X", options_.upper_bound, "On the voxels' values")),
       OnlyFor(bounded, NumberFlag("--support-radius", "X", options_.support_radius,
                                   "The object lies within this of the axis", kPositive)),
       OnlyFor(iterative,
               SwitchFlag("--no-padding", no_padding_, "Take the object to lie within the grid")),
       OnlyFor({Method::kSart, Method::kMlem, Method::kSartTv},
               IntegerFlag("--subsets", options_.subsets,
                           "Of SART [one for each view] and MLEM [1]", 1)),
       OnlyFor(
           {Method::kSirt, Method::kSart, Method::kSartTv},
           NumberFlag("--relaxation", "X", options_.relaxation, "Of SART and SIRT", kPositive, 2)),
       OnlyFor({Method::kFbp}, EnumFlag("--filter", options_.filter, "Of FBP"))});
  for (const Flag& flag : LongRunFlags(settings_)) flags.push_back(flag);
  return flags;
}

}  // namespace

Command ReconstructCommand() {
  const auto request = std::make_shared<ReconstructRequest>();
  return {"reconstruct",
          "Turn a tomographic scan into a volume",
          request->Flags(),
          [request] { return request->Run(); },
          {}};
}

}  // namespace piazzi::cli
