#include "evaluation/evaluator.h"

#include <numeric>

#include "evaluation/device_evaluator.h"
#include "evaluation/gpu_fit.h"
#include "evaluation/host_evaluator.h"
#include "evaluation/merged_batch.h"
#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal {

Evaluator::Evaluator(Backend& host, Backend& backend, const Program& program,
                     const JacobianLayout& layout, bool on_device)
    : host_(host),
      backend_(backend),
      program_(program),
      space_(host, backend, program),
      current_(host, backend, program.value_count),
      on_host_(program.batches.size()),
      on_gpu_(backend.is_gpu() ? program.batches.size() : 0) {
  std::vector<int> host_batches, device_batches;
  for (int index = 0; index < static_cast<int>(program.batches.size()); ++index) {
    const ProgramBatch& batch = program.batches[index];
    if (on_device && batch.settings->limits.empty() && backend.is_gpu() &&
        RunsOnGpu(program, batch, backend)) {
      device_batches.push_back(index);
      on_gpu_[index] = OrderBatch(backend, program, batch);
      continue;
    }
    host_batches.push_back(index);
    on_host_[index] = OrderBatch(host, program, batch);
    if (backend.is_gpu()) on_gpu_[index] = UploadBatch(backend, program, batch, on_host_[index]);
  }
  if (!host_batches.empty()) {
    host_evaluator_ =
        std::make_unique<HostEvaluator>(host, backend, program, on_host_, host_batches);
  }
  if (backend.is_gpu()) {
    auto& gpu = static_cast<GpuBackend&>(backend);
    if (!device_batches.empty()) {
      device_evaluator_ =
          std::make_unique<DeviceEvaluator>(host, gpu, program, on_gpu_, device_batches, scratch_);
    }
    gpu.ForkTransfers();  // Values and measurements travel while the GPU sorts the columns.
  }
  jacobian_.emplace(backend, program, backend.is_gpu() ? on_gpu_ : on_host_, layout);
  Load();

  // Once the CRS structure stands, the host's batches need only their strides on the GPU.
  for (const int index : host_batches) {
    if (backend.is_gpu() && layout.form == JacobianForm::kCrs) on_gpu_[index] = {};
  }
}

Evaluator::~Evaluator() = default;

// Only the solvers of an eliminated form read the Jacobian through ForEachPage, which restores it.
double* Evaluator::Borrow(int64_t count) {
  const int64_t bytes = count * int64_t{sizeof(double)};
  if (count > scratch_.size() && jacobian_->layout().form == JacobianForm::kEliminated &&
      bytes <= jacobian_->bytes()) {
    resident_page_ = -1;
    return static_cast<double*>(jacobian_->Address(0));
  }
  if (bytes - scratch_.bytes() > backend_.available_bytes()) return nullptr;
  return scratch_.Reserve(backend_, count);
}

void Evaluator::ReloadMerged() {
  for (const ProgramBatch& batch : program_.batches) {
    if (batch.merged != nullptr) batch.merged->Reload();
  }
}

void Evaluator::Reload() {
  ReloadMerged();
  if (backend_.is_gpu()) static_cast<GpuBackend&>(backend_).ForkTransfers();
  Load();
}

void Evaluator::Load() {
  space_.Read(current_);
  if (host_evaluator_) host_evaluator_->Reload();
  if (device_evaluator_) device_evaluator_->Reload();
  if (backend_.is_gpu()) static_cast<GpuBackend&>(backend_).JoinTransfers();
}

double Evaluator::Cost(const State& x) {
  return program_.ranks.Sum((host_evaluator_ ? host_evaluator_->Cost(x) : 0) +
                            (device_evaluator_ ? device_evaluator_->Cost(x) : 0));
}

void Evaluator::SumOnHost(int64_t size, double* first, double* second,
                          FunctionRef<void(double*, double*)> fill) {
  const int64_t bytes = size * int64_t{sizeof(double)};
  if (!backend_.is_gpu() || !host_evaluator_) {
    backend_.Zero(first, bytes);
    if (second != nullptr) backend_.Zero(second, bytes);
    if (host_evaluator_) fill(first, second);
    return;
  }
  const int arrays = second != nullptr ? 2 : 1;
  double* sums = host_sums_.Reserve(host_, arrays * size);
  host_.Zero(sums, arrays * bytes);
  fill(sums, sums + size);
  backend_.Upload(first, sums, bytes);
  if (second != nullptr) backend_.Upload(second, sums + size, bytes);
}

