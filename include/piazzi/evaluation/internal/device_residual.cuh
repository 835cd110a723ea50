// One residual in the registers of one GPU thread.
#pragma once

#include <utility>

#include "piazzi/cuda_kernels/internal/wide_loads.cuh"
#include "piazzi/evaluation/internal/differentiate.h"
#include "piazzi/evaluation/internal/launches.h"
#include "piazzi/math/internal/loss_curvature.h"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

// A ResidualLaunch with its arrays of slots spelt out, as a kernel's argument. LaunchResidual
// packs it in this order without knowing its type.
template <typename F, typename SlotList>
struct DeviceBatch {
  ResidualLaunch launch;
  SlotInput slots[SlotList::kCount];
  SlotOutput outputs[SlotList::kCount];
  F functor;
};

// A slot's derivatives by its tangent vectors, weighted as the residual is. The columns beyond the
// tangent's size are zero.
template <int kRows, int kColumns>
struct DeviceCell {
  static constexpr int kWidth = kColumns;
  double column[kColumns][kRows];

  __device__ double Dot(int a, const double* other) const {
    double sum = 0;
    PIAZZI_UNROLL
    for (int r = 0; r < kRows; ++r) sum += column[a][r] * other[r];
    return sum;
  }
};

template <typename F, typename SlotList>
class DeviceResidual {
  static constexpr int kRows = F::kResiduals, kColumns = SlotList::kTotal;
  using Derivatives = Differentiator<F, SlotList, double>;

 public:
  // `residual` counts in the order of evaluation. The variable of one slot may already be known.
  __device__ DeviceResidual(const DeviceBatch<F, SlotList>& batch, int64_t residual,
                            int known_slot = -1, int32_t known = 0)
      : batch_(batch), settings_(batch.launch.batch.settings) {
    const BatchInput& input = batch.launch.batch;
    position_ = input.order != nullptr ? __ldg(input.order + residual) : residual;
    const double* data = input.data + position_ * F::kData;
    if constexpr (F::kData > 0 && F::kData % 2 == 0) {
      LoadPairs(data, data_);
    } else {
      LoadValues<F::kData>(data, data_);
    }
    LoadVariables(residual, known_slot, known, std::make_integer_sequence<int, SlotList::kCount>());
  }

  __device__ void Evaluate() {
    Derivatives::Call(batch_.functor, data_, static_cast<const double*>(x_), residual_);
    Weigh(1);
  }

  template <int kFirst = 0, int kCount = kColumns>
  __device__ void Linearize() {
    Derivatives::template Linearize<kFirst, kCount>(batch_.functor, data_, x_, residual_,
                                                    jacobian_);
    Weigh(batch_.launch.batch.min_curvature);
  }

  __device__ double cost() const { return cost_; }
  __device__ const double* residual() const { return residual_; }

  template <int kSlot>
  __device__ auto Cell() const {
    constexpr int kStart = kStartOf<SlotList, kSlot>, kWidth = JacobianWidth<F, SlotList, kSlot>();
    const SlotInput& slot = batch_.slots[kSlot];
    const int64_t variable = variables_[kSlot];
    DeviceCell<kRows, kWidth> cell;
    PIAZZI_UNROLL
    for (int k = 0; k < kWidth * kRows; ++k) {
      cell.column[k / kRows][k % kRows] = jacobian_[k % kRows * kColumns + kStart + k / kRows];
    }
    if (slot.plus_jacobians != nullptr) {
      const auto ambient = cell;
      cell = {};
      const double* plus = slot.plus_jacobians + variable * kWidth * slot.tangent;
      PIAZZI_UNROLL
      for (int t = 0; t < kWidth; ++t) {
        if (t >= slot.tangent) break;
        PIAZZI_UNROLL
        for (int a = 0; a < kWidth; ++a) {
          const double entry = __ldg(plus + a * slot.tangent + t);
          PIAZZI_UNROLL
          for (int r = 0; r < kRows; ++r) {
            cell.column[t][r] += ambient.column[a][r] * entry;
          }
        }
      }
    }
    const double factor = slot.constant != nullptr && slot.constant[variable] != 0 ? 0 : factor_;
    if (factor == 1 && radial_ == 0 && settings_.information == nullptr) return cell;
    PIAZZI_UNROLL
    for (int t = 0; t < kWidth; ++t) {
      ApplyInformation(cell.column[t]);
      const double along = radial_ == 0 ? 0 : radial_ * cell.Dot(t, residual_);
      PIAZZI_UNROLL
      for (int r = 0; r < kRows; ++r) {
        double& entry = cell.column[t][r];
        entry = factor == 0 ? 0 : factor * (entry - along * residual_[r]);
      }
    }
    return cell;
  }

