// The libFuzzer target of every parser. It runs in a folder of valid files, from samples.py. Each
// input replaces the file $PIAZZI_FUZZ_FILE, which the reader $PIAZZI_FUZZ_READER then meets.
//
// Any input may be refused. One that is accepted must solve or fail cleanly, and must be readable
// again once it is written. That takes far longer than parsing, so only some inputs go so far.
#include <absl/strings/str_split.h>
#include <glog/logging.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>

#include "base/fingerprint.h"
#include "base/guard.h"
#include "base/tuning_cache.h"
#include "cli/settings.h"
#include "piazzi/problems/bundle_adjustment/bal_scene.h"
#include "piazzi/problems/bundle_adjustment/colmap_model.h"
#include "piazzi/problems/image_files/image.h"
#include "piazzi/problems/pose_graph/g2o.h"
#include "piazzi/problems/pose_graph/solve.h"
#include "piazzi/problems/tomography/scan_files.h"
#include "problems/tomography/io/scan_source.h"
#include "solver/distributed/checkpoint.h"

namespace piazzi {
namespace {

struct Input {
  std::string file;
  std::string_view bytes;

  // By the contents, so that a failure repeats.
  bool OneIn(size_t count) const { return std::hash<std::string_view>()(bytes) % count == 0; }
  bool GoesFurther() const { return OneIn(64); }
};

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

template <typename Read>
bool Accepts(const Read& read) {
  const auto status = [&] {
    read();
    return Status();
  };
  return internal::Guard(status).ok();
}

void Bal(const Input& input) {
  Result<BalScene> scene = ReadBal(input.file, OneThread());
  if (!scene.ok() || !input.GoesFurther()) return;
  CheckOk(Inspect(*scene, OneThread()).status());
  static_cast<void>(Solve(*scene, Brief(), OneThread()));
  CheckOk(WriteBal(*scene, "out", OneThread()));
  CHECK(ReadBal("out", OneThread())->points == scene->points);
}

// Mutations never keep the checksum, so half of the inputs get a new one.
void Checkpoint(const Input& input) {
  constexpr int64_t kValues = 27, kProgressValues = 11;
  struct {
    uint64_t magic, version, fingerprint, checksum, shared_bytes, own_bytes;
    double progress[kProgressValues], values[kValues];
  } file = {};
  std::copy_n(input.bytes.data(), std::min(input.bytes.size(), sizeof(file)),
              reinterpret_cast<char*>(&file));
  const auto split = static_cast<int64_t>(file.shared_bytes / sizeof(double) % (kValues + 1));
  const Span<double> shared(file.values, split), own(file.values + split, kValues - split);
  const internal::Ranks ranks(OneThread());
  if (input.bytes.size() >= sizeof(file) && input.OneIn(2)) {
    file.checksum = internal::Fingerprint()
                        .AddArray(file.progress, kProgressValues)
                        .AddArray(shared.data(), shared.size())
                        .AddStacked(ranks, own.data(), own.size())
                        .value();
    std::ofstream(input.file, std::ios::binary).write(reinterpret_cast<char*>(&file), sizeof(file));
  }
  Options options = Brief();
  options.max_iterations = 3;
  options.checkpoint = {input.file, 60, true};
  const bool accepted = Accepts([&] {
    internal::Progress progress;
    internal::Checkpoint(ranks, options.checkpoint, file.fingerprint).Read(progress, shared, own);
  });
  if (!accepted || !input.GoesFurther()) return;
  BalScene scene = *ReadBal("scene", OneThread());
  static_cast<void>(Solve(scene, options, OneThread()));
}

void G2o(const Input& input) {
  Result<PoseGraph> graph = ReadG2o(input.file);
  if (!graph.ok() || !input.GoesFurther()) return;
  PoseGraphOptions options;
  static_cast<Options&>(options) = Brief();
  Context context = OneThread();
  if (!SolvePoseGraph(*graph, options, context).ok()) return;
  CheckOk(WriteG2o(*graph, "out"));
  CheckOk(ReadG2o("out").status());
}

void AdjustAndWrite(ColmapModel& model, ColmapOptions colmap) {
  colmap.refine_rigs = true;
  colmap.max_error = 50;
  static_cast<void>(Solve(model, Brief(), OneThread(), colmap));
  std::filesystem::remove_all("out");
  if (!CheckColmapWritable(model, "out").ok()) return;
  CheckOk(WriteColmap(model, "out"));
  CheckOk(ReadColmap("out").status());
}

void Colmap(const Input& input) {
  Result<ColmapModel> model = ReadColmap(".");
  if (model.ok() && input.GoesFurther()) AdjustAndWrite(*model, {});
}

void Priors(const Input& input) {
  const Result<std::vector<PositionPrior>> priors = ReadPositionPriors(input.file);
  if (!priors.ok() || !input.OneIn(256)) return;
  ColmapModel model = *ReadColmap(".");
  ColmapOptions colmap;
  colmap.priors = *priors;
  AdjustAndWrite(model, colmap);
}

void Control(const Input& input) {
  const Result<std::vector<ControlPoint>> points = ReadControlPoints(input.file);
  if (!points.ok() || !input.OneIn(256)) return;
  ColmapModel model = *ReadColmap(".");
  ColmapOptions colmap;
  colmap.control_points = *points;
  AdjustAndWrite(model, colmap);
}

void AnyImage(const Input& input) { static_cast<void>(ReadImage(input.file)); }

void ReadWholeScan(const std::string& path) {
  static_cast<void>(tomography::ReadScan(path, {}, OneThread()));
}

void Scan(const Input& input) {
  // Scans name further files. Without slashes or escapes, those are in the sample's folder.
  if (input.bytes.find_first_of("/\\") != std::string_view::npos) return;
  const auto open = [&] {
    input.file == "scan.toml" ? internal::OpenDescription(input.file)
                              : internal::OpenScanFile(input.file);
  };
  if (Accepts(open) && input.OneIn(16)) ReadWholeScan(input.file);
}

void Angles(const Input& input) {
  const bool accepted = Accepts([&] { internal::ReadAngles(input.file, 1); });
  if (accepted && input.OneIn(16)) ReadWholeScan("scan.toml");
}

void Vectors(const Input& input) {
  const bool accepted = Accepts([&] { internal::ReadViewVectors(input.file); });
  if (accepted && input.OneIn(16)) ReadWholeScan("scan.toml");
}

void Tuning(const Input& input) {
  internal::LaunchShapes shapes(OneThread().host());
  internal::LoadTuningCache(input.file, {}, shapes);
}

// Lines of a flag and its value.
void Flags(const Input& input) {
  static cli::Settings settings;
  static const std::vector<cli::Flag> groups[] = {JobFlags(settings), SolverFlags(settings)};
  for (const absl::string_view line : absl::StrSplit(std::string(input.bytes), '\n')) {
    const std::pair<std::string, std::string> words = absl::StrSplit(line, absl::MaxSplits(' ', 1));
    for (const std::vector<cli::Flag>& group : groups) {
      for (const cli::Flag& flag : group) {
        if (flag.name == words.first) static_cast<void>(flag.set(words.second));
      }
    }
  }
}

}  // namespace
}  // namespace piazzi

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::map<std::string, void (*)(const piazzi::Input&)> readers = {
      {"bal", piazzi::Bal},        {"g2o", piazzi::G2o},
      {"colmap", piazzi::Colmap},  {"priors", piazzi::Priors},
      {"image", piazzi::AnyImage}, {"scan", piazzi::Scan},
      {"angles", piazzi::Angles},  {"vectors", piazzi::Vectors},
      {"tuning", piazzi::Tuning},  {"checkpoint", piazzi::Checkpoint},
      {"flags", piazzi::Flags},    {"control", piazzi::Control}};
  static const std::string file = CHECK_NOTNULL(std::getenv("PIAZZI_FUZZ_FILE"));
  static const auto read = readers.at(CHECK_NOTNULL(std::getenv("PIAZZI_FUZZ_READER")));
  const piazzi::Input input{file, {reinterpret_cast<const char*>(data), size}};
  std::ofstream(file, std::ios::binary) << input.bytes;
  read(input);
  return 0;
}
