// Runs one rank's share of a large job on one GPU, and predicts the job from the time of its
// kernels and the bytes that it would send.
//
//   cluster_rehearsal bundle|volume RANKS [SCALE]
//
// A SCALE below 1 shrinks the job, for a trial on a CPU.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "base/stopwatch.h"
#include "piazzi/mpi/communicator.h"
#include "piazzi/problems/bundle_adjustment/generate.h"
#include "problems/tomography/distributed/slab_operator.h"

namespace piazzi::internal {
namespace {

// Assumed, not measured: eight GPUs in a machine with NVLink, and a 400 Gbit/s adapter for each.
struct Network {
  explicit Network(int ranks)
      : bytes_per_second(ranks <= 8 ? 300e9 : 40e9), latency(ranks <= 8 ? 30e-6 : 100e-6) {}

  double bytes_per_second, latency;
};

// Plays one rank of many. It counts what it would send, and receives nothing.
class Understudy final : public Communicator {
 public:
  Understudy(int rank, int size) : rank_(rank), size_(size) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int local_rank() const override { return 0; }
  int processors() const override { return 0; }
  const Traffic& traffic() const override { return traffic_; }
  void AllReduce(Backend*, Reduction, double*, int64_t) override {}
  void Exchange(Backend* backend, Span<const Outgoing> outgoing, Span<const Incoming>) override {
    backend->Synchronize();
    ++traffic_.exchanges;
    for (const Outgoing& message : outgoing) traffic_.sent_bytes += message.bytes;
  }
  Status Settle(const Status& failure) override { return failure; }
  std::shared_ptr<Communicator> Subset(int) override { return nullptr; }

