// Passes over one slot's cells in the order of their variables. A team of lanes reads a cell side
// by side, so each cell is fetched once, in whole sectors.
#pragma once

#include <algorithm>

#include "piazzi/cuda_kernels/column_table.cuh"
#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal {

// T is the type of the cells, and V that of the vector and of the arithmetic.
template <typename T, typename V>
struct ColumnPass {
  const T* values;
  CellView slot;
  int rows;
  // For each residual, its rows of t, and for SumBlocks then the packed triangle of its weight W.
  // SumBlocks takes null for t = 0 and W = I.
  const V* records;
  int record_size;
  V* table;
};

// F't. Traffic for each residual: its cell, rounded up to sectors, a sector of t, and 4 bytes.
template <typename T, typename V, int kRows>
__global__ void __launch_bounds__(kWarpsPerBlock* kWarp)
    SumProductsKernel(const __grid_constant__ ColumnPass<T, V> pass, const CgState* cg) {
  if (Stopped(cg)) return;
  const CellView& slot = pass.slot;
  const int rows = kRows > 0 ? kRows : pass.rows;
  const Teams teams(min(slot.width, kWarp));
  ForVariablesOfChunk(slot.column_index, [&](int32_t begin, int32_t end, int64_t place) {
    for (int first = 0; first < slot.width; first += kWarp) {
      const int column = first + teams.member;
      const bool busy = teams.team < teams.count && column < slot.width;
      const T* cells = pass.values + slot.first_value + column;
      V sum = 0;
#pragma unroll 4
      for (int32_t entry = busy ? begin + teams.team : end; entry < end; entry += teams.count) {
        const int64_t residual = __ldg(slot.column_index.order + entry);
        for (int r = 0; r < rows; ++r) {
          sum += __ldg(cells + residual * slot.cell_stride + r * slot.row_stride) *
                 __ldg(pass.records + residual * pass.record_size + r);
        }
      }
      sum = teams.Sum(sum);
      if (busy && teams.team == 0) pass.table[place * slot.width + column] = sum;
    }
  });
}

// F't and F'WF. A lane holds one column of a square piece of the block.
template <typename T, int kRows>
__global__ void __launch_bounds__(kWarpsPerBlock* kWarp)
    SumBlocksKernel(const __grid_constant__ ColumnPass<T, T> pass) {
  constexpr int kPiece = 10;
  const CellView& slot = pass.slot;
  const int rows = kRows > 0 ? kRows : pass.rows, width = slot.width;
  const int pieces = (width + kPiece - 1) / kPiece;
  const Teams teams((width + pieces - 1) / pieces);
  const auto sum_piece = [&](int32_t begin, int32_t end, int top, int left, T* output) {
    const int column = min(left + teams.member, width - 1),
              row = min(top + teams.member, width - 1);
    T product = 0, block[kPiece] = {};
#pragma unroll 2
    for (int32_t first = begin; first < end; first += teams.count) {
      const bool busy = first + teams.team < end;
      const int64_t residual = __ldg(slot.column_index.order + (busy ? first + teams.team : first));
      const T* cell = pass.values + slot.Cell(residual);
      const T* record = pass.records + residual * pass.record_size;
      const auto own = [&](int r) {
        return busy ? __ldg(cell + r * slot.row_stride + column) : T{0};
      };
      for (int r = 0; r < rows; ++r) {
        T weighted = own(r);
        if (pass.records != nullptr) {
          product += weighted * __ldg(record + r);
          weighted = 0;
          for (int s = 0; s < rows; ++s) {
            weighted += __ldg(record + rows + InTriangle(max(r, s), min(r, s))) * own(s);
          }
        }
        const T other = __ldg(cell + r * slot.row_stride + row);
#pragma unroll
        for (int k = 0; k < kPiece; ++k) {
          if (k >= teams.size) break;
          block[k] += __shfl_sync(kWholeWarp, other, Lane() - teams.member + k) * weighted;
        }
      }
    }
    const bool writes = teams.team == 0 && left + teams.member < width;
    product = teams.Sum(product);
    if (writes) output[column] = product;
#pragma unroll
    for (int k = 0; k < kPiece; ++k) {
      if (k >= teams.size || top + k >= width) break;
      const T entry = teams.Sum(block[k]);
      if (writes) output[(1 + top + k) * width + column] = entry;
    }
  };
  ForVariablesOfChunk(slot.column_index, [&](int32_t begin, int32_t end, int64_t place) {
    for (int top = 0; top < width; top += teams.size) {
      for (int left = 0; left < width; left += teams.size) {
        sum_piece(begin, end, top, left, pass.table + place * width * (1 + width));
      }
    }
  });
}

