#include <absl/strings/str_format.h>

#include <cmath>
#include <filesystem>

#include "base/guard.h"
#include "base/ranks.h"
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
    job.outputs().Spare("the position priors", priors_);
    for (const auto& [given, flag] :
         {std::pair(sigma_ != kUsualSigma, "--prior-sigma"),
          {colmap_.prior_coordinates != PriorCoordinates::kAuto, "--prior-coordinates"},
          {colmap_.prior_loss.has_value(), "--prior-loss"}}) {
      if (given && priors_.empty()) {
        job.Warn(absl::StrFormat("%s has no effect without --position-priors", flag));
      }
    }
    if (!priors_.empty()) colmap_.priors = *ReadPositionPriors(priors_, sigma_);
    internal::ThreadPool& threads = job.context().host().threads();
    ColmapModel& model = model_;
    colmap::Links links = colmap::Read(settings.input, threads, model);
    const SceneStatistics before = Summarize(MeasureErrors(model, links, threads), links, threads);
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
    if (std::isfinite(colmap_.max_error) || !priors_.empty() || findings.restored_points > 0) {
      job.RetireCheckpoint();
    }
    const SceneStatistics& after = findings.statistics;
    if (job.page()) AddScene(report::kAfter, model, job.context(), *job.page());
    NoteScene(before, after, job);
    NoteFindings(findings, job);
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
  std::string priors_;
  double sigma_ = kUsualSigma;
  std::optional<ColmapFormat> format_;
};

}  // namespace

std::unique_ptr<InputKind> ColmapInput() { return std::make_unique<ColmapKind>(); }

}  // namespace piazzi::cli
