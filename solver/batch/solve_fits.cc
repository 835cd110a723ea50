#include "solver/batch/solve_fits.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <atomic>
#include <cmath>

#include "base/array.h"
#include "base/guard.h"
#include "base/memory_scope.h"
#include "base/option_checks.h"
#include "solver/planning/cost_model.h"

namespace piazzi::internal {
namespace {

void Require(bool holds, const std::string& message) {
  if (!holds) throw Failure(InvalidInput(message));
}

void Check(const FitArrays& arrays, const BatchOptions& options) {
  ThrowIfError(CheckNotNegative({{"max_iterations", options.max_iterations},
                                 {"function_tolerance", options.function_tolerance},
                                 {"gradient_tolerance", options.gradient_tolerance},
                                 {"parameter_tolerance", options.parameter_tolerance}}));
  const double scale = options.loss.scale;
  Require(scale > 0 && std::isnormal(scale * scale),
          absl::StrFormat("the loss's scale is %g, but must be positive and finite", scale));
  const std::tuple<const char*, int64_t, int64_t> sizes[] = {
      {"weights", arrays.weights.size(), arrays.residuals},
      {"lower", arrays.lower.size(), arrays.size},
      {"upper", arrays.upper.size(), arrays.size}};
  for (const auto& [name, size, each] : sizes) {
    Require(size == 0 || size == each || size == each * arrays.count,
            absl::StrFormat("%s has %d numbers, but must have %d, or that many for each of %d fits",
                            name, size, each, arrays.count));
  }
}

void CheckInterrupt(const BatchOptions& options) {
  if (options.interrupt != nullptr && *options.interrupt) {
    throw Failure(Unavailable("the batch of fits was interrupted"));
  }
}

// Calls visit(array, its numbers for each fit) for all the arrays.
template <typename Visit>
void ForArrays(const FitArrays& arrays, const Visit& visit) {
  const int64_t size = arrays.size;
  visit(arrays.start, size), visit(arrays.data, arrays.data_size);
  visit(arrays.weights, arrays.residuals), visit(arrays.lower, size), visit(arrays.upper, size);
  visit(arrays.x, size), visit(arrays.cost, 1), visit(arrays.covariances, size * size);
  visit(arrays.iterations, 1), visit(arrays.status, 1);
}

// What each fit has to move, if the batch is solved on that device.
int64_t TravellingBytes(const FitArrays& arrays, bool gpu) {
  int64_t bytes = 0;
  ForArrays(arrays, [&](const auto& view, int64_t each) {
    if (view.size() == each * arrays.count && view.on_gpu() != gpu)
      bytes += each * sizeof(*view.data());
  });
  return bytes;
}

// Some consecutive fits, where a back end can reach them.
class Slice {
 public:
  Slice(const FitArrays& arrays, const FitRules& rules, Range fits, Backend& backend) {
    const auto input = [&](const ArrayView<const double>& view, int64_t each) -> FitRows {
      if (view.empty()) return {};
      const int64_t stride = view.size() == each ? 0 : each;
      const Range part = stride == 0 ? Range{0, each} : Range{fits.begin * each, fits.end * each};
      return {inputs_.emplace_back(view.Slice(part), backend).data(), stride};
    };
    const auto output = [&](const auto& view, int64_t each, auto& placed) {
      if (!view.empty())
        placed = placed.ToWrite(view.Slice({fits.begin * each, fits.end * each}), backend);
      return placed.data();
    };
    const int64_t size = arrays.size;
    batch = {fits.size(),
             arrays.size,
             arrays.residuals,
             rules,
             input(arrays.start, size),
             input(arrays.data, arrays.data_size),
             input(arrays.weights, arrays.residuals),
             input(arrays.lower, size),
             input(arrays.upper, size),
             output(arrays.x, size, x_),
             output(arrays.cost, 1, cost_),
             output(arrays.covariances, size * size, covariances_),
             output(arrays.iterations, 1, iterations_),
             output(arrays.status, 1, status_)};
  }

