// The sparse Jacobian of a traced function from all the parameters to all the residuals.
#pragma once

#include <memory>
#include <vector>

#include "evaluation/traced/bytecode.h"

namespace piazzi::internal {

class TracedJacobian {
 public:
  // The tape has no data. Null if the function's rows are too unlike each other for this to pay.
  static std::unique_ptr<TracedJacobian> Make(const Tape& tape);

  // Compressed rows, with ascending columns.
  const std::vector<int64_t>& starts() const { return starts_; }
  const std::vector<int32_t>& columns() const { return columns_; }

  void Evaluate(const double* x, double* values, double* entries) const;

 private:
  struct Loop {
    ChunkProgram program;
    int32_t count, variables, outputs;
    std::vector<int32_t> rows;
    // For each input of the body, and there for each turn or for all: a parameter, or a number.
    std::vector<std::vector<int32_t>> parameters;
    std::vector<std::vector<double>> numbers;
    // The entries of the body's Jacobian that are not 0, and for each turn where they are added.
    std::vector<int32_t> filled, places;
  };

  void FindPattern(size_t rows);
  static void Run(const Loop& loop, const double* x, double* values, double* entries);

  std::vector<Loop> loops_;
  std::vector<int64_t> starts_;
  std::vector<int32_t> columns_;
};

}  // namespace piazzi::internal
