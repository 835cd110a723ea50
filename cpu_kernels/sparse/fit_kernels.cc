#include "kernels/sparse/fit_kernels.h"

#include <utility>

#include "cpu_kernels/host_kernels.h"

namespace piazzi::internal {
namespace {

constexpr int kVectors = kChunk / kLanes;

// A chunk of fits. A lane whose fit has ended takes the next. Arrays are rows of kChunk numbers.
class FitChunk {
 public:
  FitChunk(const HostFitModel& model, const FitBatch& batch, double* scratch)
      : model_(model), batch_(batch), size_(batch.size) {
    const auto take = [&](int64_t rows) { return std::exchange(scratch, scratch + rows * kChunk); };
    data_ = take(int64_t{model.calls} * model.data_size);
    weights_ = take(batch.residuals);
    x_ = take(size_);
    lower_ = take(size_);
    upper_ = take(size_);
    values_ = take(model.rows);
    jacobian_ = take(int64_t{model.rows} * size_);
  }

  void Solve(Range fits) {
    int64_t next = fits.begin, running = 0;
    // An idle lane keeps evaluating some real fit, whose results it does not write.
    const auto refill = [&](int lane) {
      const bool idle = next == fits.end;
      if (!idle || !loaded_) Load(lane, idle ? fits.begin : next);
      indices_[lane] = idle ? -1 : next++;
      running += idle ? 0 : 1;
    };
    for (int lane = 0; lane < kChunk; ++lane) refill(lane);
    loaded_ = true;
    while (running > 0) {
      Evaluate();
      for (int vector = 0; vector < kVectors; ++vector) {
        Fit& fit = fits_[vector];
        fit.Judge(size_, batch_.rules);
        if (batch_.covariances != nullptr && Any(fit.status != Fit::kRunning))
          WriteCovariances(vector);
        Propose(vector);
        for (int k = 0, lane = vector * kLanes; k < kLanes; ++k, ++lane) {
          if (indices_[lane] >= 0 && fit.status.vector[k] != Fit::kRunning) {
            Write(lane);
            --running;
            refill(lane);
          }
          if (indices_[lane] < 0) Rest(lane);
        }
      }
    }
  }

 private:
  using Fit = BatchFit<Lanes, kMaxFitSize>;

  static void Spread(const double* source, int64_t count, double* lane) {
    for (int64_t k = 0; k < count; ++k) lane[k * kChunk] = source[k];
  }

  void Load(int lane, int64_t index) {
    const auto load = [&](const FitRows& rows, int64_t count, double* target) {
      if (rows.values != nullptr && (rows.stride > 0 || !loaded_))
        Spread(rows[index], count, target + lane);
    };
    load(batch_.data, int64_t{model_.calls} * model_.data_size, data_);
    load(batch_.weights, batch_.residuals, weights_);
    load(batch_.lower, size_, lower_);
    load(batch_.upper, size_, upper_);
    Fit& fit = fits_[lane / kLanes];
    for (int k = 0; k < size_; ++k) {
      double x = batch_.start[index][k];
      if (batch_.lower.values != nullptr)
        x = Smaller(Larger(x, batch_.lower[index][k]), batch_.upper[index][k]);
      fit.candidate[k].vector[lane % kLanes] = x;
    }
    fit.kind.vector[lane % kLanes] = Fit::kStart;
  }

  void Rest(int lane) {
    Fit& fit = fits_[lane / kLanes];
    for (int k = 0; k < size_; ++k)
      fit.candidate[k].vector[lane % kLanes] = fit.point[k].vector[lane % kLanes];
    fit.kind.vector[lane % kLanes] = Fit::kStart;
  }

  void Write(int lane) const {
    const Fit& fit = fits_[lane / kLanes];
    const int64_t index = indices_[lane];
    const int own = lane % kLanes;
    for (int k = 0; k < size_; ++k) batch_.x[index * size_ + k] = fit.point[k].vector[own];
    batch_.cost[index] = fit.cost.vector[own];
    batch_.iterations[index] = static_cast<int32_t>(fit.iterations.vector[own]);
    batch_.status[index] = static_cast<FitStatus>(static_cast<int>(fit.status.vector[own]));
  }

  // A fit's last writing is the one at its end.
  void WriteCovariances(int vector) const {
    fits_[vector].Invert(size_, [&](int row, int column, Lanes entry) {
      for (int k = 0; k < kLanes; ++k) {
        const int64_t index = indices_[vector * kLanes + k];
        if (index >= 0)
          batch_.covariances[(index * size_ + row) * size_ + column] = entry.vector[k];
      }
    });
  }