 private:
  int rank_, size_;
  Traffic traffic_;
};

// The whole has `copies` of the scene. A share has all their cameras, and the first of the points.
BalScene ShareOfCopies(const BalScene& scene, int copies, int ranks) {
  BalScene share;
  const int64_t points = scene.point_count() * copies / ranks;
  share.pixels.reserve(scene.pixels.size() * DivideUp(copies, ranks));
  for (int copy = 0; copy < copies; ++copy) {
    share.cameras.insert(share.cameras.end(), scene.cameras.begin(), scene.cameras.end());
    const int64_t first = share.point_count(),
                  count = std::min(points - first, scene.point_count());
    share.points.insert(share.points.end(), scene.points.begin(), scene.points.begin() + 3 * count);
    for (int64_t i = 0; i < scene.observation_count() && scene.point_indices[i] < count; ++i) {
      share.camera_indices.push_back(
          static_cast<int32_t>(copy * scene.camera_count() + scene.camera_indices[i]));
      share.point_indices.push_back(static_cast<int32_t>(first + scene.point_indices[i]));
      share.pixels.insert(share.pixels.end(), {scene.pixels[2 * i], scene.pixels[2 * i + 1]});
    }
  }
  return share;
}

// What a rank reduces does not depend on how many there are, so one real rank shows it.
void RehearseBundle(int ranks, double scale) {
  constexpr int kCopies = 200, kIterations = 4, kCgSteps = 20;
  const auto scaled = [scale](double count) { return static_cast<int32_t>(count * scale); };
  BalScene share = ShareOfCopies(
      *GenerateScene({SceneKind::kPhotos, scaled(1778), scaled(993923), scaled(5001946)}), kCopies,
      ranks);
  Options options;
  options.linear_solver = LinearSolver::kIterativeSchur;
  options.polish = Polish::kNever;
  options.max_iterations = kIterations;
  options.max_linear_iterations = kCgSteps;
  options.linear_tolerance = options.function_tolerance = 0;
  const Summary summary = *Solve(share, options, Context({0, 0, 0, nullptr, *JoinWorld()}));

  const Traffic& traffic = summary.traffic;
  const Network network(ranks);
  const double kernels =
      (summary.total_seconds - summary.setup_seconds - traffic.seconds) / kIterations;
  const double bytes = static_cast<double>(traffic.reduced_bytes) / kIterations;
  const double calls = static_cast<double>(traffic.all_reduces) / kIterations;
  // In a ring, each rank sends nearly all the bytes twice.
  const double travel =
      2 * (1 - 1.0 / ranks) * bytes / network.bytes_per_second + calls * network.latency;
  std::printf(
      "measured on the %s: %ld cameras, %ld observations, %.2f GiB, set-up %.3f s, %ld NCCL "
      "calls\n",
      Name(summary.plan.device), share.camera_count(), share.observation_count(),
      static_cast<double>(summary.peak_device_bytes) / (1 << 30), summary.setup_seconds,
      traffic.nccl_calls);
  std::printf("measured for an iteration of %d CG steps: %.4f s, %.1f MB in %.1f all-reduces\n",
              summary.iterations.back().linear_iterations, kernels, bytes / 1e6, calls);
  std::printf("predicted on %d GPUs: %.4f s, of which %.4f s in the network\n", ranks,
              kernels + travel, travel);
}

// A cone of 14 degrees. The views are a sample, and the rank is one with the widest shadow.
void RehearseVolume(int ranks, double scale) {
  const int size = static_cast<int>(4096 * scale), views = std::min(size, 8 * ranks);
  tomography::Orbit orbit{tomography::Beam::kCone,
                          tomography::EvenAngles(views, 2 * M_PI),
                          size,
                          size,
                          1.5,
                          1.5,
                          4.0 * size,
                          6.0 * size,
                          {},
                          {}};
  tomography::Geometry whole = *MakeGeometry(orbit);
  whole.grid = {{size, size, size}};
  tomography::Geometry outline = whole;
  outline.views = {whole.views[views / 8]};  // Across a corner.
  int busiest = 0;
  for (int64_t rank = 0, maximum = 0; rank < ranks; ++rank) {
    Understudy trial(static_cast<int>(rank), ranks);
    const int64_t rows = Slabs(Ranks(&trial), outline, 1).projector_rows().size();
    if (rows > maximum) busiest = trial.rank();
    maximum = std::max(maximum, rows);
  }

  Understudy understudy(busiest, ranks);
  const Slabs slabs(Ranks(&understudy), whole, 1);
  const tomography::Geometry own = slabs.Own();
  Context context;
  Backends backends(context.OpenGpu().ok() ? context.gpu() : context.host(), 0);
  Workspace workspace(backends, SizesOf(own),
                      {kFloatBytes * (own.grid.count() + own.pixel_count())}, slabs);
  SlabOperator matrix(workspace, own);
  Array<float> volume = workspace.Filled(own.grid.count(), 1);
  Array<float> projections = workspace.Filled(own.pixel_count(), 0);
  workspace.backend().Synchronize();
  const Stopwatch clock;
  matrix.Forward(matrix.all_views(), volume.data(), projections.data());
  workspace.backend().Synchronize();
  const double forward = clock.seconds();
  const auto forward_bytes = static_cast<double>(understudy.traffic().sent_bytes);
  matrix.Back(matrix.all_views(), projections.data(), volume.data());
  workspace.backend().Synchronize();
  const double both = clock.seconds();

  const Traffic& traffic = understudy.traffic();
  const Network network(ranks);
  const double more = static_cast<double>(size) / views;
  // What a rank sends in one direction it receives in the other, and the larger sets the time.
  const double bytes =
      2 * std::max(forward_bytes, static_cast<double>(traffic.sent_bytes) - forward_bytes);
  const double travel = more * bytes / network.bytes_per_second +
                        static_cast<double>(traffic.exchanges) * network.latency;
  std::printf("measured on the %s: rank %d, %d slices, %d own and %ld shaded rows, %d views\n",
              Name(backends.device.is_gpu() ? Device::kGpu : Device::kCpu), busiest,
              own.grid.size[2], own.rows, slabs.projector_rows().size(), views);
  std::printf("measured: forward %.3f s, back %.3f s, %.1f MB in %ld exchanges\n", forward,
              both - forward, bytes / 1e6, traffic.exchanges);
  std::printf("predicted for %d views on %d GPUs: %.1f s, of which %.2f s in the network\n", size,
              ranks, more * both + travel, travel);
}

}  // namespace
}  // namespace piazzi::internal

int main(int argc, char** argv) try {
  const std::string job = argc > 2 ? argv[1] : "";
  const auto ranks = static_cast<int>(argc > 2 ? std::strtol(argv[2], nullptr, 10) : 0);
  if ((job != "bundle" && job != "volume") || ranks < 1) {
    std::fputs("usage: cluster_rehearsal bundle|volume RANKS [SCALE]\n", stderr);
    return 2;
  }
  const double scale = argc > 3 ? std::strtod(argv[3], nullptr) : 1;
  (job == "bundle" ? piazzi::internal::RehearseBundle : piazzi::internal::RehearseVolume)(ranks,
                                                                                          scale);
} catch (const piazzi::Failure& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
