#include "kernels/sparse/assembly_kernels.h"

#include "cpu_kernels/host_kernels.h"
#include "cpu_kernels/sparse/assembler.h"

namespace piazzi::internal {
namespace {

// One of `parts` ranges of the first block rows, which have equally many blocks.
Range ShareOfRows(const BlockPatternView& pattern, int32_t rows, int64_t part, int64_t parts) {
  const Range blocks = Range{0, pattern.row_start[rows]}.Part(part, parts);
  return {LowerBound(pattern.row_start, {0, rows}, blocks.begin),
          LowerBound(pattern.row_start, {0, rows}, blocks.end)};
}

// The hubs are the last groups of a bundle, if they have few variables.
int32_t FirstHub(const JacobianView& jacobian, int32_t blocks) {
  constexpr int32_t kFew = 16;
  int32_t first = blocks;
  for (const CellView& slot : jacobian.slots) {
    if (blocks - slot.first_block <= blocks / kFew) first = std::min(first, slot.first_block);
  }
  return jacobian.eliminated_width > 0 ? first : blocks;
}

// The Jacobian is cut into parts, as far as each can afford a copy of the matrix. Where there are
// more threads than parts, they share a copy's blocks, which changes the order of no sum.
template <typename T>
class Assembly {
 public:
  Assembly(Backend& backend, const JacobianView& jacobian, const SystemView& system,
           const SymmetricView& matrix, Array<double>& scratch)
      : backend_(backend),
        jacobian_(jacobian),
        system_(system),
        matrix_(matrix),
        scratch_(scratch) {}

  void Run() const {
    constexpr int64_t kEnoughParts = 16, kMinValues = 1 << 21;
    const int32_t blocks = matrix_.pattern.blocks;
    const int64_t parts = PartCount(jacobian_, matrix_.value_count / 2);
    const bool apart = parts < kEnoughParts && jacobian_.value_count >= kMinValues;
    const int32_t first_hub = apart ? FirstHub(jacobian_, blocks) : blocks;
    Add({{0, first_hub}, first_hub}, 0, parts);
    if (first_hub == blocks) return;
    const int64_t first = matrix_.pattern.value_start[matrix_.pattern.row_start[first_hub]];
    Add({{first_hub, blocks}, first_hub}, first, PartCount(jacobian_, matrix_.value_count - first));
  }

 private:
  // The blocks are among the matrix's values from `first` on.
  void Add(const Ownership& all, int64_t first, int64_t parts) const {
    constexpr int64_t kMinValuesPerThread = 1 << 15, kGrain = 1 << 13;
    ThreadPool& threads = backend_.threads();
    const int64_t size = matrix_.value_count - first, stride = parts > 1 ? RoundUp(size, 8) : 0;
    const int64_t copies = std::min<int64_t>(parts, threads.size());
    const int64_t temporary = RoundUp(Assembler<T>::TemporarySize(jacobian_), 8);
    const int64_t busy =
        std::clamp<int64_t>(jacobian_.value_count / kMinValuesPerThread, copies, threads.size());
    double* sums = scratch_.Reserve(backend_, copies * stride + busy * temporary);
    backend_.Zero(sums, copies * stride * int64_t{sizeof(double)});
    for (int64_t done = 0; done < parts; done += copies) {
      const int64_t count = std::min(copies, parts - done);
      const int64_t shares = all.range.begin > 0 ? 1 : busy / count;
      threads.For(count * shares, [&](int64_t task, int) {
        Ownership owned = all;
        if (shares > 1)
          owned.range = ShareOfRows(matrix_.pattern, all.first_hub, task % shares, shares);
        if (owned.range.size() == 0) return;
        double* target = parts > 1 ? sums + task / shares * stride - first : matrix_.values;
        const Assembler<T> assembler(jacobian_, system_, matrix_, owned, target,
                                     sums + copies * stride + task * temporary);
        VisitPart(
            jacobian_, done + task / shares, parts,
            [&](Range points) { assembler.AddTracks(points); },
            [&](const BatchView& batch, Range range) { assembler.AddSquares(batch, range); });
      });
      if (parts == 1) return;
      threads.ForRanges(size, kGrain, [&](Range range) {
        for (double* copy = sums + range.begin; copy < sums + count * stride; copy += stride) {
          AddInto(range.size(), copy, matrix_.values + first + range.begin);
          std::fill_n(copy, range.size(), 0.0);
        }
      });
    }
  }

