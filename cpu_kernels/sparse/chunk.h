// The stages that evaluate residuals across SIMD lanes: gathering, the functor, manifolds, weights,
// constraints and losses.
#pragma once

#include <algorithm>
#include <utility>

#include "cpu_kernels/packed.h"
#include "cpu_kernels/sparse/loss_lanes.h"
#include "kernels/sparse/evaluation_kernels.h"
#include "piazzi/math/internal/loss_curvature.h"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

template <int... kLane>
PIAZZI_INLINE Lanes GatherLanes(const double* const* sources, int offset,
                                std::integer_sequence<int, kLane...>) {
  return Lanes(Lanes::Vector{sources[kLane][offset]...});
}

// One chunk of residuals on its way through the stages. All arrays are rows of kChunk numbers,
// which stay in the first-level cache.
class Chunk {
 public:
  Chunk(const BatchInput& batch, double* scratch) : batch_(batch), rows_(batch.rows) {
    for (const SlotInput& slot : batch.slots) columns_ += slot.size;
    const auto take = [&](int64_t rows) { return std::exchange(scratch, scratch + rows * kChunk); };
    data_ = take(batch.data_size);
    variables_ = take(columns_);
    residuals_ = take(rows_);
    jacobian_ = take(int64_t{rows_} * columns_);
    spare_ = take(int64_t{rows_} * SpareColumns(batch));
    square_ = take(1);
    rho_ = take(1);
    slope_ = take(1);
    weight_ = take(1);
    radial_ = take(1);
    wanted_ = reinterpret_cast<bool*>(scratch);
    for (int s = 0; s < batch.slots.size(); ++s) wanted_[s] = batch.slots[s].free;
  }

  // Calls body() for each chunk of the range, once its costs are known.
  template <typename Body>
  double ForEach(Range range, bool derivatives, const Body& body) {
    double total = 0;
    for (int64_t next = range.begin; next < range.end;) {
      const bool first = next == range.begin;
      next = TakeMembers(next, range.end);
      if (count_ == 0) break;
      if (first) ClearIdleLanes(derivatives);
      Gather();
      const ResidualChunk chunk{count_,     positions_, data_,
                                variables_, residuals_, derivatives ? jacobian_ : nullptr,
                                wanted_};
      batch_.function->Evaluate(chunk);
      if (derivatives) ToTangent();
      if (batch_.settings.information != nullptr) ApplyInformation(derivatives);
      if (batch_.limits != nullptr) ApplyLimits(derivatives);
      EvaluateLoss(chunk);
      if (derivatives) {
        ApplyLoss(chunk);
        MaskConstants();
      }
      double sum = 0;
      for (int lane = 0; lane < count_; ++lane) sum += rho_[lane];
      total += 0.5 * sum;
      body();
    }
    return total;
  }

  // From here on, only the busy tracks of this slot are evaluated.
  void FollowTracks(int slot) {
    if (batch_.busy_tracks != nullptr) tracks_ = batch_.slots[slot].index;
  }

  void WantOnly(int slot) {
    for (int s = 0; s < batch_.slots.size(); ++s) wanted_[s] = s == slot;
  }

  int count() const { return count_; }
  int32_t member(int lane) const { return members_[lane]; }
  double cost(int lane) const { return 0.5 * rho_[lane]; }
  const double* residual(int row) const { return residuals_ + row * kChunk; }
  double* derivative(int row, int column) const {
    return jacobian_ + (int64_t{row} * columns_ + column) * kChunk;
  }

  void WriteResiduals(double* target) const {
    for (int lane = 0; lane < count_; ++lane) {
      for (int row = 0; row < rows_; ++row) target[lane * rows_ + row] = residual(row)[lane];
    }
  }

  // Calls body(slot, its position, its first column) for the slots that have derivatives.
  template <typename Body>
  void ForFreeSlots(const Body& body) const {
    for (int s = 0, column = 0; s < batch_.slots.size(); column += batch_.slots[s++].size) {
      if (wanted_[s]) body(batch_.slots[s], s, column);
    }
  }

 private:
  template <typename Body>
  PIAZZI_INLINE void ForLanes(const Body& body) const {
    for (int lane = 0; lane < count_; lane += kLanes) body(lane);
  }

