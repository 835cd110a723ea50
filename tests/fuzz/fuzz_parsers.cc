// The libFuzzer target of every parser. It runs in a folder of valid files, from run.py. Each input
// replaces the file $PIAZZI_FUZZ_FILE, which the reader $PIAZZI_FUZZ_READER then meets.
//
// Any input may be refused. One that is accepted must solve or fail cleanly, and must be readable
// again once it is written.
#include <glog/logging.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "piazzi/base/internal/tuning_cache.h"
#include "piazzi/problems/bundle_adjustment/bal_scene.h"
#include "piazzi/problems/bundle_adjustment/colmap_model.h"
#include "piazzi/problems/image_files/image.h"
#include "piazzi/problems/pose_graph/g2o.h"
#include "piazzi/problems/pose_graph/solve.h"
#include "piazzi/problems/tomography/scan_files.h"

namespace piazzi {
namespace {

Context OneThread() {
  static const Context context({1});
  return context;
}

Options Brief() {
  Options options;
  options.device = Device::kCpu;
  options.max_iterations = 2;
  return options;
}

void CheckOk(const Status& status) { CHECK(status.ok()) << status.message(); }

void Bal(const std::string& file) {
  Result<BalScene> scene = ReadBal(file, OneThread());
  if (!scene.ok()) return;
  CheckOk(Inspect(*scene, OneThread()).status());
  static_cast<void>(Solve(*scene, Brief(), OneThread()));
  CheckOk(WriteBal(*scene, "out", OneThread()));
  CHECK(ReadBal("out", OneThread())->points == scene->points);
}

void Checkpoint(const std::string& file) {
  BalScene scene = *ReadBal("scene", OneThread());
  Options options = Brief();
  options.checkpoint = {file, 60, true};
  static_cast<void>(Solve(scene, options, OneThread()));
}

void G2o(const std::string& file) {
  Result<PoseGraph> graph = ReadG2o(file);
  if (!graph.ok()) return;
  PoseGraphOptions options;
  static_cast<Options&>(options) = Brief();
  Context context = OneThread();
  if (!SolvePoseGraph(*graph, options, context).ok()) return;
  CheckOk(WriteG2o(*graph, "out"));
  CheckOk(ReadG2o("out").status());
}

void Colmap(const std::string& /*file*/) {
  Result<ColmapModel> model = ReadColmap(".");
  const Result<std::vector<PositionPrior>> priors = ReadPositionPriors("priors.txt");
  if (!model.ok() || !priors.ok()) return;
  ColmapOptions colmap;
  if (model->format == ColmapFormat::kText) colmap.priors = *priors;
  colmap.refine_rigs = true;
  colmap.max_error = 50;
  static_cast<void>(Solve(*model, Brief(), OneThread(), colmap));
  std::filesystem::remove_all("out");
  if (!CheckColmapWritable(*model, "out").ok()) return;
  CheckOk(WriteColmap(*model, "out"));
  CheckOk(ReadColmap("out").status());
}

void AnyImage(const std::string& file) { static_cast<void>(ReadImage(file)); }

void Scan(const std::string& file) {
  const bool header = std::filesystem::path(file).extension() == ".xtekct";
  static_cast<void>(tomography::ReadScan(header ? file : "scan.toml", {}, OneThread()));
}

void Tuning(const std::string& file) {
  internal::LaunchShapes shapes(OneThread().host());
  internal::LoadTuningCache(file, {}, shapes);
}

}  // namespace
}  // namespace piazzi

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::map<std::string, void (*)(const std::string&)> readers = {
      {"bal", piazzi::Bal},
      {"g2o", piazzi::G2o},
      {"colmap", piazzi::Colmap},
      {"image", piazzi::AnyImage},
      {"scan", piazzi::Scan},
      {"tuning", piazzi::Tuning},
      {"checkpoint", piazzi::Checkpoint}};
  static const std::string file = CHECK_NOTNULL(std::getenv("PIAZZI_FUZZ_FILE"));
  static const std::string reader = CHECK_NOTNULL(std::getenv("PIAZZI_FUZZ_READER"));
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  // Scans name further files. Without slashes or escapes, those are in this folder.
  if (reader == "scan" && bytes.find_first_of("/\\") != std::string_view::npos) return 0;
  std::ofstream(file, std::ios::binary) << bytes;
  readers.at(reader)(file);
  return 0;
}
