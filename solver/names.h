// The names of the solver's choices.
#pragma once

#include "base/names.h"
#include "piazzi/math/loss.h"
#include "piazzi/solver/options.h"
#include "piazzi/solver/summary.h"

namespace piazzi::internal {

template <>
inline constexpr NameTable<Device> kNames<Device> = {
    {"auto", Device::kAuto},
    {"cpu", Device::kCpu},
    {"gpu", Device::kGpu},
    {"opencl", Device::kOpenCl},
};

template <>
inline constexpr NameTable<Evaluation> kNames<Evaluation> = {
    {"auto", Evaluation::kAuto},
    {"host", Evaluation::kHost},
    {"device", Evaluation::kDevice},
};

template <>
inline constexpr NameTable<Precision> kNames<Precision> = {
    {"auto", Precision::kAuto},
    {"mixed", Precision::kMixed},
    {"double", Precision::kDouble},
};

template <>
inline constexpr NameTable<LinearSolver> kNames<LinearSolver> = {
    {"auto", LinearSolver::kAuto},
    {"cgnr", LinearSolver::kCgnr},
    {"iterative_schur", LinearSolver::kIterativeSchur},
    {"dense_schur", LinearSolver::kDenseSchur},
    {"sparse_schur", LinearSolver::kSparseSchur},
    {"dense_cholesky", LinearSolver::kDenseCholesky},
    {"sparse_cholesky", LinearSolver::kSparseCholesky},
    {"dense_qr", LinearSolver::kDenseQr},
};

template <>
inline constexpr NameTable<Ordering> kNames<Ordering> = {
    {"auto", Ordering::kAuto},
    {"amd", Ordering::kAmd},
    {"metis", Ordering::kMetis},
};

template <>
inline constexpr NameTable<Polish> kNames<Polish> = {
    {"auto", Polish::kAuto},
    {"always", Polish::kAlways},
    {"never", Polish::kNever},
};

template <>
inline constexpr NameTable<Strategy> kNames<Strategy> = {
    {"lm", Strategy::kLevenbergMarquardt},
    {"dogleg", Strategy::kDogleg},
};

template <>
inline constexpr NameTable<LossKind> kNames<LossKind> = {
    {"squared", LossKind::kSquared},
    {"huber", LossKind::kHuber},
    {"soft_l1", LossKind::kSoftL1},
    {"cauchy", LossKind::kCauchy},
    {"arctan", LossKind::kArctan},
    {"tukey", LossKind::kTukey},
    {"geman_mcclure", LossKind::kGemanMcClure},
};

template <>
inline constexpr NameTable<Termination> kNames<Termination> = {
    {"converged", Termination::kConverged},  {"max_iterations", Termination::kMaxIterations},
    {"time_limit", Termination::kTimeLimit}, {"interrupted", Termination::kInterrupted},
    {"stalled", Termination::kStalled},      {"infeasible", Termination::kInfeasible},
};

}  // namespace piazzi::internal