  // A function that goes lane by lane leaves the rest of a vector as it finds it. What other passes
  // left in the scratch memory often reads as subnormal numbers, on which Intel's processors crawl.
  void ClearIdleLanes(bool derivatives) {
    if (count_ % kLanes == 0) return;
    const int64_t rows = int64_t{rows_} * (derivatives ? 1 + columns_ : 1);
    double* lanes = residuals_ + count_ / kLanes * kLanes;  // The Jacobian follows the residuals.
    for (int64_t row = 0; row < rows; ++row) StoreLanes(0.0, lanes + row * kChunk);
  }

  // Fills `size` rows from the kChunk arrays that source(lane) points at.
  template <typename Source>
  PIAZZI_INLINE void GatherRows(int size, double* rows, const Source& source) const {
    ForLanes([&](int lane) {
      const double* sources[kLanes];
      for (int k = 0; k < kLanes; ++k) sources[k] = source(lane + k);
      for (int row = 0; row < size; ++row) {
        StoreLanes(GatherLanes(sources, row, std::make_integer_sequence<int, kLanes>()),
                   rows + row * kChunk + lane);
      }
    });
  }

  // Fills the chunk with the residuals from `next` on, and returns where the next chunk begins.
  int64_t TakeMembers(int64_t next, int64_t end) {
    int count = 0;
    if (tracks_ == nullptr) {
      count = static_cast<int>(std::min<int64_t>(kChunk, end - next));
      for (int lane = 0; lane < kChunk; ++lane) {
        members_[lane] = static_cast<int32_t>(next) + std::min(lane, count - 1);
      }
      next += count;
    } else {
      for (const uint8_t* busy = batch_.busy_tracks; count < kChunk && next < end; ++next) {
        members_[count] = static_cast<int32_t>(next);
        count += busy[tracks_[next]];
      }
      for (int lane = count; count > 0 && lane < kChunk; ++lane)
        members_[lane] = members_[lane - 1];
    }
    count_ = count;
    return next;
  }

  void Gather() {
    // A functor that was compiled for wider lanes than ours reads further than ForLanes goes.
    const int count = std::exchange(count_, count_ > kChunk / 2 ? kChunk : kChunk / 2);
    const int32_t first = members_[0], spread = members_[count - 1] + 1 - first;
    std::copy_n(members_, kChunk, positions_);
    for (int lane = 0; batch_.order != nullptr && lane < kChunk; ++lane) {
      positions_[lane] = batch_.order[members_[lane]];
    }
    const int64_t data_size = batch_.data_size;
    GatherRows(batch_.data_size, data_,
               [&](int lane) { return batch_.data + positions_[lane] * data_size; });
    double* rows = variables_;
    for (const SlotInput& slot : batch_.slots) {
      const auto values = [&](int64_t variable) {
        return slot.pointers != nullptr ? slot.pointers[variable]
                                        : slot.values + variable * slot.size;
      };
      if (AllEqual(slot.index + first, spread)) {
        const double* shared = values(slot.index[first]);
        for (int row = 0; row < slot.size; ++row) {
          const Lanes value = shared[row];
          for (int lane = 0; lane < kChunk; lane += kLanes) {
            StoreLanes(value, rows + row * kChunk + lane);
          }
        }
      } else {
        GatherRows(slot.size, rows, [&](int lane) { return values(slot.index[members_[lane]]); });
      }
      rows += slot.size * kChunk;
    }
    count_ = count;
  }

