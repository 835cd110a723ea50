// The values of a program's variables, and the moves between them.
#pragma once

#include <cstdint>
#include <vector>

#include "base/array.h"
#include "evaluation/program.h"
#include "kernels/sparse/step_kernels.h"
#include "piazzi/evaluation/internal/launches.h"

namespace piazzi::internal {

// A point. It lives on the back end; a GPU's is copied to the host when that asks for it.
class State {
 public:
  State(Backend& host, Backend& backend, int64_t size) : host_(&host), values_(backend, size) {}

  const double* data() const { return values_.data(); }
  double* Write() {
    host_copy_valid_ = false;
    return values_.data();
  }
  const double* OnHost() const;

 private:
  Backend* host_;
  Array<double> values_;
  mutable Array<double> host_copy_;
  mutable bool host_copy_valid_ = false;
};

// What a program's groups allow: their manifolds and their bounds.
class VariableSpace {
 public:
  VariableSpace(Backend& host, Backend& backend, const Program& program);

  // From and to the caller's memory. On a GPU, Read() goes between ForkTransfers and JoinTransfers.
  void Read(State& state) const;
  void Write(const State& state) const;

  // result = x + step in one group, with `step` at the group's first column. A step that a bound
  // cuts is rewritten. A variable whose step is zero keeps its bits. `result` may be `x`.
  void Plus(int group, const State& x, double* step, State& result) const;

  // Calls body(box, group) for each group that has bounds.
  template <typename Body>
  void ForBoxes(const Body& body) const {
    for (size_t group = 0; group < bounds_.size(); ++group) {
      if (!bounds_[group].empty()) body(Box(static_cast<int>(group)), program_.groups[group]);
    }
  }

 private:
  BoxView Box(int group) const;
  void PlusOnHost(const VariableGroup& group, const double* x, const double* step,
                  double* result) const;

  Backend &host_, &backend_;
  const Program& program_;
  std::vector<Array<double>> bounds_;  // For each group: the lower ones, and then the upper.
};

// The derivatives of the manifolds' Plus at one point, on the back end that evaluates.
class PlusJacobians {
 public:
  PlusJacobians(Backend& host, Backend& where, const Program& program)
      : host_(host), where_(where), program_(program) {}

  // Where Update() keeps those of a group from now on. Null if it has no manifold.
  const double* Require(int group);
  void Update(const State& x);

 private:
  Backend &host_, &where_;
  const Program& program_;
  std::vector<Array<double>> arrays_;
};

}  // namespace piazzi::internal
