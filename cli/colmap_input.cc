#include <absl/strings/str_format.h>

#include <cmath>
#include <filesystem>

#include "base/guard.h"
#include "base/ranks.h"
#include "cli/id_lists.h"
#include "cli/input_kind.h"
#include "cli/scene_text.h"
#include "piazzi/base/internal/backend.h"
#include "piazzi/problems/bundle_adjustment/colmap_model.h"
#include "problems/bundle_adjustment/colmap/errors.h"
#include "problems/bundle_adjustment/colmap/linked_model.h"
#include "problems/bundle_adjustment/names.h"
#include "report/scene.h"

namespace piazzi::cli {
namespace {

namespace colmap = internal::colmap;

// A switch that turns these options off.
Flag FixFlag(std::string name, std::vector<bool*> refine, std::string help) {
  return {std::move(name), "", std::move(help), [refine = std::move(refine)](const std::string&) {
            for (bool* option : refine) *option = false;
            return Status();
          }};
}

void NoteFindings(const ColmapFindings& findings, Job& job) {
  Report& report = job.report();
  report.Set("/scene/restored_points", findings.restored_points);
  if (findings.restored_points > 0) {
    job.Note("Restored",
             absl::StrFormat("%d points to the front of their cameras", findings.restored_points));
  }
  if (findings.origin) {
    report.Set("/scene/origin/latitude", (*findings.origin)[0]);
    report.Set("/scene/origin/longitude", (*findings.origin)[1]);
    report.Set("/scene/origin/altitude", (*findings.origin)[2]);
  }
  report.SetArray("/scene/rejected_priors");
  for (const std::string& name : findings.rejected_priors) {
    report.Set("/scene/rejected_priors/-", name);
  }
  report.SetArray("/scene/open_intrinsics");
  for (size_t i = 0; i < findings.open_intrinsics.size(); ++i) {
    const OpenIntrinsic& open = findings.open_intrinsics[i];
    const std::string entry = absl::StrFormat("/scene/open_intrinsics/%d/", i);
    report.Set(entry + "camera", open.camera_id);
    report.Set(entry + "name", open.name);
    report.Set(entry + "deviation", open.deviation);
  }
}

void NoteControl(const std::vector<ControlError>& errors, Job& job) {
  double squares = 0, used = 0;
  job.report().SetArray("/scene/control_points");
  for (size_t i = 0; i < errors.size(); ++i) {
    const std::string entry = absl::StrFormat("/scene/control_points/%d/", i);
    job.report().Set(entry + "name", errors[i].name);
    job.report().Set(entry + "rejected", errors[i].rejected);
    job.report().SetArray(entry + "offset");
    for (const double offset : errors[i].offset) {
      job.report().Set(entry + "offset/-", offset);
      squares += errors[i].rejected ? 0 : offset * offset;
    }
    used += errors[i].rejected ? 0 : 1;
  }
  if (used == 0) return;
  job.Note("Control", absl::StrFormat("%g points, RMS %.3g from their positions", used,
                                      std::sqrt(squares / used)));
}

class ColmapKind final : public InputKind {
 public:
  std::string name() const override { return "COLMAP model"; }

  bool Accepts(const std::string& path) const override {
    std::error_code ignored;
    const std::filesystem::path stem = std::filesystem::path(path).stem();
    if (std::filesystem::is_directory(path, ignored)) return true;
    if (stem == "cameras" || stem == "images" || stem == "points3D") {
      throw Failure(InvalidInput(path + ": for a COLMAP model, name the folder"));
    }
    return false;
  }

  std::vector<Flag> Flags() override {
    return {
        FixFlag("--fix-poses", {&colmap_.refine_poses}, "Keep the poses"),
        FixFlag("--fix-points", {&colmap_.refine_points}, "Keep the points"),
        FixFlag("--fix-intrinsics", {&colmap_.refine_focal_length, &colmap_.refine_distortion},
                "Keep the focal lengths and the distortion"),
        FixFlag("--fix-focal-length", {&colmap_.refine_focal_length}, "Keep the focal lengths"),
        FixFlag("--fix-distortion", {&colmap_.refine_distortion}, "Keep the distortion"),
        SwitchFlag("--refine-principal-point", colmap_.refine_principal_point,
                   "Adjust the principal points too"),
        SwitchFlag("--refine-rigs", colmap_.refine_rigs, "Adjust where cameras sit on their rigs"),
        ListFlag(constant_images_, "Keep these poses: ids, ranges and names, or @FILE"),
        ListFlag(constant_cameras_, "Keep the intrinsics of these"),
        ListFlag(constant_points_, "Keep these points"),
        ListFlag(local_images_, "Adjust only these, and the points that they see"),
        TextFlag("--control-points", "FILE", controls_,
                 "Lines of X Y Z PIXEL_X PIXEL_Y IMAGE_NAME [NAME]"),
        NumberFlag("--control-sigma", "X", control_sigma_, "Of their positions", kPositive),
        TextFlag("--position-priors", "FILE", priors_,
                 "Lines of IMAGE_NAME X Y Z [SIGMA], or a CSV file"),
        NumberFlag("--prior-sigma", "X", sigma_, "For the lines that give none", kPositive),
        EnumFlag("--prior-coordinates", colmap_.prior_coordinates,
                 "Degrees become metres east, north and up"),
        PriorLossFlag(),
        NumberFlag("--max-error", "PIXELS", colmap_.max_error,
                   "Then remove observations with a larger error, and solve again", kPositive),
        ChoiceFlag(
            "--output-format", internal::AllNames<ColmapFormat>(),
            [this](int choice) { format_ = internal::NamedValue<ColmapFormat>(choice); },
            "[the input's]")};
  }