 private:
  template <int... kSlot>
  __device__ void LoadVariables(int64_t residual, int known_slot, int32_t known,
                                std::integer_sequence<int, kSlot...> /*slots*/) {
    ((variables_[kSlot] =
          kSlot == known_slot ? known : __ldg(batch_.slots[kSlot].index + residual)),
     ...);
    (LoadValues<SlotList::Size(kSlot)>(
         batch_.slots[kSlot].values + int64_t{variables_[kSlot]} * SlotList::Size(kSlot),
         x_ + kStartOf<SlotList, kSlot>),
     ...);
  }

  __device__ void ApplyInformation(double (&column)[kRows]) const {
    if (settings_.information == nullptr) return;
    const double* matrix = settings_.information + position_ * kRows * kRows;
    double product[kRows] = {};
    PIAZZI_UNROLL
    for (int k = 0; k < kRows * kRows; ++k)
      product[k / kRows] += __ldg(matrix + k) * column[k % kRows];
    PIAZZI_UNROLL
    for (int r = 0; r < kRows; ++r) column[r] = product[r];
  }

  __device__ Dual<double, 1> LossAt(double square) const {
    if constexpr (kHasLoss<F>) {
      return batch_.functor.loss(Dual<double, 1>(square, 0));
    } else {
      const Loss loss = settings_.losses != nullptr ? settings_.losses[position_] : settings_.loss;
      return loss(Dual<double, 1>(square, 0));
    }
  }

  __device__ void Weigh(double min_curvature) {
    ApplyInformation(residual_);
    double square = 0;
    PIAZZI_UNROLL
    for (int r = 0; r < kRows; ++r) square += residual_[r] * residual_[r];
    cost_ = 0.5 * square;
    if (settings_.plain() && !kHasLoss<F>) return;

    const Dual<double, 1> rho = LossAt(square);
    const double weight = settings_.weights != nullptr ? settings_.weights[position_] : 1;
    // A bounded loss must not hide a residual that is not finite.
    cost_ = weight > 0 ? 0.5 * weight * (rho.value + 0 * square) : 0;
    factor_ = weight > 0 && !(rho.partial[0] < 0) ? ::sqrt(weight * rho.partial[0]) : 0;
    double scale = factor_;
    if (min_curvature < 1 && factor_ > 0) {
      const double radial =
          RadialFactor(rho.partial[0], LossAt(kFurtherSquare * square).partial[0], min_curvature);
      scale /= radial;
      if (radial < 1) radial_ = (1 - radial) / (scale * scale * square);
    }
    PIAZZI_UNROLL
    for (int r = 0; r < kRows; ++r) residual_[r] = factor_ == 0 ? 0 : scale * residual_[r];
  }

  const DeviceBatch<F, SlotList>& batch_;
  const SettingsView& settings_;
  int64_t position_;
  int32_t variables_[SlotList::kCount];
  double data_[F::kData > 0 ? F::kData : 1], x_[kColumns];
  double residual_[kRows], jacobian_[kRows * kColumns];
  double cost_, factor_ = 1;
  double radial_ = 0;  // A column loses this times the residual times their dot product.
};

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
