#include <absl/cleanup/cleanup.h>

// Arrays of variables and batches of residuals are known by their numbers in the Problem, which its
// messages use too. A selection is the pair of an array's number and indices into it.
#include <map>
#include <set>

#include "evaluation/array_residuals.h"
#include "evaluation/traced/traced_residuals.h"
#include "piazzi/evaluation/manifolds.h"
#include "piazzi/solver/covariance.h"
#include "piazzi/solver/solve.h"
#include "python/bindings/module.h"
#include "python/bindings/online.h"
#include "python/bindings/ready_residuals.h"
#include "python/bindings/running.h"
#include "python/bindings/traced.h"
#include "report/conditioning.h"
#include "solver/linearization/gauss_newton_solver.h"

namespace piazzi::python {
namespace {

using internal::ThrowIfError;

// The handles are borrowed from the Python object that owns the problem. Were they owned here, a
// function that refers to its problem would make a cycle that the collector cannot see.
internal::ArrayFunction FunctionOf(int rows, nb::handle evaluate, nb::handle differentiate) {
  const auto call = [](nb::handle function, const internal::SlotArrays& variables, auto... more) {
    nb::list arrays;
    for (const std::vector<double>& values : variables) arrays.append(ToNumpy(values));
    const StayIfExiting stay;
    return function(arrays, more...);
  };
  internal::ArrayFunction function;
  function.rows = rows;
  function.evaluate = [=](const internal::SlotArrays& variables, bool tentative,
                          Span<double> residuals) {
    const WithGil held;
    CopyFrom(call(evaluate, variables, tentative), residuals);
  };
  if (differentiate.is_none()) return function;
  function.differentiate = [=](const internal::SlotArrays& variables,
                               internal::SlotArrays& jacobians) {
    const WithGil held;
    const nb::object given = call(differentiate, variables);
    for (size_t slot = 0; slot < jacobians.size(); ++slot) CopyFrom(given[slot], jacobians[slot]);
  };
  return function;
}

struct BoundCovariance {
  nb::object Joint(nb::handle selections) const {
    const std::vector<VariableId> variables = Select(arrays, selections);
    std::vector<double> matrix;
    WithoutGil([&] { matrix = *covariance->Joint(variables); });
    return ToNumpy(std::move(matrix));
  }

  // Unless `strict`, those of free variables are NaN.
  nb::object Marginals(nb::handle selections, size_t tangent, bool strict) const {
    std::vector<double> matrices;
    for (const VariableId variable : Select(arrays, selections)) {
      const Result<std::vector<double>> marginal = covariance->Marginal(variable);
      for (size_t k = 0; k < tangent * tangent; ++k) {
        matrices.push_back(marginal.ok() || strict ? marginal->at(k) : NAN);
      }
    }
    return ToNumpy(std::move(matrices));
  }

  // Its dimension, and pairs of an array's number and an index.
  nb::tuple NullSpace() const {
    std::map<uint64_t, int32_t> singles;
    for (const auto& [number, array] : arrays) {
      if (number < 0) singles[array.first.serial] = number;
    }
    std::vector<int32_t> pairs;
    for (const VariableId variable : covariance->null_space().free_variables) {
      const auto single = singles.find(variable.serial);
      pairs.push_back(single != singles.end() ? single->second : variable.set);
      pairs.push_back(single != singles.end() ? 0 : variable.index);
    }
    return nb::make_tuple(covariance->null_space().dimension, ToNumpy(std::move(pairs)));
  }

  std::shared_ptr<Covariance> covariance;
  VariableArrays arrays;
};

// The Python object keeps the arrays alive, and lets one call in at a time. If any of them is on a
// GPU, the calls that read them get the `queue` of that GPU's current stream.
class BoundProblem {
 public:
  int32_t AddVariables(nb::handle array, nb::handle manifold, nb::handle fixed) {
    const Borrowed<double> values(array);
    const auto size = static_cast<int>(values.shape(1));
    const Borrowed<const int32_t> held(fixed);
    const VariableArray added = problem_.AddVariables(
        values, size,
        held.span().empty() ? ManifoldNamed(ToBytes(manifold)) : *MakeSubsetManifold(size, held));
    ThrowIfError(problem_.TakeError());
    NoteSide(values);
    variables_[added.first.set] = added;
    return added.first.set;
  }

