#include "problems/tomography/operators/scan_operator.h"

#include <algorithm>
#include <numeric>

namespace piazzi::internal {
namespace {

// While this lives, copies run beside the kernels that are queued, if the device is a GPU.
class Transfers {
 public:
  Transfers(Backend& device, Backend& host)
      : mover_(device.is_gpu() ? device : host),
        gpu_(device.is_gpu() ? static_cast<GpuBackend*>(&device) : nullptr) {
    if (gpu_ != nullptr) gpu_->ForkTransfers();
  }

  void Send(float* target, const float* host, int64_t count) {
    if (gpu_ != nullptr) return gpu_->Transfer(target, host, count * kFloatBytes);
    mover_.Upload(target, host, count * kFloatBytes);
  }
  void Fetch(float* host, const float* source, int64_t count) {
    mover_.Download(host, source, count * kFloatBytes);
  }
  void Join() {
    if (gpu_ != nullptr) gpu_->JoinTransfers();
  }

 private:
  Backend& mover_;
  GpuBackend* gpu_;
};

}  // namespace

ScanOperator::ScanOperator(Workspace& workspace, const tomography::Geometry& canonical)
    : workspace_(workspace),
      device_(workspace.device()),
      all_views_(canonical.views.size()),
      lines_(canonical.grid.size[1]),
      line_floats_(canonical.grid.count() / lines_),
      view_floats_(canonical.pixels_per_view()) {
  std::iota(all_views_.begin(), all_views_.end(), 0);
  SetGeometry(canonical);
  if (const auto& gridding = workspace.plan().gridding)
    fourier_.emplace(device_, canonical, *gridding);
}

bool ScanOperator::ByFourier(Span<const int> views) const {
  return fourier_ && std::equal(views.begin(), views.end(), all_views_.begin(), all_views_.end());
}

void ScanOperator::SetGeometry(const tomography::Geometry& canonical) {
  fourier_.reset();
  projector_.emplace(device_, canonical, workspace_.plan().scratch_bytes);
}

void ScanOperator::Forward(Span<const int> views, const float* volume, float* projections) {
  if (ByFourier(views)) return fourier_->Forward(volume, projections);
  if (!workspace_.plan().streamed) {
    return projector_->Forward(views, {0, lines_}, volume, projections, false);
  }
  Sweep(Batches(views, nullptr, projections), Slabs(volume, nullptr),
        [&](Range batch, float* target, Range slab, const float* source) {
          projector_->Forward(views.subspan(batch.begin, batch.size()), slab, source, target,
                              slab.begin > 0);
        });
}

void ScanOperator::Back(Span<const int> views, const float* projections, float* volume,
                        BackWeights weights, bool accumulate) {
  if (ByFourier(views) && !accumulate) return fourier_->Back(weights, projections, volume);
  Sweep(Slabs(accumulate ? volume : nullptr, volume), Batches(views, projections, nullptr),
        [&](Range slab, float* target, Range batch, const float* source) {
          projector_->Back(views.subspan(batch.begin, batch.size()), slab, weights, source, target,
                           accumulate || batch.begin > 0);
        });
}

void ScanOperator::Update(Span<const int> views, const float* corrections, const UpdateRule& rule,
                          float* volume) {
  const Pieces slabs = Slabs(volume, volume), batches = Batches(views, corrections, nullptr);
  if (const int64_t count = batches[0].size() * view_floats_; ones_.size() < count) {
    device_.kernels<VectorKernels<float>>().Fill(count, 1, ones_.Reserve(device_, count));
  }
  float* sums = corrections_.Reserve(device_, slabs[0].size() * line_floats_);
  float* coverage = coverage_.Reserve(device_, slabs[0].size() * line_floats_);
  Sweep(slabs, batches, [&](Range slab, float* target, Range batch, const float* source) {
    const Span<const int> some = views.subspan(batch.begin, batch.size());
    projector_->Back(some, slab, BackWeights::kTranspose, source, sums, batch.begin > 0);
    projector_->Back(some, slab, BackWeights::kTranspose, ones_.data(), coverage, batch.begin > 0);
    if (batch.end < views.size()) return;
    device_.kernels<ImagingKernels>().ForEachElement(slab.size() * line_floats_,
                                                     UpdateStep{rule, sums, coverage, target});
  });
}

Range ScanOperator::Pieces::operator[](int64_t piece) const {
  const int64_t each = DivideUp(items, count());
  return {piece * each, std::min((piece + 1) * each, items)};
}

ScanOperator::Pieces ScanOperator::Slabs(const float* input, float* output) {
  return {input, output, lines_, workspace_.plan().slab_lines, line_floats_, slabs_};
}

ScanOperator::Pieces ScanOperator::Batches(Span<const int> views, const float* input,
                                           float* output) {
  return {input, output, views.size(), workspace_.plan().batch_views, view_floats_, batches_};
}

void ScanOperator::Sweep(const Pieces& outer, const Pieces& inner, Visitor visit) {
  if (workspace_.plan().streamed) return Stream(outer, inner, visit);
  for (int64_t piece = 0; piece < outer.count(); ++piece) {
    visit(outer[piece], outer.output + outer[piece].begin * outer.floats_per_item, {0, inner.items},
          inner.input);
  }
}

// While one step computes, the last step's output leaves and the next step's input arrives.
void ScanOperator::Stream(const Pieces& outer, const Pieces& inner, Visitor visit) {
  const int64_t turns = inner.count(), steps = outer.count() * turns;
  for (const Pieces* pieces : {&outer, &inner}) {
    for (int k = 0; k < std::min<int64_t>(pieces->count(), 2); ++k) {
      pieces->buffers[k].Reserve(device_, (*pieces)[0].size() * pieces->floats_per_item);
    }
  }
  const auto target = [&](int64_t step) { return outer.buffers[step / turns % 2].data(); };
  const auto source = [&](int64_t step) { return inner.buffers[turns == 1 ? 0 : step % 2].data(); };

  for (int64_t step = -1; step <= steps; ++step) {
    Transfers transfers(device_, workspace_.backend());
    const auto send = [&](const Pieces& pieces, Range range, float* buffer) {
      transfers.Send(buffer, pieces.input + range.begin * pieces.floats_per_item,
                     range.size() * pieces.floats_per_item);
    };
    if (step >= 0 && step < steps) {
      visit(outer[step / turns], target(step), inner[step % turns], source(step));
    }
    if (step > 0 && step % turns == 0) {
      const Range done = outer[step / turns - 1];
      transfers.Fetch(outer.output + done.begin * outer.floats_per_item, target(step - 1),
                      done.size() * outer.floats_per_item);
    }
    if (const int64_t next = step + 1; next < steps) {
      if (outer.input != nullptr && next % turns == 0)
        send(outer, outer[next / turns], target(next));
      if (turns > 1 || next == 0) send(inner, inner[next % turns], source(next));
    }
    transfers.Join();
  }
}

}  // namespace piazzi::internal
