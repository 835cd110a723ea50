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

ColmapModel ReadModel(nb::handle folder) {
  const std::string name = ToBytes(folder);
  ColmapModel model;
  WithoutGil([&] { model = *ReadColmap(name); });
  return model;
}

// The images' names and poses, and the points' ids and positions.
nb::tuple ModelArrays(const ColmapModel& model) {
  nb::list names;
  std::vector<double> poses, points;
  std::vector<int64_t> ids;
  for (const ColmapModel::Image& image : model.images) {
    const auto& [q, t] = image.camera_from_world;
    names.append(ToText(image.name));
    poses.insert(poses.end(), {t[0], t[1], t[2], q[1], q[2], q[3], q[0]});
  }
  for (const ColmapModel::Point& point : model.points) {
    ids.push_back(static_cast<int64_t>(point.id));
    points.insert(points.end(), point.position.begin(), point.position.end());
  }
  return nb::make_tuple(names, ToNumpy(std::move(poses)), ToNumpy(std::move(ids)),
                        ToNumpy(std::move(points)));
}

// As the tuples that SolveModel takes.
nb::list ReadPriors(nb::handle path, double sigma) {
  const std::string name = ToBytes(path);
  std::vector<PositionPrior> priors;
  WithoutGil([&] { priors = *ReadPositionPriors(name, sigma); });
  nb::list result;
  for (const PositionPrior& prior : priors) {
    const auto& [x, y, z] = prior.position;
    result.append(nb::make_tuple(ToText(prior.image_name), x, y, z, prior.sigma, prior.geographic));
  }
  return result;
}

nb::tuple FindingsToPython(const ColmapFindings& findings) {
  nb::object origin = nb::none();
  if (findings.origin) {
    const auto& [latitude, longitude, altitude] = *findings.origin;
    origin = nb::make_tuple(latitude, longitude, altitude);
  }
  nb::list rejected, open;
  for (const std::string& name : findings.rejected_priors) rejected.append(ToText(name));
  for (const OpenIntrinsic& each : findings.open_intrinsics) {
    open.append(nb::make_tuple(each.camera_id, ToText(each.name), each.deviation));
  }
  return nb::make_tuple(origin, rejected, open, findings.restored_points);
}

// Returns the adjusted model, the summary, the warnings of weak geometry and the findings.
nb::tuple SolveModel(const ColmapModel& start, nb::list priors, nb::dict given,
                     nb::handle watcher) {
  Keywords keywords(given);
  Options options;
  ColmapOptions colmap;
  ReadOptions(keywords, options);
  colmap.loss = ReadLoss(keywords);
  keywords.Read("refine_poses", colmap.refine_poses);
  keywords.Read("refine_points", colmap.refine_points);
  keywords.Read("refine_focal_length", colmap.refine_focal_length);
  keywords.Read("refine_distortion", colmap.refine_distortion);
  keywords.Read("refine_principal_point", colmap.refine_principal_point);
  keywords.Read("refine_rigs", colmap.refine_rigs);
  keywords.Read("max_error", colmap.max_error);
  keywords.Read("prior_coordinates", colmap.prior_coordinates);
  if (const nb::object loss = keywords.Get("prior_loss"); !loss.is_none()) {
    Keywords of_priors(loss);
    colmap.prior_loss = ReadLoss(of_priors);
  }
  for (const nb::handle prior : priors) {
    const auto number = [&](int k) { return nb::cast<double>(prior[k]); };
    colmap.priors.push_back({ToBytes(prior[0]),
                             {number(1), number(2), number(3)},
                             number(4),
                             nb::cast<bool>(prior[5])});
  }
  Lease lease(keywords);
  keywords.Finish();
  Monitor monitor(watcher);
  monitor.Attach(options);
  ColmapModel model = start;
  Summary summary;
  ColmapFindings findings;
  std::vector<std::string> weaknesses;
  monitor.Run([&] {
    summary = *Solve(model, options, lease.context(), colmap, &findings);
    weaknesses = Weaknesses(findings.statistics);
  });
  nb::list lines;
  for (const std::string& line : weaknesses) lines.append(ToText(line));
  return nb::make_tuple(std::move(model), ToPython(summary), lines, FindingsToPython(findings));
}

void WriteModel(const ColmapModel& model, nb::handle folder) {
  const std::string name = ToBytes(folder);
  WithoutGil([&] { internal::ThrowIfError(WriteColmap(model, name)); });
}

void DescribeModel(const ColmapModel& model, report::Page& page, bool after) {
  Context context;
  WithoutGil([&] { AddScene(after ? report::kAfter : report::kBefore, model, context, page); });
}

}  // namespace

void BindBundleAdjustment(nb::module_& module) {
  module.def("read_bal", ReadScene);
  module.def("write_bal", WriteScene);
  module.def("generate_scene", Generate);
  module.def("solve_bal", SolveScene);
  module.def("bal_marginals", Marginals);
  module.def("describe_bal", DescribeScene);
  module.def("read_colmap", ReadModel);
  module.def("read_position_priors", ReadPriors);
  nb::class_<ColmapModel>(module, "ColmapModel")
      .def("arrays", ModelArrays)
      .def("solve", SolveModel)
      .def("write", WriteModel)
      .def("describe", DescribeModel);
}

}  // namespace piazzi::python