  OnlineProblem Online() { return {problem_, variables_, residuals_}; }

  void SetConstant(nb::handle selections, bool constant) {
    for (const VariableId variable : Select(variables_, selections)) {
      ThrowIfError(problem_.SetConstant(variable, constant));
    }
  }

  // `bounds` is [variable][value][lower and upper].
  void SetBounds(nb::handle selections, nb::handle bounds) {
    const Borrowed<const double> pairs(bounds);
    const double* pair = pairs.span().data();
    for (const VariableId variable : Select(variables_, selections)) {
      for (int k = 0; k < pairs.shape(1); ++k, pair += 2) {
        ThrowIfError(problem_.SetBounds(variable, k, pair[0], pair[1]));
      }
    }
  }

  int32_t AddReady(nb::handle name, nb::dict given, nb::handle data, nb::handle selections) {
    ReadyParameters parameters = ReadReadyParameters(given);
    const Borrowed<const double> measurements(data);
    parameters.data_on_gpu = measurements.on_gpu();
    NoteSide(measurements);
    return Keep(
        AddReadyResiduals(problem_, ToBytes(name), parameters, measurements, Slots(selections)));
  }

  int32_t AddFunction(int rows, nb::tuple functions, nb::handle selections) {
    const std::vector<internal::ArraySlot> slots = Slots(selections);
    auto batch = MakeArrayResiduals(FunctionOf(rows, functions[0], functions[1]), SizesOf(slots),
                                    static_cast<int32_t>(slots.at(0).indices.size()));
    return Keep(*AddVectorizedBatch(problem_.data(), std::move(batch), slots));
  }

  int32_t AddTraced(const BoundTape& bound, nb::handle data, nb::handle selections) {
    const std::vector<internal::ArraySlot> slots = Slots(selections);
    const Borrowed<const double> measurements(data);
    NoteSide(measurements);
    auto set = std::make_unique<internal::ResidualSet>();
    set->kernel = std::make_unique<internal::TracedResiduals>(*bound.tape, SizesOf(slots));
    set->borrowed_data = measurements.span();
    for (const auto& [variables, indices] : slots) {
      set->variable_sets.push_back(variables.first.set);
      set->borrowed_indices.emplace_back(indices);
    }
    return Keep(*InsertBatch(problem_.data(), std::move(set), slots.at(0).indices.size()));
  }

  void Retrace(int32_t batch, const BoundTape& bound) { TracedOf(batch).Replace(*bound.tape); }
  nb::object WhyNotOnGpu(int32_t batch) { return ToText(TracedOf(batch).why_not_on_gpu()); }

  // The batch keeps its number and its settings, and takes the function of another, which goes.
  void ReplaceFunction(int32_t batch, int32_t other) {
    ThrowIfError(problem_.data().Restructure("ReplaceFunction"));
    internal::ResidualSet &kept = SetOf(batch), &given = SetOf(other);
    std::swap(kept.kernel, given.kernel);
    std::swap(kept.borrowed_data, given.borrowed_data);
    std::swap(kept.borrowed_indices, given.borrowed_indices);
    Remove(other);
  }

  void SetLoss(int32_t batch, nb::dict given) {
    Keywords keywords(given);
    ThrowIfError(problem_.SetLoss(residuals_.at(batch), ReadLoss(keywords)));
  }

  void SetWeights(int32_t batch, nb::handle array) {
    const Residuals& residuals = residuals_.at(batch);
    const Borrowed<const double> weights(array);
    for (int32_t i = 0; i < residuals.size(); ++i)
      ThrowIfError(problem_.SetWeight(residuals[i], weights.span()[i]));
  }

  void SetSqrtInformation(int32_t batch, nb::handle array) {
    const Residuals& residuals = residuals_.at(batch);
    const Borrowed<const double> matrices(array);
    const int64_t entries = matrices.shape(1) * matrices.shape(2);
    for (int32_t i = 0; i < residuals.size(); ++i) {
      ThrowIfError(
          problem_.SetSqrtInformation(residuals[i], matrices.span().subspan(i * entries, entries)));
    }
  }

  void Remove(int32_t batch) {
    ThrowIfError(problem_.Remove(residuals_.at(batch)));
    residuals_.erase(batch);
  }