  // The tangent columns of a slot take the place of its first ambient ones.
  void ToTangent() {
    ForFreeSlots([&](const SlotInput& slot, int, int column) {
      if (slot.plus_jacobians == nullptr) return;
      const int64_t entries = int64_t{slot.size} * slot.tangent;
      ForLanes([&](int lane) {
        const double* sources[kLanes];
        for (int k = 0; k < kLanes; ++k) {
          sources[k] = slot.plus_jacobians + slot.index[members_[lane + k]] * entries;
        }
        const auto sum = [&](int row, int t) { return spare_ + (row * slot.tangent + t) * kLanes; };
        std::fill_n(spare_, rows_ * slot.tangent * kLanes, 0.0);
        for (int a = 0; a < slot.size; ++a) {
          for (int t = 0; t < slot.tangent; ++t) {
            const Lanes plus = GatherLanes(sources, a * slot.tangent + t,
                                           std::make_integer_sequence<int, kLanes>());
            for (int row = 0; row < rows_; ++row) {
              const Lanes term = plus * LoadLanes(derivative(row, column + a) + lane);
              StoreLanes(LoadLanes(sum(row, t)) + term, sum(row, t));
            }
          }
        }
        for (int row = 0; row < rows_; ++row) {
          for (int t = 0; t < slot.tangent; ++t) {
            StoreLanes(LoadLanes(sum(row, t)), derivative(row, column + t) + lane);
          }
        }
      });
    });
  }

  // Calls body(first row of the column, stride between rows) for each derivative.
  template <typename Body>
  PIAZZI_INLINE void ForDerivatives(const Body& body) {
    ForFreeSlots([&](const SlotInput& slot, int, int column) {
      for (int t = 0; t < slot.tangent; ++t) {
        body(derivative(0, column + t), int64_t{columns_} * kChunk);
      }
    });
  }

  void ApplyInformation(bool derivatives) {
    double* matrix = spare_ + rows_ * kChunk;
    const int64_t entries = int64_t{rows_} * rows_;
    GatherRows(rows_ * rows_, matrix,
               [&](int lane) { return batch_.settings.information + positions_[lane] * entries; });
    const auto apply = [&](double* column, int64_t stride) {
      ForLanes([&](int lane) {
        for (int row = 0; row < rows_; ++row) {
          StoreLanes(LoadLanes(column + row * stride + lane), spare_ + row * kChunk);
        }
        for (int row = 0; row < rows_; ++row) {
          Lanes sum = 0.0;
          for (int k = 0; k < rows_; ++k) {
            sum += LoadLanes(matrix + (row * rows_ + k) * kChunk + lane) *
                   LoadLanes(spare_ + k * kChunk);
          }
          StoreLanes(sum, column + row * stride + lane);
        }
      });
    };
    apply(residuals_, kChunk);
    if (derivatives) ForDerivatives(apply);
  }

  // The loss and its slope at each of the squares.
  PIAZZI_INLINE void LossAt(const ResidualChunk& chunk, const double* squares, double* rho,
                            double* slope, bool wants_rho) const {
    const SettingsView& settings = batch_.settings;
    const double unit = settings.loss.scale * settings.loss.scale, inverse = 1 / unit;
    ForLanes([&](int lane) {
      const Dual<Lanes, 1> square(LoadLanes(squares + lane), 0);
      const Dual<Lanes, 1> loss = settings.loss.kind == LossKind::kCauchy
                                      ? square.Chain(unit * LogOfOnePlus(square.value * inverse),
                                                     1.0 / (1.0 + square.value * inverse))
                                      : settings.loss(square);
      if (wants_rho) StoreLanes(loss.value, rho + lane);
      StoreLanes(loss.partial[0], slope + lane);
    });
    for (int lane = 0; settings.losses != nullptr && lane < count_; ++lane) {
      const auto loss = settings.losses[positions_[lane]](Dual<double, 1>(squares[lane], 0));
      if (wants_rho) rho[lane] = loss.value;
      slope[lane] = loss.partial[0];
    }
    if (batch_.has_loss) batch_.function->EvaluateLoss(chunk, squares, rho, slope);
  }

  void ApplyLimits(bool derivatives) {
    for (int row = 0; row < rows_; ++row) {
      double slopes[kChunk] = {};
      for (int lane = 0; lane < count_; ++lane) {
        const RowLimits& limits = batch_.limits[int64_t{positions_[lane]} * rows_ + row];
        double& value = residuals_[row * kChunk + lane];
        const double shifted = value + limits.shift;
        value = limits.scale * (shifted - std::clamp(shifted, limits.lower, limits.upper));
        slopes[lane] = shifted > limits.lower && shifted < limits.upper ? 0 : limits.scale;
      }
      ForFreeSlots([&](const SlotInput& slot, int, int column) {
        for (int t = 0; derivatives && t < slot.tangent; ++t) {
          double* entries = derivative(row, column + t);
          ForLanes([&](int lane) {
            const Lanes slope = LoadLanes(slopes + lane);
            StoreLanes(Select(slope > 0.0, slope * LoadLanes(entries + lane), 0.0), entries + lane);
          });
        }
      });
    }
  }

