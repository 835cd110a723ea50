// The calls of Problem that build and query it.
#include "ceres/problem.h"

#include <absl/strings/str_format.h>

#include <cmath>

#include "compat/problem/problem_store.h"

namespace ceres {
namespace {

using internal::kNoBound;
using internal::ParameterBlock;
using internal::ProblemStore;

// Null, after a refusal, unless the block has such a coordinate.
ParameterBlock* FindCoordinate(ProblemStore& store, const char* call, const double* values,
                               int index) {
  ParameterBlock* block = store.Find(call, values);
  if (block == nullptr || (index >= 0 && index < block->size)) return block;
  store.Refuse(call, absl::StrFormat("%s has no index %d", block->Describe(), index));
  return nullptr;
}

void SetBound(ProblemStore& store, const char* call, double* values, int index, bool upper,
              double bound) {
  ParameterBlock* block = FindCoordinate(store, call, values, index);
  if (block == nullptr) return;
  if (std::isnan(bound)) return store.Refuse(call, "NaN cannot bound " + block->Describe());
  if (!block->HasBounds() && (upper ? bound : -bound) >= kNoBound) return;
  ParameterBlock::Extras& extras = block->MakeExtras();
  extras.lower.resize(block->size, -kNoBound);
  extras.upper.resize(block->size, kNoBound);
  (upper ? extras.upper : extras.lower)[index] = bound;
}

}  // namespace

Problem::Problem() : Problem(Options()) {}
Problem::Problem(const Options& options) : store_(std::make_unique<ProblemStore>(options)) {}
Problem::Problem(Problem&&) noexcept = default;
Problem& Problem::operator=(Problem&&) noexcept = default;
Problem::~Problem() = default;

const Problem::Options& Problem::options() const { return store_->options(); }

ResidualBlockId Problem::AddResidualBlock(CostFunction* cost_function, LossFunction* loss_function,
                                          double* const* parameter_blocks,
                                          int num_parameter_blocks) {
  return store_->AddResidualBlock(cost_function, loss_function,
                                  {parameter_blocks, std::max(num_parameter_blocks, 0)});
}

void Problem::AddParameterBlock(double* values, int size) {
  store_->AddParameterBlock(values, size);
}

void Problem::AddParameterBlock(double* values, int size, Manifold* manifold) {
  store_->AddParameterBlock(values, size);
  store_->SetManifold(__func__, values, manifold);
}

void Problem::RemoveParameterBlock(const double* values) {
  if (auto* block = store_->Find(__func__, values)) store_->Remove(*block);
}

void Problem::RemoveResidualBlock(ResidualBlockId residual_block) {
  if (auto* residual = store_->Find(__func__, residual_block)) store_->Remove(*residual);
}

void Problem::SetParameterBlockConstant(const double* values) {
  if (auto* block = store_->Find(__func__, values)) block->constant = true;
}

void Problem::SetParameterBlockVariable(double* values) {
  if (auto* block = store_->Find(__func__, values)) block->constant = false;
}

bool Problem::IsParameterBlockConstant(const double* values) const {
  const auto* block = store_->Find(__func__, values);
  return block != nullptr && block->IsConstant();
}

void Problem::SetManifold(double* values, Manifold* manifold) {
  store_->SetManifold(__func__, values, manifold);
}

const Manifold* Problem::GetManifold(const double* values) const {
  const auto* block = store_->Find(__func__, values);
  return block != nullptr ? block->manifold : nullptr;
}

void Problem::SetParameterization(double* values, LocalParameterization* parameterization) {
  store_->SetParameterization(values, parameterization);
}

const LocalParameterization* Problem::GetParameterization(const double* values) const {
  const auto* block = store_->Find(__func__, values);
  return block != nullptr && block->extras != nullptr ? block->extras->parameterization : nullptr;
}

void Problem::SetParameterLowerBound(double* values, int index, double lower_bound) {
  SetBound(*store_, __func__, values, index, /*upper=*/false, lower_bound);
}

void Problem::SetParameterUpperBound(double* values, int index, double upper_bound) {
  SetBound(*store_, __func__, values, index, /*upper=*/true, upper_bound);
}

double Problem::GetParameterLowerBound(const double* values, int index) const {
  const auto* block = FindCoordinate(*store_, __func__, values, index);
  return block != nullptr ? block->Lower(index) : 0;
}

double Problem::GetParameterUpperBound(const double* values, int index) const {
  const auto* block = FindCoordinate(*store_, __func__, values, index);
  return block != nullptr ? block->Upper(index) : 0;
}

int Problem::NumParameterBlocks() const {
  return static_cast<int>(store_->slots_in_order().size());
}
int Problem::NumParameters() const { return static_cast<int>(store_->value_count()); }
int Problem::NumResidualBlocks() const { return static_cast<int>(store_->residuals().size()); }
int Problem::NumResiduals() const { return static_cast<int>(store_->row_count()); }

int Problem::ParameterBlockSize(const double* values) const {
  const auto* block = store_->Find(__func__, values);
  return block != nullptr ? block->size : 0;
}

int Problem::ParameterBlockTangentSize(const double* values) const {
  const auto* block = store_->Find(__func__, values);
  return block != nullptr ? block->tangent : 0;
}

bool Problem::HasParameterBlock(const double* values) const { return store_->SlotOf(values) >= 0; }

void Problem::GetParameterBlocks(std::vector<double*>* parameter_blocks) const {
  parameter_blocks->clear();
  for (const int32_t slot : store_->slots_in_order()) {
    parameter_blocks->push_back(store_->block(slot).values);
  }
  std::sort(parameter_blocks->begin(), parameter_blocks->end(), std::less<>());
}

void Problem::GetResidualBlocks(std::vector<ResidualBlockId>* residual_blocks) const {
  residual_blocks->assign(store_->residuals().begin(), store_->residuals().end());
}

void Problem::GetParameterBlocksForResidualBlock(ResidualBlockId residual_block,
                                                 std::vector<double*>* parameter_blocks) const {
  parameter_blocks->clear();
  if (store_->Find(__func__, residual_block) == nullptr) return;
  for (const int32_t slot : residual_block->slots)
    parameter_blocks->push_back(store_->block(slot).values);
}

void Problem::GetResidualBlocksForParameterBlock(
    const double* values, std::vector<ResidualBlockId>* residual_blocks) const {
  residual_blocks->clear();
  if (const auto* block = store_->Find(__func__, values))
    *residual_blocks = store_->ResidualsOf(*block);
}

const CostFunction* Problem::GetCostFunctionForResidualBlock(ResidualBlockId residual_block) const {
  return store_->Find(__func__, residual_block) != nullptr ? residual_block->function : nullptr;
}

const LossFunction* Problem::GetLossFunctionForResidualBlock(ResidualBlockId residual_block) const {
  return store_->Find(__func__, residual_block) != nullptr ? residual_block->loss : nullptr;
}

}  // namespace ceres
