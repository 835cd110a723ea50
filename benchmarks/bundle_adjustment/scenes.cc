#include "scenes.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <future>

#include "piazzi/problems/bundle_adjustment/generate.h"

namespace benchmarks {
namespace {

using piazzi::BalScene;

struct Source {
  const char* name;
  double best_cost;
  const char* file;  // Null for a synthetic scene.
  piazzi::SceneRecipe recipe;
};

constexpr auto kPhotos = piazzi::SceneKind::kPhotos, kStreet = piazzi::SceneKind::kStreet;
constexpr Source kSources[] = {
    {"dubrovnik-16", 1.803390e4, "problem-16-22106-pre.txt.bz2", {}},
    {"ladybug-49", 1.334424e4, "problem-49-7776-pre.txt.bz2", {}},
    {"final-93", 1.455451e5, "problem-93-61203-pre.txt.bz2", {}},
    {"photos-257", 6.757154e4, nullptr, {kPhotos, 257, 65132, 225911}},
    {"street-1723", 2.300213e5, nullptr, {kStreet, 1723, 156502, 678718}},
    {"photos-1778", 1.867975e6, nullptr, {kPhotos, 1778, 993923, 5001946}},
    {"photos-4585", 3.791575e6, nullptr, {kPhotos, 4585, 1324582, 9125125}},
    {"photos-13682", 1.185786e7, nullptr, {kPhotos, 13682, 4456117, 28987644}},
    {"rough-257", 6.757154e4, nullptr, {kPhotos, 257, 65132, 225911, 1, 8}},
    {"rough-1778", 1.867975e6, nullptr, {kPhotos, 1778, 993923, 5001946, 1, 8}},
};

// The copies share nothing, so their best cost is known too.
void AppendCopy(const BalScene& part, BalScene& whole) {
  const auto append = [](auto& values, const auto& more, auto offset) {
    for (const auto value : more) values.push_back(value + offset);
  };
  append(whole.camera_indices, part.camera_indices, static_cast<int32_t>(whole.camera_count()));
  append(whole.point_indices, part.point_indices, static_cast<int32_t>(whole.point_count()));
  append(whole.cameras, part.cameras, 0.0);
  append(whole.points, part.points, 0.0);
  append(whole.pixels, part.pixels, 0.0);
}

Scene Make(const Source& source, const SceneRequest& request) {
  const BalScene one = source.file == nullptr
                           ? *piazzi::GenerateScene(source.recipe)
                           : *piazzi::ReadBal(request.data + "/bal/" + source.file);
  const double best_cost = request.copies * source.best_cost;
  Scene scene{source.name, best_cost, best_cost * (source.recipe.roughness > 1 ? 1.01 : 1.001),
              one};
  for (int copy = 1; copy < request.copies; ++copy) AppendCopy(one, scene.bal);
  return scene;
}

}  // namespace

std::vector<piazzi::cli::Flag> SceneRequest::Flags() {
  std::string help = "all, or any of";
  for (const Source& source : kSources) help += std::string(" ") + source.name;
  return {piazzi::cli::TextFlag("--scenes", "A,B", names, help),
          piazzi::cli::TextFlag("--data", "FOLDER", data, "Holds bal/ [../shared/data]"),
          piazzi::cli::IntegerFlag("--copies", copies, "Of each scene, solved as one problem", 1)};
}

std::vector<Scene> SceneRequest::Load() const {
  std::vector<std::future<Scene>> pending;
  for (const absl::string_view name : absl::StrSplit(names, ',')) {
    const size_t before = pending.size();
    for (const Source& source : kSources) {
      if (name != "all" && !absl::EqualsIgnoreCase(name, source.name)) continue;
      pending.push_back(std::async(std::launch::async, [&] { return Make(source, *this); }));
    }
    if (pending.size() == before) {
      throw piazzi::Failure(piazzi::InvalidInput("unknown scene " + std::string(name)));
    }
  }
  std::vector<Scene> scenes;
  scenes.reserve(pending.size());
  for (std::future<Scene>& scene : pending) scenes.push_back(scene.get());
  return scenes;
}

}  // namespace benchmarks
