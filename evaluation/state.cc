#include "evaluation/state.h"

#include <algorithm>

#include "kernels/vector/host_loops.h"

namespace piazzi::internal {
namespace {

constexpr int64_t kManifoldCost = 64;  // For ForEach.

void GatherValues(const VariableGroup& group, double* target) {
  for (const double* source : group.pointers) target = std::copy_n(source, group.size, target);
}

// The GPU's function for all the manifolds of a group, or null if they run only on the host.
ManifoldLauncher FindGpuManifold(const Backend& gpu, const VariableGroup& group) {
  const auto* plain = dynamic_cast<const PlainManifold*>(&group.ManifoldOf(0));
  if (plain == nullptr || group.manifolds.size() > 1) return nullptr;
  return reinterpret_cast<ManifoldLauncher>(FindFunction(gpu, plain->gpu_key()));
}

// Runs a manifold on the GPU. False if it has no code there.
bool RunOnGpu(Backend& gpu, const VariableGroup& group, const double* x, const double* step,
              double* result) {
  const ManifoldLauncher launch = FindGpuManifold(gpu, group);
  if (launch == nullptr) return false;
  launch(static_cast<const PlainManifold&>(group.ManifoldOf(0)).bytes(),
         {static_cast<GpuBackend&>(gpu).stream(), group.count, x, step, result});
  return true;
}

}  // namespace

const double* State::OnHost() const {
  if (!values_.view().on_gpu()) return values_.data();
  if (!host_copy_valid_) values_.Download(host_copy_.Reserve(*host_, values_.size()));
  host_copy_valid_ = true;
  return host_copy_.data();
}

VariableSpace::VariableSpace(Backend& host, Backend& backend, const Program& program)
    : host_(host), backend_(backend), program_(program) {
  if (!program.HasBounds()) return;
  for (const VariableGroup& group : program.groups) {
    std::vector<double> both = group.lower;
    both.insert(both.end(), group.upper.begin(), group.upper.end());
    bounds_.emplace_back(backend, Span<const double>(both));
  }
}

BoxView VariableSpace::Box(int group) const {
  const int64_t size = program_.groups[group].value_count();
  if (bounds_.empty() || bounds_[group].empty()) return {size};
  return {size, bounds_[group].data(), bounds_[group].data() + size};
}

void VariableSpace::Read(State& state) const {
  for (const VariableGroup& group : program_.groups) {
    double* target = state.Write() + group.first_value;
    const int64_t bytes = group.value_count() * int64_t{sizeof(double)};
    if (backend_.is_gpu() && !group.values.on_gpu()) {
      Array<double> gathered(host_, group.pointers.empty() ? 0 : group.value_count());
      GatherValues(group, gathered.data());
      static_cast<GpuBackend&>(backend_).Transfer(
          target, gathered.empty() ? group.values.data() : gathered.data(), bytes);
    } else if (group.pointers.empty()) {
      group.values.CopyTo({target, group.value_count(), &backend_});
    } else {
      GatherValues(group, target);
    }
  }
}

// Whatever can fail happens before the first value is written.
void VariableSpace::Write(const State& state) const {
  // A lent array's constant variables are written too, as they were.
  const auto whole = [](const VariableGroup& group) {
    return !group.free || group.values.backend() != nullptr ||
           (group.pointers.empty() && group.constant.empty());
  };
  const bool direct = std::all_of(program_.groups.begin(), program_.groups.end(), whole);
  const double* values = direct ? nullptr : state.OnHost();
  for (const VariableGroup& group : program_.groups) {
    if (!group.free) continue;
    if (direct || group.values.backend() != nullptr) {
      ArrayView(state.data() + group.first_value, group.value_count(), &backend_)
          .CopyTo(group.values);
      continue;
    }
    const double* source = values + group.first_value;
    for (int32_t variable = 0; variable < group.count; ++variable, source += group.size) {
      if (!group.IsConstant(variable)) std::copy_n(source, group.size, group.Values(variable));
    }
  }
}

void VariableSpace::Plus(int group, const State& x, double* step, State& result) const {
  const VariableGroup& variables = program_.groups[group];
  const double* from = x.data() + variables.first_value;
  double* to = result.Write() + variables.first_value;
  if (variables.manifolds.empty()) {
    backend_.kernels<StepKernels>().Move(Box(group), from, step, to);
  } else if (!backend_.is_gpu()) {
    PlusOnHost(variables, from, step, to);
  } else if (!RunOnGpu(backend_, variables, from, step, to)) {
    Array<double> host_step(host_, variables.column_count()), moved(host_, variables.value_count());
    backend_.Download(host_step.data(), step, host_step.bytes());
    PlusOnHost(variables, x.OnHost() + variables.first_value, host_step.data(), moved.data());
    backend_.Upload(result.Write() + variables.first_value, moved.data(), moved.bytes());
  }
}

void VariableSpace::PlusOnHost(const VariableGroup& group, const double* x, const double* step,
                               double* result) const {
  // Manifolds may not write over their input.
  Array<double> copy(host_, x == result ? group.value_count() : 0);
  copy.CopyFrom(x);
  if (x == result) x = copy.data();
  const auto move = [&](int64_t i) {
    const double* delta = step + i * group.tangent;
    if (IsZero(group.tangent, delta)) {
      std::copy_n(x + i * group.size, group.size, result + i * group.size);
    } else {
      group.ManifoldOf(i).Plus(x + i * group.size, delta, result + i * group.size);
    }
  };
  ForEach(host_.threads(), group.count, move, kManifoldCost);
}

const double* PlusJacobians::Require(int group) {
  const VariableGroup& variables = program_.groups[group];
  if (variables.manifolds.empty() || !variables.free) return nullptr;
  arrays_.resize(program_.groups.size());
  return arrays_[group].Reserve(where_, variables.value_count() * variables.tangent);
}

void PlusJacobians::Update(const State& x) {
  for (size_t index = 0; index < arrays_.size(); ++index) {
    Array<double>& array = arrays_[index];
    const VariableGroup& group = program_.groups[index];
    if (array.empty()) continue;
    const bool gpu = where_.is_gpu();
    if (gpu && RunOnGpu(where_, group, x.data() + group.first_value, nullptr, array.data())) {
      continue;
    }
    Array<double> staged(host_, gpu ? array.size() : 0);
    double* target = gpu ? staged.data() : array.data();
    const double* values = x.OnHost() + group.first_value;
    const auto differentiate = [&](int64_t i) {
      group.ManifoldOf(i).PlusJacobian(values + i * group.size,
                                       target + i * group.size * group.tangent);
    };
    ForEach(host_.threads(), group.count, differentiate, kManifoldCost);
    if (gpu) array.Upload(target);
  }
}

}  // namespace piazzi::internal