  internal::ProblemShape GuessShape(const Settings& settings) const override {
    constexpr int kUsualWidth = 8;  // A pose, a focal length and one term of distortion.
    internal::ProblemShape shape = ShapeOfScene(colmap::GuessSize(settings.input), kUsualWidth);
    shape.cells += shape.residuals;
    return shape;
  }

  void Solve(Job& job) override {
    const Settings& settings = job.settings();
    colmap_.loss = settings.loss;
    ReadKnownPositions(job);
    internal::ThreadPool& threads = job.context().host().threads();
    ColmapModel& model = model_;
    colmap::Links links = colmap::Read(settings.input, threads, model);
    colmap_.constant_images = constant_images_.Images(model);
    colmap_.constant_cameras = constant_cameras_.Cameras(model);
    colmap_.constant_points = constant_points_.Points(model);
    colmap_.local_images = local_images_.Images(model);
    colmap::ViewErrors errors = MeasureErrors(model, links, threads);
    const SceneStatistics before = Summarize(errors, links, threads);
    // Outliers hide a gain from the RMS error.
    const bool medians = settings.loss.kind != LossKind::kSquared && colmap_.local_images.empty();
    const double median = medians ? MedianOf(errors, threads) : 0;
    errors = colmap::ViewErrors();
    model.format = format_.value_or(model.format);
    const bool writes = !settings.output.empty() && internal::Ranks(job.context()).first();
    if (writes) internal::ThrowIfError(CheckColmapWritable(model, settings.output));
    job.Begin(DescribeSize(before));
    if (job.page()) AddScene(report::kBefore, model, job.context(), *job.page());
    ColmapFindings findings;
    const Summary summary =
        *colmap::Solve(model, std::move(links), job.options(), job.context(), colmap_, &findings);
    if (writes) colmap::Write(model, settings.output, threads);
    // Then the model that is written is no longer that of the checkpoint.
    if (std::isfinite(colmap_.max_error) || !priors_.empty() || !controls_.empty() ||
        findings.restored_points > 0) {
      job.RetireCheckpoint();
    }
    const SceneStatistics& after = findings.statistics;
    if (job.page()) AddScene(report::kAfter, model, job.context(), *job.page());
    NoteScene(before, after, job);
    if (medians) {
      job.Note("Median", absl::StrFormat("%.4f -> %.4f pixels", median, *findings.median_error));
      job.report().Set("/scene/initial_median_error", median);
      job.report().Set("/scene/final_median_error", *findings.median_error);
    }
    NoteFindings(findings, job);
    NoteControl(findings.control_errors, job);
    if (std::isfinite(colmap_.max_error)) {
      const int64_t observations = before.observations - after.observations;
      job.Note("Removed", absl::StrFormat("%d observations and %d points", observations,
                                          before.points - after.points));
      job.report().Set("/scene/removed_observations", observations);
      job.report().Set("/scene/removed_points", before.points - after.points);
    }
    job.Finish(summary);
  }

  std::string Describe(const std::string& path) const override {
    const ColmapModel model = *ReadColmap(path);
    return absl::StrFormat("%s, with %d sets of intrinsics, %d rigs and %d frames\n%s",
                           internal::NameOf(model.format), model.cameras.size(), model.rigs.size(),
                           model.frames.size(), DescribeScene(*Inspect(model)));
  }

 private:
  static constexpr double kUsualSigma = 1;

  static Flag ListFlag(IdList& list, std::string help) {
    return TextFlag(list.flag, "LIST", list.text, std::move(help));
  }

  void ReadKnownPositions(Job& job) {
    job.outputs().Spare("the position priors", priors_);
    job.outputs().Spare("the control points", controls_);
    for (const IdList* list :
         {&constant_images_, &constant_cameras_, &constant_points_, &local_images_}) {
      job.outputs().Spare(std::string("the list of ") + list->flag, list->path());
    }
    for (const auto& [given, flag] :
         {std::pair(sigma_ != kUsualSigma, "--prior-sigma"),
          {colmap_.prior_coordinates != PriorCoordinates::kAuto && controls_.empty(),
           "--prior-coordinates"},
          {colmap_.prior_loss.has_value() && controls_.empty(), "--prior-loss"}}) {
      if (given && priors_.empty()) {
        job.Warn(absl::StrFormat("%s has no effect without --position-priors", flag));
      }
    }
    if (control_sigma_ != ControlPoint().sigma && controls_.empty()) {
      job.Warn("--control-sigma has no effect without --control-points");
    }
    if (!priors_.empty()) colmap_.priors = *ReadPositionPriors(priors_, sigma_);
    if (!controls_.empty()) colmap_.control_points = *ReadControlPoints(controls_, control_sigma_);
  }

  Flag PriorLossFlag() {
    Flag flag = LossFlag(prior_loss_);
    flag.name = "--prior-loss";
    flag.help = "In standard deviations [Cauchy's, and wrong priors are rejected]";
    flag.set = [this, set = flag.set](const std::string& text) {
      Status status = set(text);
      colmap_.prior_loss = prior_loss_;
      return status;
    };
    return flag;
  }

  ColmapModel model_;
  ColmapOptions colmap_;
  Loss prior_loss_;
  IdList constant_images_{"--constant-images"}, constant_cameras_{"--constant-cameras"},
      constant_points_{"--constant-points"}, local_images_{"--local-images"};
  std::string priors_, controls_;
  double sigma_ = kUsualSigma, control_sigma_ = ControlPoint().sigma;
  std::optional<ColmapFormat> format_;
};

}  // namespace

std::unique_ptr<InputKind> ColmapInput() { return std::make_unique<ColmapKind>(); }

}  // namespace piazzi::cli
