// Triangular solves with a factor that is stored as panels. They run on the calling thread.
#pragma once

#include "kernels/cholesky/panel_kernels.h"

namespace piazzi::internal {

// For one vector. `scratch` has room for the highest panel.
template <typename T>
class SubstitutionKernels : public Kernels {
 public:
  // x = L^-1 x, and x = L^-T x.
  virtual void SolveLower(const PanelsView& view, const T* factor, double* x,
                          double* scratch) const = 0;
  virtual void SolveUpper(const PanelsView& view, const T* factor, double* x,
                          double* scratch) const = 0;
  // One panel's share in them. What the first has to add to the rows below, it leaves in `scratch`.
  virtual void SolveLower(const Panel& panel, const T* factor, double* x,
                          double* scratch) const = 0;
  virtual void SolveUpper(const PanelsView& view, const Panel& panel, const T* factor, double* x,
                          double* scratch) const = 0;
};

// The share of one panel in the same solves for `count` vectors, which lie as [unknown][vector].
// `scratch` has room for them in the panel's rows.
template <typename T>
class BlockSubstitutionKernels : public Kernels {
 public:
  virtual void SolveLower(const PanelsView& view, const Panel& panel, const T* factor, int count,
                          T* x) const = 0;
  virtual void SolveUpper(const PanelsView& view, const Panel& panel, const T* factor, int count,
                          T* x, T* scratch) const = 0;
};

SubstitutionKernels<float>* MakeHostKernels(Backend&, SubstitutionKernels<float>*);
SubstitutionKernels<double>* MakeHostKernels(Backend&, SubstitutionKernels<double>*);
BlockSubstitutionKernels<double>* MakeHostKernels(Backend&, BlockSubstitutionKernels<double>*);
BlockSubstitutionKernels<DoubleDouble>* MakeHostKernels(Backend&,
                                                        BlockSubstitutionKernels<DoubleDouble>*);

}  // namespace piazzi::internal
