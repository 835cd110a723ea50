// Solves a volume slab by slab. What a method would measure in the whole scan is measured first, so
// that every slab gets the same.
#include <absl/strings/str_format.h>

#include <algorithm>

#include "base/collectives.h"
#include "base/guard.h"
#include "problems/tomography/methods/method_run.h"
#include "problems/tomography/methods/noise.h"
#include "problems/tomography/operators/aligned_detector.h"
#include "problems/tomography/operators/support.h"
#include "problems/tomography/pipeline/job.h"
#include "problems/tomography/pipeline/time_left.h"
#include "problems/tomography/preprocessing/centre.h"
#include "problems/tomography/preprocessing/scan_alignment.h"
#include "problems/tomography/preprocessing/wide_sample.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

// Costs add up, and a slab that has ended keeps its last.
void AddSlab(const Summary& slab, bool first, Summary& all) {
  all.initial_cost += slab.initial_cost;
  for (size_t k = 0;
       k < std::max(all.iterations.size(), slab.iterations.size()) && !slab.iterations.empty();
       ++k) {
    const Iteration& own = slab.iterations[std::min(k, slab.iterations.size() - 1)];
    if (k == all.iterations.size()) {
      all.iterations.push_back(own);
      all.iterations[k].cost += all.final_cost;
    } else {
      all.iterations[k].cost += own.cost;
      all.iterations[k].seconds = own.seconds;
    }
  }
  all.final_cost += slab.final_cost;
  if (!first && (slab.termination == Termination::kConverged || WasCutShort(all))) return;
  all.termination = slab.termination;
  all.message = slab.message;
  all.plan.reason = slab.plan.reason;
}

class SlabRun {
 public:
  SlabRun(ReconstructionJob& job, SlabPlan plan)
      : job_(job),
        plan_(plan),
        solved_(job.canonical),
        views_{0, static_cast<int64_t>(solved_.views.size())},
        own_(Range{0, solved_.grid.size[2]}.Part(job.ranks.rank(), job.ranks.size())) {}

  void Run() {
    job_.input.ExpectSlabs();
    if (const auto radius = job_.filters() ? job_.SurveyedRadius() : std::nullopt) {
      sample_radius_ = *radius;
    } else {
      Measure();
    }
    const Grid& grid = job_.given.grid;
    const int64_t slice_voxels = grid.count() / grid.size[2],
                  slab_bytes = kFloatBytes * slice_voxels * plan_.slices;
    const bool gpu = job_.backends.device.is_gpu();
    job_.output.Begin(own_, slice_voxels,
                      gpu ? std::min(job_.working_bytes, slab_bytes + (256 << 20))
                          : std::min(job_.working_bytes / 8, 2 * slab_bytes),
                      job_.backends.device);
    const int count = static_cast<int>(DivideUp(own_.size(), plan_.slices));
    TimeLeft time_left(job_.options, job_.clock, count);
    Summary& summary = job_.summary;
    for (int k = 0; k < count; ++k) {
      const std::atomic<bool>* interrupt = job_.options.interrupt;
      if (interrupt != nullptr && *interrupt) {
        throw Failure(Unavailable(
            absl::StrFormat("interrupted after %d of %d slabs, so there is no volume", k, count)));
      }
      ReconstructOptions options = time_left.Watching();
      // The slabs share the time that is left. After a callback's stop, they get only their start.
      const double now = job_.clock.seconds();
      options.time_limit_seconds =
          now + std::max(options.time_limit_seconds - now, 0.0) / (count - k);
      if (summary.termination == Termination::kInterrupted) options.max_iterations = 0;
      AddSlab(Solve(Slab(k), k + 1 < count ? Slab(k + 1) : Range(), options), k == 0, summary);
      time_left.EndSlab();
    }
    absl::StrAppendFormat(&summary.plan.reason, ", in slabs of %d slices", plan_.slices);
    summary.variables = summary.parameters = solved_.grid.count();
    summary.initial_cost = job_.ranks.Sum(summary.initial_cost);
    summary.final_cost = job_.ranks.Sum(summary.final_cost);
  }

 private:
  Backend& stage() const { return plan_.on_device ? job_.backends.device : *job_.backends.host; }
  Range Slab(int64_t k) const {
    return Intersection(own_, {own_.begin + k * plan_.slices, own_.begin + (k + 1) * plan_.slices});
  }
  Range WithHalo(Range slices) const {
    return Intersection({slices.begin - plan_.halo, slices.end + plan_.halo},
                        {0, solved_.grid.size[2]});
  }
  Range Batch(int64_t first) const {
    return {first, std::min(first + plan_.batch_views, views_.end)};
  }

  // The geometry of some slices, and their rows among the job's.
  std::pair<Geometry, Range> Part(Range slices) const {
    Geometry geometry = solved_;
    SelectSlices(geometry.grid, slices);
    const Range rows =
        job_.helical ? Range{0, geometry.rows} : RowsBehindGrid(geometry, WarpReach(geometry));
    SelectRows(geometry, rows);
    return {std::move(geometry), rows};
  }
  Range Shifted(Range rows) const {
    return {job_.rows.begin + rows.begin, job_.rows.begin + rows.end};
  }
  void Prefetch(Range views, Range rows) const {
    // Under a tight limit there is no room for it.
    if (rows.size() <= 0 || job_.helical ||
        16 * kFloatBytes * views.size() * rows.size() * solved_.columns > job_.working_bytes)
      return;
    job_.input.Prefetch(views, job_.frame.StoredRows(job_.given, Shifted(rows)), stage());
  }
  // A CPU that back-projects has no time to spare.
  void ExpectRows(Range rows) const {
    if (rows.size() > 0 && !job_.helical && job_.backends.device.is_gpu())
      job_.input.ExpectRows(job_.frame.StoredRows(job_.given, Shifted(rows)));
  }
  void Read(Range views, Range rows, bool weighted, CanonicalScan& part) const {
    ReadCanonical(job_.input, job_.frame, job_.given, views, Shifted(rows), stage(), weighted,
                  part);
  }

