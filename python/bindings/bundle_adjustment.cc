#include <algorithm>

#include "base/array_view.h"
#include "piazzi/problems/bundle_adjustment/generate.h"
#include "problems/bundle_adjustment/names.h"
#include "problems/bundle_adjustment/scene_marginals.h"
#include "python/bindings/module.h"
#include "python/bindings/running.h"
#include "report/scene.h"

namespace piazzi::python {
namespace {

// The five arrays of a BalScene, of which a solve writes the first two. All are on one side.
class SceneArrays {
 public:
  explicit SceneArrays(nb::handle scene)
      : cameras_(scene[0]),
        points_(scene[1]),
        camera_indices_(scene[2]),
        point_indices_(scene[3]),
        pixels_(scene[4]) {}

  internal::BalView view() const {
    return {cameras_, points_, camera_indices_, point_indices_, pixels_};
  }
  bool on_gpu() const { return points_.on_gpu(); }
  BalScene Copy() const {
    return {cameras_.ToVector(), points_.ToVector(), camera_indices_.ToVector(),
            point_indices_.ToVector(), pixels_.ToVector()};
  }

 private:
  Borrowed<double> cameras_, points_;
  Borrowed<const int32_t> camera_indices_, point_indices_;
  Borrowed<const double> pixels_;
};

nb::tuple ToArrays(BalScene scene) {
  return nb::make_tuple(ToNumpy(std::move(scene.cameras)), ToNumpy(std::move(scene.points)),
                        ToNumpy(std::move(scene.camera_indices)),
                        ToNumpy(std::move(scene.point_indices)), ToNumpy(std::move(scene.pixels)));
}

nb::tuple ReadScene(nb::handle path) {
  const std::string name = ToBytes(path);
  BalScene scene;
  WithoutGil([&] { scene = *ReadBal(name); });
  return ToArrays(std::move(scene));
}

void WriteScene(nb::handle arrays, nb::handle path) {
  const BalScene scene = SceneArrays(arrays).Copy();
  const std::string name = ToBytes(path);
  WithoutGil([&] { internal::ThrowIfError(WriteBal(scene, name)); });
}

nb::tuple Generate(nb::dict options) {
  Keywords keywords(options);
  SceneRecipe recipe;
  int64_t seed = 1;
  keywords.Read("kind", recipe.kind);
  keywords.Read("cameras", recipe.cameras);
  keywords.Read("points", recipe.points);
  keywords.Read("observations", recipe.observations);
  keywords.Read("roughness", recipe.roughness);
  keywords.Read("seed", seed);
  recipe.seed = seed;
  BalScene scene;
  WithoutGil([&] { scene = *GenerateScene(recipe); });
  return ToArrays(std::move(scene));
}

// One thread would take a twentieth as long over this as a GPU takes to solve.
void CopyStart(Span<const double> start, Span<double> target, const internal::BalView& scene,
               Context& context) {
  constexpr int64_t kGrain = 1 << 14;
  if (start.empty()) return;
  if (scene.gpu != nullptr) {
    return internal::ArrayView(start, scene.gpu).CopyTo({target, scene.gpu});
  }
  context.host().threads().ForRanges(target.size(), kGrain, [&](internal::Range range) {
    std::copy_n(&start[range.begin], range.size(), &target[range.begin]);
  });
}

// `start` has the cameras and points to begin from, or two Nones if the scene has them.
nb::tuple SolveScene(nb::handle arrays, nb::tuple start, nb::dict given, nb::handle watcher) {
  const SceneArrays scene(arrays);
  const Borrowed<const double> cameras(start[0]), points(start[1]);
  Keywords keywords(given);
  Options options;
  ReadOptions(keywords, options);
  const Loss loss = ReadLoss(keywords);
  Lease lease(keywords);
  keywords.Finish();
  Monitor monitor(watcher);
  monitor.Attach(options);
  Summary summary;
  monitor.Run([&] {
    internal::BalView view = scene.view();
    if (scene.on_gpu()) view.gpu = &lease.context().gpu();
    CopyStart(cameras, view.cameras, view, lease.context());
    CopyStart(points, view.points, view, lease.context());
    summary = *SolveBal(view, options, lease.context(), loss);
  });
  return ToPython(summary);
}

nb::tuple Marginals(nb::handle arrays, nb::dict given) {
  const SceneArrays scene(arrays);
  Keywords keywords(given);
  const Loss loss = ReadLoss(keywords);
  Lease lease(keywords);
  internal::SceneMarginals marginals;
  WithoutGil([&] { marginals = *EstimateMarginals(scene.view(), loss, lease.context()); });
  return nb::make_tuple(ToNumpy(std::move(marginals.cameras)),
                        ToNumpy(std::move(marginals.points)));
}

void DescribeScene(report::Page& page, bool after, nb::handle arrays) {
  const SceneArrays scene(arrays);
  WithoutGil([&] { AddScene(after ? report::kAfter : report::kBefore, scene.view(), page); });
}

}  // namespace

void BindBundleAdjustment(nb::module_& module) {
  module.def("read_bal", ReadScene);
  module.def("write_bal", WriteScene);
  module.def("generate_scene", Generate);
  module.def("solve_bal", SolveScene);
  module.def("bal_marginals", Marginals);
  module.def("describe_bal", DescribeScene);
}

}  // namespace piazzi::python
