#include <absl/strings/str_format.h>

#include <memory>

#include "base/files/file.h"
#include "cli/commands.h"
#include "piazzi/problems/bundle_adjustment/generate.h"
#include "problems/bundle_adjustment/names.h"

namespace piazzi::cli {
namespace {

struct SceneRequest {
  SceneRecipe recipe;
  int64_t observations = 0, seed = 1;
  std::string output;
  bool quiet = false;

  Status Run() {
    internal::CheckWritable(output);
    recipe.observations = observations > 0 ? observations : int64_t{4} * recipe.points;
    recipe.seed = seed;
    const BalScene scene = *GenerateScene(recipe);
    PIAZZI_RETURN_IF_ERROR(WriteBal(scene, output));
    if (!quiet) {
      absl::PrintF("%s: %d cameras, %d points, %d observations\n", output, scene.camera_count(),
                   scene.point_count(), scene.observation_count());
    }
    return {};
  }
};

Command SceneCommand(SceneKind kind, const char* help) {
  const auto request = std::make_shared<SceneRequest>();
  SceneRecipe& recipe = request->recipe;
  recipe.kind = kind;
  std::vector<Flag> flags = {
      Required(TextFlag("-o,--output", "FILE", request->output, "The BAL file to write")),
      IntegerFlag("--cameras", recipe.cameras, "How many", 2),
      IntegerFlag("--points", recipe.points, "How many", 1),
      IntegerFlag("--observations", request->observations, "About how many [4 for each point]", 2),
      IntegerFlag("--seed", request->seed, "Of the random numbers"),
      NumberFlag("--roughness", "X", recipe.roughness, "Scales the error of the start; 8 is hard"),
      SwitchFlag("-q,--quiet", request->quiet, "Print only errors")};
  return {internal::NameOf(kind), help, std::move(flags), [request] { return request->Run(); }, {}};
}

}  // namespace

Command GeneratePhotosCommand() {
  return SceneCommand(SceneKind::kPhotos, "A BAL scene like a collection of photos");
}

Command GenerateStreetCommand() {
  return SceneCommand(SceneKind::kStreet, "A BAL scene like a drive along a street");
}

}  // namespace piazzi::cli