  void EvaluateLoss(const ResidualChunk& chunk) {
    const bool plain = Plain();
    ForLanes([&](int lane) {
      Lanes square = 0.0;
      for (int row = 0; row < rows_; ++row) {
        const Lanes value = LoadLanes(residual(row) + lane);
        square += value * value;
      }
      StoreLanes(square, (plain ? rho_ : square_) + lane);
    });
    if (plain) return;
    LossAt(chunk, square_, rho_, slope_, true);
    const double* weights = batch_.settings.weights;
    for (int lane = 0; lane < kChunk; ++lane) {
      weight_[lane] = weights != nullptr ? weights[positions_[lane]] : 1;
    }
    ForLanes([&](int lane) {
      // A bounded loss must not hide a residual that is not finite.
      const Lanes rho = LoadLanes(rho_ + lane) + 0.0 * LoadLanes(square_ + lane);
      const Lanes weight = LoadLanes(weight_ + lane);
      StoreLanes(Select(weight > 0.0, weight * rho, 0.0), rho_ + lane);
    });
  }

  void FindRadialFactors(ResidualChunk chunk) {
    double further[kChunk], unused[kChunk];
    ForLanes(
        [&](int lane) { StoreLanes(kFurtherSquare * LoadLanes(square_ + lane), further + lane); });
    chunk.jacobian = nullptr;
    LossAt(chunk, further, unused, radial_, false);
    ForLanes([&](int lane) {
      StoreLanes(
          RadialFactor(LoadLanes(slope_ + lane), LoadLanes(radial_ + lane), batch_.min_curvature),
          radial_ + lane);
    });
  }

  void ApplyLoss(const ResidualChunk& chunk) {
    if (Plain()) return;
    const bool curved = batch_.min_curvature < 1;
    if (curved) FindRadialFactors(chunk);
    Weighting weighting{residuals_, DivideUp(count_, kLanes), curved};
    for (int k = 0; k < weighting.vectors; ++k) {
      const Lanes weight = LoadLanes(weight_ + k * kLanes), slope = LoadLanes(slope_ + k * kLanes);
      weighting.weight[k] = weight;
      weighting.across[k] = weighting.along[k] = sqrt(Select(slope < 0.0, 0.0, weight * slope));
      if (!curved) continue;
      const Lanes radial = LoadLanes(radial_ + k * kLanes);
      weighting.lost[k] =
          Select(radial < 1.0, (1.0 - radial) / LoadLanes(square_ + k * kLanes), 0.0);
      weighting.along[k] = weighting.across[k] / radial;
    }
    WithSize<2>(rows_, [&](auto rows) {
      ForDerivatives(
          [&](double* column, int64_t stride) { weighting.Column(rows, column, stride); });
      weighting.Residual(rows);
    });
  }

  void MaskConstants() {
    ForFreeSlots([&](const SlotInput& slot, int, int column) {
      for (int lane = 0; slot.constant != nullptr && lane < count_; ++lane) {
        if (slot.constant[slot.index[members_[lane]]] == 0) continue;
        for (int row = 0; row < rows_; ++row) {
          for (int t = 0; t < slot.tangent; ++t) derivative(row, column + t)[lane] = 0;
        }
      }
    });
  }

  bool Plain() const { return batch_.settings.plain() && !batch_.has_loss; }

  const BatchInput& batch_;
  int rows_, columns_ = 0, count_ = 0;
  int32_t members_[kChunk] = {}, positions_[kChunk] = {};
  double *data_, *variables_, *residuals_, *jacobian_, *spare_, *square_, *rho_, *slope_, *weight_,
      *radial_;
  bool* wanted_;
  const int32_t* tracks_ = nullptr;  // Of each residual, if only the busy ones are wanted.
};

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