  Backend& backend_;
  const JacobianView& jacobian_;
  const SystemView& system_;
  const SymmetricView& matrix_;
  Array<double>& scratch_;
};

class HostAssemblyKernels final : public AssemblyKernels {
 public:
  explicit HostAssemblyKernels(Backend& backend) : backend_(backend) {}

  void MarkLinks(const JacobianView& jacobian, const LinkTable& table) override {
    constexpr int64_t kGrain = 1 << 12;
    for (int batch = 0; batch < jacobian.batches.size(); ++batch) {
      backend_.threads().ForRanges(jacobian.batches[batch].count, kGrain, [&](Range range) {
        for (int64_t residual = range.begin; residual < range.end; ++residual) {
          table.Mark(jacobian.batches, jacobian.slots.data(), batch, residual);
        }
      });
    }
  }

  void Assemble(const JacobianView& jacobian, const SystemView& system, const SymmetricView& matrix,
                Array<double>& scratch) override {
    if (jacobian.single_precision)
      return Assembly<float>(backend_, jacobian, system, matrix, scratch).Run();
    Assembly<double>(backend_, jacobian, system, matrix, scratch).Run();
  }

  void AddDiagonal(const SymmetricView& matrix, double damping, const double* scale) override {
    for (int32_t row = 0; row < matrix.pattern.blocks; ++row) {
      DampDiagonalBlock(matrix, row, damping, scale);
    }
  }

 private:
  Backend& backend_;
};

class HostSymmetricProductKernels final : public SymmetricProductKernels {
 public:
  explicit HostSymmetricProductKernels(Backend& /*backend*/) {}

  void Multiply(const SymmetricView& matrix, const double* x, double* y) override {
    const BlockPatternView& pattern = matrix.pattern;
    std::fill_n(y, matrix.order, 0.0);
    for (int32_t row = 0; row < pattern.blocks; ++row) {
      const int height = pattern.size(row);
      const double* x_row = x + pattern.first_row[row];
      double* y_row = y + pattern.first_row[row];
      const int64_t diagonal = pattern.row_start[row + 1] - 1;
      for (int64_t k = pattern.row_start[row]; k < diagonal; ++k) {
        const int width = pattern.size(pattern.column[k]);
        const int64_t first = pattern.first_row[pattern.column[k]];
        ForStrips(width, [&](auto strip_width, int strip) {
          using Row = Packed<double, strip_width>;
          const double* entries = matrix.values + pattern.value_start[k] + strip;
          const Row x_column = Row::Load(x + first + strip);
          Row sum{};
          for (int r = 0; r < height; ++r, entries += PaddedWidth(width)) {
            const Row values = Row::Load(entries);
            y_row[r] += (values * x_column).Sum();
            sum += x_row[r] * values;
          }
          sum.AddTo(y + first + strip);
        });
      }
      const double* block = matrix.values + pattern.value_start[diagonal];
      for (int r = 0; r < height; ++r) {
        for (int c = 0; c < height; ++c) {
          y_row[r] += block[std::max(r, c) * PaddedWidth(height) + std::min(r, c)] * x_row[c];
        }
      }
    }
  }
};

}  // namespace

PIAZZI_HOST_KERNELS(AssemblyKernels, HostAssemblyKernels)
PIAZZI_HOST_KERNELS(SymmetricProductKernels, HostSymmetricProductKernels)

}  // namespace piazzi::internal
