#include <absl/strings/str_format.h>

#include <filesystem>
#include <memory>

#include "base/files/file.h"
#include "cli/commands.h"
#include "cli/outputs.h"
#include "piazzi/problems/tomography/scan_files.h"
#include "problems/image_files/frames.h"
#include "problems/tomography/io/scan_recipe.h"
#include "problems/tomography/names.h"
#include "problems/tomography/operators/points.h"

namespace piazzi::cli {
namespace {

struct ScanRequest {
  internal::ScanRecipe recipe;
  std::string output, volume, truth;
  double arc = 0, tilt = 0, scale = 1;
  bool quiet = false;

  void CheckOutputs() const {
    Outputs outputs;
    outputs.Add("the description", output);
    const std::string stem = std::filesystem::path(output).replace_extension();
    for (const char* suffix : {"_views.txt", "_projections.npy", "_weights.npy"}) {
      outputs.Add("an array of the scan", stem + suffix);
    }
    outputs.Add("the truth", truth);
    if (volume.empty()) return;
    const std::unique_ptr<internal::Frames> frames = internal::OpenFrames(volume);
    for (const std::string& file : frames->files) outputs.Spare("the volume", file);
  }

  Status Run() {
    CheckOutputs();
    internal::CheckWritable(output);
    if (!truth.empty()) PIAZZI_RETURN_IF_ERROR(CheckImagePath(truth));
    recipe.arc = arc * tomography::kDegree;
    recipe.tilt = tilt * tomography::kDegree;
    Image image = volume.empty() ? Image() : *ReadImage(volume);
    for (float& value : image.values) value *= static_cast<float>(scale);
    Context context;
    const tomography::Scan scan = GenerateScan(recipe, image, !truth.empty(), context);
    PIAZZI_RETURN_IF_ERROR(WriteScan(scan, output));
    if (!truth.empty()) {
      PIAZZI_RETURN_IF_ERROR(
          WriteImage(internal::VolumeImage(scan, std::move(image.values)), truth));
    }
    if (!quiet) {
      absl::PrintF("%s: %d views of %d x %d pixels\n", output, scan.geometry.views.size(),
                   scan.geometry.rows, scan.geometry.columns);
    }
    return {};
  }
};

}  // namespace

Command GenerateScanCommand() {
  constexpr double kMin = 1e-6;
  const auto request = std::make_shared<ScanRequest>();
  internal::ScanRecipe& recipe = request->recipe;
  std::vector<Flag> flags = {
      Required(TextFlag("-o,--output", "FILE.toml", request->output,
                        "The description to write; its arrays go beside it")),
      EnumFlag("--geometry", recipe.scanner, "The scanner [cone]"),
      TextFlag("--volume", "FILE", request->volume, "Project this, in place of the head phantom"),
      NumberFlag("--scale", "X", request->scale, "Turns that volume's values into 1/mm"),
      TextFlag("--truth", "FILE", request->truth, "Also write the volume that was scanned"),
      IntegerFlag("--size", recipe.size,
                  "Voxels across the phantom [128], or a tomosynthesis detector's columns", 4,
                  1 << 14),
      IntegerFlag("--slices", recipe.slices, "Of the phantom [as --size; 1 for a fan]", 1, 1 << 14),
      IntegerFlag("--views", recipe.views, "How many [to suit the size]", 1, 1 << 20),
      NumberFlag("--arc", "DEGREES", request->arc, "That the views cover [180, 360 or 1080]", kMin,
                 1e5),
      NumberFlag("--photons", "N", recipe.photons, "In each open pixel [no noise]", kMin),
      NumberFlag("--centre-error", "PIXELS", recipe.centre_error, "A hidden shift of the axis",
                 -1e4, 1e4),
      NumberFlag("--tilt", "DEGREES", request->tilt, "A hidden turn of the detector", -45, 45),
      NumberFlag("--jitter", "PIXELS", recipe.jitter, "Hidden shifts of each view, RMS", 0, 1e3),
      IntegerFlag("--seed", recipe.seed, "Of the random numbers"),
      SwitchFlag("-q,--quiet", request->quiet, "Print only errors")};
  return {"scan",
          "A tomographic scan of a head phantom, or of a volume",
          std::move(flags),
          [request] { return request->Run(); },
          {}};
}

}  // namespace piazzi::cli