  void WriteBack() const {
    x_.WriteBack(), cost_.WriteBack(), covariances_.WriteBack();
    iterations_.WriteBack(), status_.WriteBack();
  }

  FitBatch batch;

 private:
  std::vector<Placed<const double>> inputs_;
  Placed<double> x_, cost_, covariances_;
  Placed<int32_t> iterations_;
  Placed<FitStatus> status_;
};

void SolveOnHost(const HostFitModel& model, const FitBatch& batch, const BatchOptions& options,
                 Backend& host) {
  // The last fits of a task leave lanes idle, so tasks are as long as the threads allow.
  constexpr int64_t kTasksOfThread = 8, kMaxEntriesOfTask = 1 << 19;
  ThreadPool& threads = host.threads();
  const int64_t entries = int64_t{model.calls} * model.rows * batch.size;
  const int64_t grain = RoundUp(
      1 + std::min(batch.count / (kTasksOfThread * threads.size()), kMaxEntriesOfTask / entries),
      4 * kChunk);
  const int64_t tasks = DivideUp(batch.count, grain), each = FitScratchSize(model, batch);
  const int64_t room =
      (host.available_bytes() - Backend::kSlack) / (each * int64_t{sizeof(double)});
  const int64_t workers = std::clamp<int64_t>(room, 1, std::min<int64_t>(tasks, threads.size()));
  Array<double> scratch(host, each * workers);
  auto& kernels = host.kernels<FitKernels>();
  std::atomic<int64_t> next = 0;
  threads.For(workers, [&](int64_t worker, int) {
    for (int64_t task = next++; task < tasks; task = next++) {
      CheckInterrupt(options);
      const Range fits{task * grain, std::min(batch.count, (task + 1) * grain)};
      kernels.Solve(model, batch, fits, scratch.data() + worker * each);
    }
  });
}

Device ChooseFitDevice(const FitArrays& arrays, const BatchOptions& options, Context& context) {
  constexpr double kLikelyPasses = 8;
  if (options.device == Device::kAuto && (arrays.data.on_gpu() || arrays.x.on_gpu()))
    return Device::kGpu;
  const auto count = static_cast<double>(arrays.count);
  // An entry costs a fraction of one that is stored and eliminated.
  const Work fits =
      Work(Operation::kLaunch, 1) +
      Work(Operation::kDerivative,
           kLikelyPasses / 4 * count * static_cast<double>(arrays.rows * arrays.size));
  const Work transfers(Operation::kTransferByte,
                       count * static_cast<double>(TravellingBytes(arrays, true)));
  return ChooseDevice(context, options.device, fits, fits + transfers);
}

class CompiledFit final : public FitFunction {
 public:
  CompiledFit(const ResidualKernel& kernel, int calls, GpuFitLaunch (*find)(const Backend&))
      : kernel_(kernel), calls_(calls), find_(find) {}

  HostFitModel OnHost() const override {
    return {&kernel_, calls_, kernel_.traits().rows, kernel_.traits().data_size};
  }
  Launch OnGpu(GpuBackend& gpu, const FitBatch& /*like*/) const override {
    const GpuFitLaunch launch = find_(gpu);
    if (launch == nullptr)
      throw Failure(Unavailable("the functor has no PIAZZI_COMPILE_FIT line for the GPU"));
    return [&, launch](const FitBatch& batch) { launch(gpu, kernel_.shared(), batch); };
  }