  double Cost(nb::dict queue) const {
    double cost = 0;
    ReadOnHost(queue, [&] { cost = *problem_.Cost(); });
    return cost;
  }

  nb::list SquaredNorms(nb::list batches, nb::dict queue) const {
    std::vector<Residuals> chosen;
    for (const nb::handle batch : batches)
      chosen.push_back(residuals_.at(nb::cast<int32_t>(batch)));
    std::vector<std::vector<double>> norms;
    ReadOnHost(queue, [&] {
      for (const Residuals& batch : chosen) norms.push_back(*problem_.SquaredNorms(batch));
    });
    nb::list arrays;
    for (std::vector<double>& each : norms) arrays.append(ToNumpy(std::move(each)));
    return arrays;
  }

  nb::tuple Solve(nb::dict given, nb::handle watcher) {
    Keywords keywords(given);
    Options options;
    ReadOptions(keywords, options);
    if (lease_ == nullptr) lease_ = std::make_unique<Lease>(keywords);
    lease_->Renew(keywords, [this] { problem_.data().cache.reset(); });
    keywords.Finish();
    Monitor monitor(watcher);
    monitor.Attach(options);
    options.update_values_for_callback = nb::cast<bool>(watcher.attr("has_callback"));
    const bool on_gpu = given.contains("_stream");
    monitor.Run([&] {
      if (on_gpu) Lend(lease_->context().gpu());
      ThrowIfError(piazzi::Solve(problem_, options, lease_->context(), summary_));
    });
    if (problem_.data().cache == nullptr) lease_ = nullptr;
    return ToPython(summary_);
  }

  // Calls use(solve), where solve(arrays) replaces the right-hand side in the arrays, which has one
  // by the number of each array of variables, with the solution of the Gauss-Newton equations.
  void WithNormalEquations(nb::dict given, nb::handle use) {
    Keywords keywords(given);
    Options options;
    ReadOptions(keywords, options);
    problem_.data().cache.reset();
    lease_ = nullptr;
    Lease lease(keywords);
    Context& context = lease.context();
    std::optional<internal::GaussNewtonSolver> equations;
    const bool on_gpu = given.contains("_stream");
    WithoutGil([&] {
      if (on_gpu) Lend(context.gpu());
      equations.emplace(problem_, options, context);
    });
    use(nb::cpp_function([&](nb::dict arrays) {
      std::vector<Borrowed<double>> held;
      std::map<int32_t, internal::ArrayView<double>> vectors;
      for (const auto& [number, array] : arrays) {
        vectors[nb::cast<int32_t>(number)] = ViewOf(held.emplace_back(array), context);
      }
      WithoutGil([&] { equations->Solve(vectors); });
    }));
  }

  BoundCovariance EstimateCovariance(nb::handle gauge, nb::dict given, nb::dict queue) const {
    Keywords keywords(given);
    CovarianceOptions options;
    keywords.Read("pseudo_inverse", options.pseudo_inverse);
    keywords.Read("rank_tolerance", options.rank_tolerance);
    options.gauge = Select(variables_, gauge);
    BoundCovariance result{nullptr, variables_};
    Context context;  // Its own, since it outlives the call and may go to another thread.
    ReadOnHost(queue, [&] {
      result.covariance =
          std::make_shared<Covariance>(*piazzi::EstimateCovariance(problem_, options, context));
    });
    return result;
  }

  void AddConditioning(report::Page& page, nb::dict fields, nb::handle name, nb::dict queue) const {
    const Summary summary = ToSummary(fields);
    const auto name_of = [&](VariableId variable) {
      const WithGil held;
      return ToBytes(name(variable.set, variable.index));
    };
    ReadOnHost(queue, [&] { report::AddConditioning(problem_, summary, name_of, page); });
  }

 private:
  // Runs `read` without the GIL, and with all the problem's arrays in host memory.
  void ReadOnHost(nb::dict queue, internal::FunctionRef<void()> read) const {
    if (queue.size() == 0) return WithoutGil(read);
    Keywords keywords(queue);
    Lease lease(keywords);
    WithoutGil([&] {
      Lend(lease.context().gpu());
      std::vector<std::function<void()>> restorers;  // Each owns a download.
      const absl::Cleanup restore = [&] {
        for (const auto& put_back : restorers) put_back();
      };
      problem_.data().ForEachArray([&](auto& view) {
        if (!view.on_gpu()) return;
        const auto download = std::make_shared<decltype(view.ToVector())>(view.ToVector());
        restorers.emplace_back([&view, original = view, download] { view = original; });
        view = {download->data(), view.size()};
      });
      read();
    });
  }