// For variables with few residuals each, which would leave a warp idle. A thread takes one sum, and
// adds it to its target: an entry of F't, or with a second target one of F'F.
template <typename T, typename V>
__global__ void SumShortColumnsKernel(const __grid_constant__ ColumnPass<T, V> pass,
                                      TableTargets targets, const CgState* cg) {
  const CellView& slot = pass.slot;
  const ColumnIndex& index = slot.column_index;
  const bool blocks = targets.second != nullptr;
  const int size = blocks ? targets.second_size : targets.first_size;
  const int64_t variable = GlobalThread() / size;
  if (variable >= index.variables || Stopped(cg)) return;
  const auto k = static_cast<int>(GlobalThread() - variable * size);
  const int a = blocks ? k / slot.width : k, b = k % slot.width;
  V sum = 0;
#pragma unroll 4
  for (int32_t entry = index.start[variable]; entry < index.start[variable + 1]; ++entry) {
    const int64_t residual = __ldg(index.order + entry);
    const T* row = pass.values + slot.Cell(residual);
    for (int r = 0; r < pass.rows; ++r, row += slot.row_stride) {
      sum += __ldg(row + a) * (blocks ? row[b] : pass.records[residual * pass.record_size + r]);
    }
  }
  (blocks ? targets.second : targets.first)[GlobalThread()] += sum;
}

inline bool HasShortColumns(const ColumnIndex& index) {
  return index.entries < int64_t{16} * index.variables;
}

// y += F't, with y over all columns.
template <typename T, typename V>
void AddProducts(cudaStream_t stream, const ColumnPass<T, V>& pass, double* y, const CgState* cg) {
  const ColumnIndex& index = pass.slot.column_index;
  const TableTargets targets{y + pass.slot.first_column, pass.slot.width};
  if (HasShortColumns(index)) {
    return Launch(stream, SumShortColumnsKernel<T, V>,
                  GridFor(int64_t{index.variables} * pass.slot.width), pass, targets, cg);
  }
  Launch(stream, pass.rows == 2 ? SumProductsKernel<T, V, 2> : SumProductsKernel<T, V, 0>,
         GridOfWarps(index.chunks()), pass, cg);
  AddTable(stream, index, pass.table, targets, cg);
}

// y += F't, and diagonal += F'WF.
template <typename T>
void AddProductsAndBlocks(cudaStream_t stream, const ColumnPass<T, T>& pass, double* y,
                          double* diagonal) {
  const CellView& slot = pass.slot;
  const TableTargets targets{y + slot.first_column, slot.width, diagonal + slot.first_diagonal,
                             slot.width * slot.width};
  if (pass.records == nullptr && HasShortColumns(slot.column_index)) {
    return Launch(stream, SumShortColumnsKernel<T, T>,
                  GridFor(int64_t{slot.column_index.variables} * targets.second_size), pass,
                  targets, nullptr);
  }
  Launch(stream, pass.rows == 2 ? SumBlocksKernel<T, 2> : SumBlocksKernel<T, 0>,
         GridOfWarps(slot.column_index.chunks()), pass);
  AddTable(stream, slot.column_index, pass.table, targets);
}

// The numbers in the largest table of a Jacobian, for products alone or with blocks.
inline int64_t LargestTable(const JacobianView& jacobian, bool blocks) {
  int64_t size = 0;
  for (const CellView& slot : jacobian.slots) {
    size =
        std::max(size, slot.column_index.table_size() * slot.width * (blocks ? 1 + slot.width : 1));
  }
  return size;
}

}  // namespace piazzi::internal
