// One residual in the registers of one GPU thread.
#pragma once

#include "piazzi/evaluation/internal/differentiate.h"
#include "piazzi/evaluation/internal/launches.h"

namespace piazzi::internal {
inline namespace PIAZZI_ISA {

// A ResidualLaunch with its arrays of slots spelt out, as a kernel's argument.
template <typename F, typename SlotList>
struct DeviceBatch {
  F functor;
  ResidualLaunch launch;
  SlotInput slots[SlotList::kCount];
  SlotOutput outputs[SlotList::kCount];
};

template <typename F, typename SlotList>
class DeviceResidual {
  static constexpr int kRows = F::kResiduals, kColumns = SlotList::kTotal;
  using Derivatives = Differentiator<F, SlotList, double>;

 public:
  // `residual` counts in the order of evaluation.
  __device__ DeviceResidual(const DeviceBatch<F, SlotList>& batch, int64_t residual)
      : batch_(batch), settings_(batch.launch.batch.settings) {
    const BatchInput& input = batch.launch.batch;
    position_ = input.order != nullptr ? __ldg(input.order + residual) : residual;
    PIAZZI_UNROLL
    for (int k = 0; k < F::kData; ++k) data_[k] = __ldg(input.data + position_ * F::kData + k);
    PIAZZI_UNROLL
    for (int slot = 0; slot < SlotList::kCount; ++slot) {
      variables_[slot] = __ldg(batch.slots[slot].index + residual);
      const double* values =
          batch.slots[slot].values + int64_t{variables_[slot]} * SlotList::Size(slot);
      PIAZZI_UNROLL
      for (int k = 0; k < SlotList::Size(slot); ++k)
        x_[SlotList::Start(slot) + k] = __ldg(values + k);
    }
  }

  __device__ void Evaluate() {
    Derivatives::Call(batch_.functor, data_, static_cast<const double*>(x_), residual_);
    Weigh();
  }

  template <int kFirst = 0, int kCount = kColumns>
  __device__ void Linearize() {
    Derivatives::template Linearize<kFirst, kCount>(batch_.functor, data_, x_, residual_,
                                                    jacobian_);
    Weigh();
  }

  __device__ double cost() const { return cost_; }
  __device__ const double* residual() const { return residual_; }

  // Writes a slot's cell, row-major: by its tangent vectors, and weighted as the residual is.
  template <int kSlot>
  __device__ void WriteCell(double* cell) const {
    constexpr int kStart = kStartOf<SlotList, kSlot>, kWidth = JacobianWidth<F, SlotList, kSlot>();
    const SlotInput& slot = batch_.slots[kSlot];
    const int64_t variable = variables_[kSlot];
    const double factor = slot.constant != nullptr && slot.constant[variable] != 0 ? 0 : factor_;
    const auto write = [&](double(&column)[kRows], int t, int tangent) {
      ApplyInformation(column);
      PIAZZI_UNROLL
      for (int r = 0; r < kRows; ++r) cell[r * tangent + t] = factor == 0 ? 0 : factor * column[r];
    };
    if (slot.plus_jacobians == nullptr) {
      PIAZZI_UNROLL
      for (int t = 0; t < kWidth; ++t) {
        double column[kRows];
        PIAZZI_UNROLL
        for (int r = 0; r < kRows; ++r) column[r] = jacobian_[r * kColumns + kStart + t];
        write(column, t, kWidth);
      }
      return;
    }
    const double* plus = slot.plus_jacobians + variable * kWidth * slot.tangent;
#pragma unroll 1
    for (int t = 0; t < slot.tangent; ++t) {
      double column[kRows] = {};
      PIAZZI_UNROLL
      for (int a = 0; a < kWidth; ++a) {
        const double entry = __ldg(plus + a * slot.tangent + t);
        PIAZZI_UNROLL
        for (int r = 0; r < kRows; ++r) column[r] += jacobian_[r * kColumns + kStart + a] * entry;
      }
      write(column, t, slot.tangent);
    }
  }

 private:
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

  __device__ void Weigh() {
    ApplyInformation(residual_);
    double square = 0;
    PIAZZI_UNROLL
    for (int r = 0; r < kRows; ++r) square += residual_[r] * residual_[r];
    cost_ = 0.5 * square;
    if (settings_.plain() && !kHasLoss<F>) return;

    Dual<double, 1> rho(square, 0);
    if constexpr (kHasLoss<F>) {
      rho = batch_.functor.loss(rho);
    } else {
      const Loss loss = settings_.losses != nullptr ? settings_.losses[position_] : settings_.loss;
      rho = loss(rho);
    }
    const double weight = settings_.weights != nullptr ? settings_.weights[position_] : 1;
    // A bounded loss must not hide a residual that is not finite.
    cost_ = weight > 0 ? 0.5 * weight * (rho.value + 0 * square) : 0;
    factor_ = weight > 0 && !(rho.partial[0] < 0) ? ::sqrt(weight * rho.partial[0]) : 0;
    PIAZZI_UNROLL
    for (int r = 0; r < kRows; ++r) residual_[r] = factor_ == 0 ? 0 : factor_ * residual_[r];
  }

  const DeviceBatch<F, SlotList>& batch_;
  const SettingsView& settings_;
  int64_t position_;
  int32_t variables_[SlotList::kCount];
  double data_[F::kData > 0 ? F::kData : 1], x_[kColumns];
  double residual_[kRows], jacobian_[kRows * kColumns];
  double cost_, factor_ = 1;
};

}  // namespace PIAZZI_ISA
}  // namespace piazzi::internal