 private:
  const ResidualKernel& kernel_;
  int calls_;
  GpuFitLaunch (*find_)(const Backend&);
};

}  // namespace

FitPlan SolveFits(const FitFunction& function, const FitArrays& arrays, const BatchOptions& options,
                  Context& context) {
  constexpr int64_t kMaxSliceBytes = int64_t{1} << 29;
  Check(arrays, options);
  const FitRules rules{options.loss, options.max_iterations, options.function_tolerance,
                       options.gradient_tolerance, options.parameter_tolerance};
  FitPlan plan{ChooseFitDevice(arrays, options, context), {}};
  FitFunction::Launch launch;
  if (plan.device == Device::kGpu) {
    FitBatch like;
    like.rules = rules;
    like.weights.values = arrays.weights.data();
    like.lower.values = arrays.lower.data();
    try {
      launch = function.OnGpu(context.gpu(), like);
    } catch (const Failure& failure) {
      if (options.device == Device::kGpu || failure.status().code() != StatusCode::kUnavailable)
        throw;
      plan = {Device::kCpu, failure.what()};
    }
  }
  const bool gpu = plan.device == Device::kGpu;
  Backend& backend = gpu ? context.gpu() : context.host();
  if (!gpu) {
    launch = [&, model = function.OnHost()](const FitBatch& batch) {
      SolveOnHost(model, batch, options, backend);
    };
  }
  const MemoryScope memory(backend, context.options().memory_limit);
  const int64_t room = std::min(kMaxSliceBytes, backend.available_bytes() / 2);
  const int64_t length =
      std::max<int64_t>(1, room / std::max<int64_t>(1, TravellingBytes(arrays, gpu)));
  for (int64_t first = 0; first < arrays.count; first += length) {
    CheckInterrupt(options);
    const Slice slice(arrays, rules, {first, std::min(arrays.count, first + length)}, backend);
    launch(slice.batch);
    slice.WriteBack();
  }
  backend.Synchronize();
  return plan;
}

Result<BatchSummary> SolveFunctorBatch(const ResidualKernel& kernel, int size,
                                       GpuFitLaunch (*find)(const Backend&), Span<double> x,
                                       Span<const double> data, const BatchOptions& options,
                                       Context& context) {
  return Guard([&]() -> Result<BatchSummary> {
    const KernelTraits& traits = kernel.traits();
    const int64_t count = x.size() / size;
    Require(x.size() % size == 0,
            absl::StrFormat("x has %d numbers, which is no multiple of %d", x.size(), size));
    BatchSummary summary;
    if (count == 0) return summary;
    const int64_t calls = data.size() / count / traits.data_size;
    Require(calls > 0 && calls < INT32_MAX && calls * count * traits.data_size == data.size(),
            absl::StrFormat(
                "data has %d numbers, but must have %d for each residual of each of %d fits",
                data.size(), traits.data_size, count));
    summary.status.resize(count);
    summary.costs.resize(count);
    summary.iterations.resize(count);
    summary.covariances.resize(options.covariances ? count * size * size : 0);

    const std::vector<double> lowest(size, -HUGE_VAL), highest(size, HUGE_VAL);
    const bool bounded = !options.lower.empty() || !options.upper.empty();
    const Span<const double> lower = bounded && options.lower.empty() ? lowest : options.lower;
    const Span<const double> upper = bounded && options.upper.empty() ? highest : options.upper;
    for (int64_t k = 0; k < std::max(lower.size(), upper.size()); ++k) {
      if (lower[k % lower.size()] <= upper[k % upper.size()]) continue;
      return InvalidInput(
          absl::StrFormat("lower bound %d is above its upper bound, or one is NaN", k));
    }
    const FitArrays arrays{count,
                           size,
                           static_cast<int>(calls),
                           calls * traits.rows,
                           calls * traits.data_size,
                           Span<const double>(x),
                           data,
                           options.weights,
                           lower,
                           upper,
                           x,
                           Span<double>(summary.costs),
                           Span<double>(summary.covariances),
                           Span<int32_t>(summary.iterations),
                           Span<FitStatus>(summary.status)};
    summary.device =
        SolveFits(CompiledFit(kernel, arrays.residuals, find), arrays, options, context).device;
    return summary;
  });
}

}  // namespace piazzi::internal
