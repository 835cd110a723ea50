// Products of a warp's consecutive rows with the cells of one slot. Teams of lanes read the rows
// side by side, so that both the cells and the vector move in whole sectors at any block size.
#pragma once

#include <algorithm>

#include "piazzi/cpu_kernels/jacobian_view.h"
#include "piazzi/cuda_kernels/fixed_point.cuh"
#include "piazzi/cuda_kernels/warp.cuh"

namespace piazzi::internal {

// A number for each row of a band: the kBand consecutive rows that belong to one lane.
template <typename T, int kBand>
struct alignas(kBand * sizeof(T)) Band {
  T row[kBand];
};

// Up to kWarp consecutive bands of a batch, as one lane sees them.
struct Bands {
  // Bands from `offset` on, of the `total` that start with residual `base`.
  __device__ Bands(int per_residual, int64_t base, uint32_t offset, uint32_t total)
      : first(base * per_residual + offset),
        count(static_cast<int>(min(total - offset, uint32_t{kWarp}))),
        busy(Lane() < count) {
    const uint32_t local = offset + min(Lane(), count - 1);
    const uint32_t quotient = per_residual == 1 ? local : local / per_residual;
    own = base * per_residual + local;
    residual = base + quotient;
    within = static_cast<int>(local - quotient * per_residual);
  }

  int64_t first;
  int count;
  bool busy;
  int64_t own, residual;  // An idle lane repeats the last band.
  int within;
};

// Wider cells are read in strips.
inline constexpr int kWidestStrip = 16;

// The doubles of shared memory that a warp needs for MultiplyBands.
template <typename T, int kBand>
int StageDoubles(const JacobianView& jacobian) {
  int widest = jacobian.eliminated_width;
  for (const CellView& slot : jacobian.slots) widest = std::max(widest, slot.width);
  return kWarp * (std::min(widest, kWidestStrip) | 1) * sizeof(Band<T, kBand>) / sizeof(double);
}

// Calls body(wanted, band, column in the strip, column in the group, the cell's entries there,
// that entry of `vector`) in every lane. The loads of several calls are in flight together.
template <int kBand, typename T, typename V, typename Body>
__device__ void ForStrip(const T* cells, int width, int strip, int count, int32_t own_column,
                         const V* vector, const Body& body) {
  constexpr int kInFlight = 4;
  const Teams teams(strip);
  cells += teams.member;
#pragma unroll 1
  for (int first = 0; first < count; first += kInFlight * teams.count) {
    Band<T, kBand> entries[kInFlight];
    int32_t columns[kInFlight];
    V factors[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      const int band = min(first + k * teams.count + teams.team, count - 1);
#pragma unroll
      for (int r = 0; r < kBand; ++r) entries[k].row[r] = __ldg(cells + (band * kBand + r) * width);
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      const int band = first + k * teams.count + teams.team;
      columns[k] = __shfl_sync(kWholeWarp, own_column, band) + teams.member;
      factors[k] = vector[columns[k]];
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      const int band = first + k * teams.count + teams.team;
      body(band < count && teams.team < teams.count, band, teams.member, columns[k], entries[k],
           factors[k]);
    }
  }
}

// Adds the product of the lane's band with x to `sum`.
template <int kBand, typename T, typename V>
__device__ void MultiplyBands(const T* values, const CellView& slot, const Bands& bands, const V* x,
                              Band<T, kBand>* stage, Band<T, kBand>& sum) {
  const int width = slot.width;
  const int32_t column = __ldg(slot.index + bands.residual) * width;
  const T* cells = values + slot.first_value + bands.first * kBand * width;
#pragma unroll 1
  for (int done = 0; done < width; done += kWidestStrip) {
    const int strip = min(width - done, kWidestStrip);
    const int pitch = strip | 1;  // An odd pitch has no bank conflicts.
    ForStrip<kBand>(cells + done, width, strip, bands.count, column + done, x + slot.first_column,
                    [&](bool wanted, int band, int c, int32_t, Band<T, kBand> entries, V factor) {
                      for (T& entry : entries.row) entry *= static_cast<T>(factor);
                      if (wanted) stage[band * pitch + c] = entries;
                    });
    __syncwarp();
    const Band<T, kBand>* own = stage + min(Lane(), bands.count - 1) * pitch;
#pragma unroll 3
    for (int c = 0; c < strip; ++c) {
      const Band<T, kBand> products = own[c];
      for (int r = 0; r < kBand; ++r) sum.row[r] += products.row[r];
    }
    __syncwarp();
  }
}

// Adds F't to `sums`, each column times its entry of `units`.
template <int kBand, typename T>
__device__ void AddTransposedBands(const T* values, const CellView& slot, const Bands& bands,
                                   const Band<T, kBand>& t, const T* units, FixedPoint* sums) {
  const int width = slot.width;
  const auto column =
      static_cast<int32_t>(slot.first_column) + __ldg(slot.index + bands.residual) * width;
  const T* cells = values + slot.first_value + bands.first * kBand * width;
#pragma unroll 1
  for (int done = 0; done < width; done += kWidestStrip) {
    ForStrip<kBand>(cells + done, width, min(width - done, kWidestStrip), bands.count,
                    column + done, units,
                    [&](bool wanted, int band, int, int32_t j, Band<T, kBand> entries, T unit) {
                      T sum = 0;
                      for (int r = 0; r < kBand; ++r) {
                        sum += entries.row[r] * __shfl_sync(kWholeWarp, t.row[r], band);
                      }
                      if (wanted) AddFixedPoint(sums + j, sum * unit);
                    });
  }
}

}  // namespace piazzi::internal