void Evaluator::Configure(double min_curvature, const uint8_t* busy_tracks) {
  if (device_evaluator_) device_evaluator_->Configure(min_curvature, busy_tracks);
  if (!host_evaluator_) return;
  host_evaluator_->Configure(min_curvature, backend_.is_gpu() ? nullptr : busy_tracks);
}

double Evaluator::Linearize(const LinearSums& sums, double min_curvature) {
  Configure(min_curvature_ = min_curvature, nullptr);
  const int pages = jacobian_->page_count();
  double cost = 0;
  SumOnHost(program_.column_count, sums.gradient, sums.diagonal,
            [&](double* gradient, double* diagonal) {
              for (int page = 0; page < pages; ++page) {
                cost += host_evaluator_->Linearize(current_, *jacobian_, page,
                                                   {gradient, diagonal, sums.residuals});
              }
            });
  for (int page = 0; device_evaluator_ && page < pages; ++page) {
    cost += device_evaluator_->Linearize(current_, *jacobian_, page, sums);
  }
  // The two sides' earlier pages have overwritten parts of each other's last one.
  resident_page_ = pages > 1 && host_evaluator_ && device_evaluator_ ? -1 : pages - 1;
  program_.ranks.Sum(backend_, sums.gradient, program_.reduced_columns());
  program_.ranks.Sum(backend_, sums.diagonal, program_.reduced_columns());
  return program_.ranks.Sum(cost);
}

// Each pass starts with the page that the last one ended on.
void Evaluator::ForEachPage(FunctionRef<void(const JacobianView&)> visit) {
  const int pages = jacobian_->page_count();
  const bool backwards = resident_page_ == pages - 1;
  for (int turn = 0; turn < pages; ++turn) {
    const int page = backwards ? pages - 1 - turn : turn;
    if (page != resident_page_) {
      if (host_evaluator_) host_evaluator_->Linearize(current_, *jacobian_, page, {});
      if (device_evaluator_) device_evaluator_->Linearize(current_, *jacobian_, page, {});
      resident_page_ = page;
    }
    visit(jacobian_->page(page));
  }
}

void Evaluator::SumTracks(const State& x, const TrackRequest& request, double* sums) {
  const TrackQuantity quantity = request.quantity;
  const int64_t size =
      int64_t{program_.eliminated_count()} *
      (quantity == TrackQuantity::kCost ? 1 : TrackSumsSize(program_.eliminated_width()));
  Configure(request.min_curvature, request.busy);
  if (host_evaluator_ && host_evaluator_->has_tracks()) {
    SumOnHost(size, sums, nullptr,
              [&](double* on_host, double*) { host_evaluator_->SumTracks(x, quantity, on_host); });
  } else {
    backend_.Zero(sums, size * int64_t{sizeof(double)});
  }
  if (device_evaluator_) device_evaluator_->SumTracks(x, quantity, sums);
  Configure(min_curvature_, nullptr);
}

// The host's sums would travel to a GPU whole.
bool Evaluator::SkipsTracks() const {
  return !host_evaluator_ || !(backend_.is_gpu() ? host_evaluator_->has_tracks()
                                                 : host_evaluator_->has_vectorized_tracks());
}

std::string Evaluator::FindFault() {
  std::vector<OrderedBatch> ordered;
  ordered.reserve(program_.batches.size());
  for (const ProgramBatch& batch : program_.batches) {
    ordered.push_back(OrderBatch(host_, program_, batch));
  }
  std::vector<int> all(ordered.size());
  std::iota(all.begin(), all.end(), 0);
  HostEvaluator evaluator(host_, host_, program_, ordered, all);
  evaluator.Reload();
  return program_.ranks.FirstMessage(evaluator.FindFault(current_));
}

}  // namespace piazzi::internal
