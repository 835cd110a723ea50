// The benchmark scenes: three public BAL files, and generated ones of the larger files' sizes.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "piazzi/problems/bundle_adjustment/bal_scene.h"

namespace benchmarks {

struct Scene {
  std::string name;
  double best_cost = 0;
  double target = 0;  // 0.1% above the best cost, or 1% from a rough start.
  piazzi::BalScene bal;
};

struct SceneRequest {
  std::string names = "dubrovnik-16,ladybug-49,final-93,photos-257";
  std::string data = "../shared/data";
  int32_t copies = 1;

  std::vector<piazzi::cli::Flag> Flags();
  // Makes all the scenes at once. Throws a Failure for an unknown name or a missing file.
  std::vector<Scene> Load() const;
};

}  // namespace benchmarks