  void Propose(int vector) {
    const auto lower = [&](int k) { return LoadLanes(lower_ + k * kChunk + vector * kLanes); };
    const auto upper = [&](int k) { return LoadLanes(upper_ + k * kChunk + vector * kLanes); };
    if (batch_.lower.values != nullptr) return fits_[vector].Propose<true>(size_, lower, upper);
    fits_[vector].Propose<false>(size_, lower, upper);
  }

  void Evaluate() {
    for (int vector = 0; vector < kVectors; ++vector) {
      Fit& fit = fits_[vector];
      fit.candidate_cost = 0.0;
      for (int k = 0; k < size_; ++k) {
        StoreLanes(fit.candidate[k], x_ + k * kChunk + vector * kLanes);
        fit.gradient[k] = 0.0;
      }
      for (int k = 0; k < TriangleSize(size_); ++k) fit.normal[k] = 0.0;
    }
    const bool wanted = true, robust = batch_.robust();
    const int64_t column_step = int64_t{size_} * kChunk;
    for (int64_t call = 0; call < model_.calls; ++call) {
      model_.function->Evaluate({kChunk, nullptr, data_ + call * model_.data_size * kChunk, x_,
                                 values_, jacobian_, &wanted});
      if (robust) {
        Weigh(call);
      } else {
        AddProducts(values_, kChunk, values_, kChunk,
                    [](Fit& fit) -> Lanes& { return fit.candidate_cost; });
      }
      for (int a = 0; a < size_; ++a) {
        const double* column = jacobian_ + a * kChunk;
        AddProducts(column, column_step, values_, kChunk,
                    [a](Fit& fit) -> Lanes& { return fit.gradient[a]; });
        for (int b = 0; b <= a; ++b) {
          AddProducts(column, column_step, jacobian_ + b * kChunk, column_step,
                      [=](Fit& fit) -> Lanes& { return fit.normal[InTriangle(a, b)]; });
        }
      }
    }
    for (Fit& fit : fits_) fit.candidate_cost *= 0.5;
  }

  // Adds the dot product of two columns to what sum_of(fit) refers to.
  template <typename SumOf>
  PIAZZI_INLINE void AddProducts(const double* a, int64_t a_step, const double* b, int64_t b_step,
                                 const SumOf& sum_of) {
    Lanes sums[kVectors];
    PIAZZI_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[v] = sum_of(fits_[v]);
    for (int row = 0; row < model_.rows; ++row, a += a_step, b += b_step) {
      PIAZZI_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[v] += LoadLanes(a + v * kLanes) * LoadLanes(b + v * kLanes);
    }
    PIAZZI_UNROLL
    for (int v = 0; v < kVectors; ++v) sum_of(fits_[v]) = sums[v];
  }

  // Adds up the costs of a call's residuals, and scales their rows.
  void Weigh(int64_t call) {
    const int residuals = batch_.residuals / model_.calls, height = model_.rows / residuals;
    for (int64_t residual = 0; residual < residuals; ++residual) {
      for (int lane = 0; lane < kChunk; lane += kLanes) {
        double* const values = values_ + residual * height * kChunk + lane;
        const double* const weight = weights_ + (call * residuals + residual) * kChunk + lane;
        Lanes square = 0.0, factor;
        for (int row = 0; row < height; ++row)
          square += LoadLanes(values + row * kChunk) * LoadLanes(values + row * kChunk);
        fits_[lane / kLanes].candidate_cost += WeighResidual(
            batch_.rules.loss, batch_.weights.values != nullptr ? LoadLanes(weight) : 1.0, square,
            &factor);
        const Lanes root = sqrt(factor);
        const auto scale = [&](double* rows, int count) {
          for (int k = 0; k < count; ++k, rows += kChunk) {
            StoreLanes(Select(root == 0.0, 0.0, root * LoadLanes(rows)), rows);
          }
        };
        scale(values, height);
        scale(jacobian_ + residual * height * size_ * kChunk + lane, height * size_);
      }
    }
  }

  const HostFitModel& model_;
  const FitBatch& batch_;
  int size_;
  double *data_, *weights_, *x_, *lower_, *upper_, *values_, *jacobian_;
  int64_t indices_[kChunk] = {};  // Of the lanes' fits, or -1.
  bool loaded_ = false;           // Every lane has had a fit.
  Fit fits_[kVectors] = {};
};

class HostFitKernels final : public FitKernels {
 public:
  explicit HostFitKernels(Backend& /*backend*/) {}

  void Solve(const HostFitModel& model, const FitBatch& batch, Range fits,
             double* scratch) override {
    FitChunk(model, batch, scratch).Solve(fits);
  }
};

}  // namespace

PIAZZI_HOST_KERNELS(FitKernels, HostFitKernels)

}  // namespace piazzi::internal
