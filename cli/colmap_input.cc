#include <absl/strings/str_format.h>

#include <cmath>
#include <filesystem>

#include "cli/input_kind.h"
#include "cli/scene_text.h"
#include "piazzi/base/internal/guard.h"
#include "piazzi/base/internal/ranks.h"
#include "piazzi/problems/bundle_adjustment/colmap_model.h"
#include "report/scene.h"

namespace piazzi::cli {
namespace {

// A switch that turns these options off.
Flag FixFlag(std::string name, std::vector<bool*> refine, std::string help) {
  return {std::move(name), "", std::move(help), [refine = std::move(refine)](const std::string&) {
            for (bool* option : refine) *option = false;
            return Status();
          }};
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
        TextFlag("--position-priors", "FILE", priors_, "Lines of IMAGE_NAME X Y Z [SIGMA]"),
        NumberFlag("--prior-sigma", "X", sigma_, "For the lines that give none", kPositive),
        NumberFlag("--max-error", "PIXELS", colmap_.max_error,
                   "Then remove observations with a larger error, and solve again", kPositive),
        ChoiceFlag(
            "--output-format", {"text", "binary"},
            [this](int choice) { format_ = static_cast<ColmapFormat>(choice); }, "[the input's]")};
  }

  double InitialRadius() const override { return ColmapSolverDefaults().initial_radius; }

  void Solve(Job& job) override {
    const Settings& settings = job.settings();
    colmap_.loss = settings.loss;
    job.outputs().Spare("the position priors", priors_);
    if (priors_.empty() && sigma_ != kUsualSigma) {
      job.Warn("--prior-sigma has no effect without --position-priors");
    }
    if (!priors_.empty()) colmap_.priors = *ReadPositionPriors(priors_, sigma_);
    ColmapModel model = *ReadColmap(settings.input);
    const SceneStatistics before = *Inspect(model, job.context());
    model.format = format_.value_or(model.format);
    const bool writes = !settings.output.empty() && internal::Ranks(job.context()).first();
    if (writes) internal::ThrowIfError(CheckColmapWritable(model, settings.output));
    job.Begin(DescribeSize(before));
    if (job.page()) AddScene(report::kBefore, model, job.context(), *job.page());
    const Summary summary = *piazzi::Solve(model, job.options(), job.context(), colmap_);
    if (writes) internal::ThrowIfError(WriteColmap(model, settings.output));
    const SceneStatistics after = *Inspect(model, job.context());
    if (job.page()) AddScene(report::kAfter, model, job.context(), *job.page());
    NoteScene(before, after, job);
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
                           model.format == ColmapFormat::kText ? "text" : "binary",
                           model.cameras.size(), model.rigs.size(), model.frames.size(),
                           DescribeScene(*Inspect(model)));
  }

 private:
  static constexpr double kUsualSigma = 1;

  ColmapOptions colmap_;
  std::string priors_;
  double sigma_ = kUsualSigma;
  std::optional<ColmapFormat> format_;
};

}  // namespace

std::unique_ptr<InputKind> ColmapInput() { return std::make_unique<ColmapKind>(); }

}  // namespace piazzi::cli
