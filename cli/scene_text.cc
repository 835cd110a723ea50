#include "cli/scene_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

namespace piazzi::cli {

std::string DescribeSize(const SceneStatistics& scene) {
  return absl::StrFormat("%d cameras, %d points, %d observations", scene.cameras, scene.points,
                         scene.observations);
}

std::string DescribeScene(const SceneStatistics& scene) {
  std::string text = absl::StrFormat("%s\nerror in pixels: RMS %.4f, mean %.4f\n",
                                     DescribeSize(scene), scene.rms_error, scene.mean_error);
  for (const std::string& line : Weaknesses(scene)) absl::StrAppend(&text, line, "\n");
  return text;
}

internal::ProblemShape ShapeOfScene(const SceneStatistics& size, int width) {
  internal::ProblemShape shape;
  shape.values = shape.columns = width * size.cameras + 3 * size.points;
  shape.blocks = size.cameras + size.points;
  shape.diagonal_entries = size.cameras * width * width + 9 * size.points;
  shape.residuals = shape.track_residuals = shape.gpu_residuals = size.observations;
  shape.rows = shape.cells = shape.indices = 2 * size.observations;
  shape.jacobian_entries = shape.rows * (width + 3);
  shape.max_slots = 2;
  shape.tracks = size.points;
  shape.track_batches = 1;
  shape.eliminated_width = 3;
  return shape;
}

void NoteScene(const SceneStatistics& before, const SceneStatistics& after, Job& job) {
  job.Note("RMS error", absl::StrFormat("%.4f -> %.4f pixels", before.rms_error, after.rms_error));
  for (const std::string& line : Weaknesses(after)) {
    job.Warn(line);
    if (job.page()) job.page()->warnings.pop_back();  // It has its own, which give examples.
  }
  Report& report = job.report();
  report.Set("/scene/cameras", after.cameras);
  report.Set("/scene/points", after.points);
  report.Set("/scene/observations", after.observations);
  report.Set("/scene/initial_rms_error", before.rms_error);
  report.Set("/scene/final_rms_error", after.rms_error);
  report.Set("/scene/initial_mean_error", before.mean_error);
  report.Set("/scene/final_mean_error", after.mean_error);
  report.Set("/scene/unseen_cameras", after.unseen_cameras);
  report.Set("/scene/unseen_points", after.unseen_points);
  report.Set("/scene/points_seen_once", after.points_seen_once);
  report.Set("/scene/initial_observations_behind", before.observations_behind);
  report.Set("/scene/final_observations_behind", after.observations_behind);
}

}  // namespace piazzi::cli