  // Goes through the scan for its noise, and for the sums of its central rows.
  void Measure() {
    constexpr int64_t kPixels = 1 << 26;
    const ReconstructOptions& options = job_.options;
    const Ranks& ranks = job_.ranks;
    const Range rows = CentralRows(solved_).Part(ranks.rank(), ranks.size());
    const int64_t line_count = views_.size() * solved_.columns;
    const int64_t step =
        std::max<int64_t>(std::min(kPixels, job_.working_bytes / 32) / line_count, 1);
    const auto run = [&](int64_t first) { return Intersection({first, first + step}, rows); };
    CanonicalScan sums{SinogramGeometry(solved_), {*job_.backends.host, line_count}};
    sums.projections.Zero();
    NoiseSamples noise;
    for (int64_t first = rows.begin; first < rows.end; first += step) {
      Prefetch(views_, run(first + step));
      CanonicalScan part;
      Read(views_, run(first), !job_.filters(), part);
      if (plan_.halo > 0 || options.method == Method::kLeastSquares)
        noise.Add(part, solved_, run(first));
      const int64_t count = run(first).size();
      const std::vector<float> lines =
          SumLines(part.projections.view(),
                   {{{static_cast<int>(views_.size()), solved_.columns, static_cast<int>(count)}},
                    {solved_.columns * count, count, 1}});
      for (int64_t i = 0; i < line_count; ++i) sums.projections[i] += lines[i];
    }
    for (int64_t first = 0; first < line_count && ranks.distributed(); first += solved_.columns) {
      std::vector<double> line(&sums.projections[first],
                               &sums.projections[first] + solved_.columns);
      ranks.Sum(line.data(), solved_.columns);
      std::copy(line.begin(), line.end(), &sums.projections[first]);
    }
    if (options.pad || job_.filters())
      sample_radius_ = SampleRadius(sums.geometry, sums.projections.view(), Ranks());
    if (job_.filters()) return;
    noise_ = noise.Level(ranks, solved_);
    if (!options.pad) return;
    sums.sample_radius = sample_radius_ = std::min(sample_radius_, options.support_radius);
    sums.geometry.grid = GridAroundObject(sums, job_.max_reach(), Ranks());
    for (int axis = 0; axis < 2; ++axis) {
      solved_.grid.size[axis] = sums.geometry.grid.size[axis];
      solved_.grid.centre[axis] = sums.geometry.grid.centre[axis];
    }
    ThrowIfError(Check(solved_));
    if (sample_radius_ > 0)
      surroundings_ = SubtractSurroundings(Ranks(), *job_.backends.host, sums);
    plan_ = PlanSlabs(solved_, job_.helical, options, job_.backends.device.is_gpu(),
                      job_.working_bytes, true);
  }

  Summary Solve(Range slices, Range next, const ReconstructOptions& options) {
    Summary summary;
    Grid wanted = job_.canonical.grid, own = job_.given.grid;
    SelectSlices(wanted, slices);
    SelectSlices(own, slices);
    auto [geometry, rows] = Part(WithHalo(slices));
    const Range next_rows = next.size() > 0 ? Part(WithHalo(next)).second : Range();
    CanonicalScan part{std::move(geometry), {stage(), 0}, {}, sample_radius_, job_.helical, noise_};
    Array<float> volume;
    if (rows.size() <= 0) {
      volume = {stage(), wanted.count()};
      volume.Zero();
    } else if (job_.filters()) {
      const auto load = [&, rows = rows](Range views,
                                         FunctionRef<void(ArrayView<const float>)> use) {
        views.end < views_.end ? Prefetch(Batch(views.end), rows) : Prefetch(Batch(0), next_rows);
        CanonicalScan batch;
        Read(views, rows, false, batch);
        if (views.begin == 0 && views.end < views_.end) ExpectRows(next_rows);
        use(batch.projections.view());
      };
      const Slabs alone;
      VolumeCheckpoint none({}, {}, 0, {}, *job_.backends.host);
      const ScopedTimer timer(job_.clock.step_seconds);
      volume =
          FilteredBackProjection({part, options, job_.backends, job_.clock, summary, alone, none},
                                 solved_, plan_.batch_views, load);
    } else {
      Prefetch(views_, next_rows);
      Read(views_, rows, true, part);
      if (surroundings_) SubtractSurroundings(Ranks(), *job_.backends.host, part, surroundings_);
      volume = RunMethod(part, wanted, options, Ranks(), job_.backends, job_.clock, summary);
      job_.clock.WriteTimes(summary);
    }
    part = {};
    job_.output.Put(job_.frame.VolumeFromCanonical(own), volume.view(), slices.begin);
    return summary;
  }

  ReconstructionJob& job_;
  SlabPlan plan_;
  Geometry solved_;  // With the grid that holds the object.
  const Range views_, own_;
  double sample_radius_ = 0;
  std::optional<double> surroundings_;
  std::optional<NoiseLevel> noise_;
};

}  // namespace

void SolveSlabs(ReconstructionJob& job, SlabPlan plan) { SlabRun(job, plan).Run(); }

}  // namespace piazzi::internal