  // Which context's stream orders the access to an array on the GPU is known only at each call.
  template <typename T>
  void NoteSide(const Borrowed<T>& array) {
    on_gpu_.erase(array.span().data());
    if (array.on_gpu() && !array.span().empty()) on_gpu_.insert(array.span().data());
  }
  void Lend(internal::Backend& gpu) const {
    problem_.data().ForEachArray([&](auto& view) {
      if (on_gpu_.count(view.data()) > 0) view = {view.span(), &gpu};
    });
  }

  std::vector<internal::ArraySlot> Slots(nb::handle selections) {
    std::vector<internal::ArraySlot> slots;
    for (const nb::handle selection : selections) {
      const Borrowed<const int32_t> indices(selection[1]);
      const VariableArray& array = variables_.at(nb::cast<int32_t>(selection[0]));
      slots.push_back({array, indices});
      if (array.first.index > 0)
        slots.back().indices = repeats_.Of(array.first.index, indices.span().size());
      NoteSide(indices);
    }
    return slots;
  }

  std::vector<int> SizesOf(const std::vector<internal::ArraySlot>& slots) const {
    std::vector<int> sizes;
    for (const internal::ArraySlot& slot : slots) {
      sizes.push_back(problem_.data().FindArray(slot.variables.first)->size);
    }
    return sizes;
  }

  internal::ResidualSet& SetOf(int32_t batch) {
    return *problem_.data().FindWhole(residuals_.at(batch).first);
  }
  internal::TracedResiduals& TracedOf(int32_t batch) {
    return dynamic_cast<internal::TracedResiduals&>(*SetOf(batch).kernel);
  }

  int32_t Keep(const Residuals& added) {
    residuals_[added.first.set] = added;
    return added.first.set;
  }

  // While the problem keeps arrays of its context between solves, it keeps the lease as well.
  std::unique_ptr<Lease> lease_;
  Problem problem_;
  Summary summary_;
  VariableArrays variables_;
  std::map<int32_t, Residuals> residuals_;
  RepeatedIndices repeats_;
  std::set<const void*> on_gpu_;
};

}  // namespace

void BindProblem(nb::module_& module) {
  BindOnline(module);
  nb::class_<BoundCovariance>(module, "Covariance")
      .def("joint", &BoundCovariance::Joint)
      .def("marginals", &BoundCovariance::Marginals)
      .def("null_space", &BoundCovariance::NullSpace);
  nb::class_<BoundProblem>(module, "Problem")
      .def(nb::init<>())
      .def("add_variables", &BoundProblem::AddVariables)
      .def("online", &BoundProblem::Online, nb::keep_alive<0, 1>())
      .def("set_constant", &BoundProblem::SetConstant)
      .def("set_bounds", &BoundProblem::SetBounds)
      .def("add_ready", &BoundProblem::AddReady)
      .def("add_function", &BoundProblem::AddFunction)
      .def("add_traced", &BoundProblem::AddTraced)
      .def("retrace", &BoundProblem::Retrace)
      .def("why_not_on_gpu", &BoundProblem::WhyNotOnGpu)
      .def("replace_function", &BoundProblem::ReplaceFunction)
      .def("with_normal_equations", &BoundProblem::WithNormalEquations)
      .def("set_loss", &BoundProblem::SetLoss)
      .def("set_weights", &BoundProblem::SetWeights)
      .def("set_sqrt_information", &BoundProblem::SetSqrtInformation)
      .def("remove", &BoundProblem::Remove)
      .def("cost", &BoundProblem::Cost)
      .def("squared_norms", &BoundProblem::SquaredNorms)
      .def("solve", &BoundProblem::Solve)
      .def("covariance", &BoundProblem::EstimateCovariance)
      .def("add_conditioning", &BoundProblem::AddConditioning);
}

}  // namespace piazzi::python
