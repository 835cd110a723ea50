#include "python/bindings/online.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

#include "piazzi/evaluation/manifolds.h"
#include "piazzi/problems/pose_graph/imu.h"
#include "piazzi/solver/incremental.h"
#include "piazzi/solver/marginalize.h"
#include "python/bindings/ready_residuals.h"
#include "python/bindings/running.h"
#include "solver/constraints/penalties.h"

namespace piazzi::python {
namespace {

using internal::ThrowIfError;

void AddVariable(OnlineProblem& self, int32_t number, nb::handle array, nb::handle manifold,
                 nb::handle name) {
  const Span<double> values = Borrowed<double>(array);
  const VariableId added = self.problem.AddVariable(values.data(), static_cast<int>(values.size()),
                                                    ManifoldNamed(ToBytes(manifold)));
  ThrowIfError(self.problem.TakeError());
  self.variables[number] = {added, 1};
  ThrowIfError(self.problem.SetName(added, ToBytes(name)));
}

// `members` has an array's number and an index for each variable, one after another.
std::vector<VariableId> Members(const OnlineProblem& self, nb::list members) {
  std::vector<VariableId> variables;
  for (size_t k = 0; k < members.size(); k += 2) {
    const VariableArray& array = self.variables.at(nb::cast<int32_t>(members[k]));
    variables.push_back(array.count == 1 ? array.first : array[nb::cast<int32_t>(members[k + 1])]);
  }
  return variables;
}

ResidualId Weigh(OnlineProblem& self, ResidualId added, nb::handle root, nb::handle loss) {
  ThrowIfError(self.problem.TakeError());
  absl::Cleanup undo = [&] { static_cast<void>(self.problem.Remove(added)); };
  if (!root.is_none())
    ThrowIfError(self.problem.SetSqrtInformation(added, Borrowed<const double>(root)));
  if (!loss.is_none()) {
    Keywords keywords(loss);
    ThrowIfError(self.problem.SetLoss(added, ReadLoss(keywords)));
  }
  std::move(undo).Cancel();
  return added;
}

ResidualId AddReady(OnlineProblem& self, nb::handle name, nb::dict parameters, nb::handle data,
                    nb::list members, nb::handle root, nb::handle loss) {
  const std::vector<VariableId> variables = Members(self, members);
  return Weigh(self,
               AddReadyResidual(self.problem, ToBytes(name), ReadReadyParameters(parameters),
                                Borrowed<const double>(data), variables),
               root, loss);
}

ResidualId AddImu(OnlineProblem& self, const ImuPreintegration& sum, nb::list members,
                  nb::handle root, nb::handle loss) {
  const std::vector<VariableId> v = Members(self, members);
  return Weigh(self,
               self.problem.AddResidual(*sum.Residual(), Variable<7>{v.at(0)}, Variable<3>{v.at(1)},
                                        Variable<6>{v.at(2)}, Variable<7>{v.at(3)},
                                        Variable<3>{v.at(4)}, Variable<6>{v.at(5)}),
               root, loss);
}

// For each of the variables, its array's number and its index there.
nb::list Locate(const OnlineProblem& self, const std::vector<VariableId>& variables) {
  std::map<uint64_t, int32_t> singles;  // Their numbers, by their serials.
  for (const VariableId variable : variables) singles[variable.serial] = 0;
  for (auto known = self.variables.begin(); !singles.empty() && known != self.variables.end();
       ++known) {
    const auto wanted = singles.find(known->second.first.serial);
    if (wanted != singles.end()) wanted->second = known->first;
  }
  nb::list places;
  for (const VariableId variable : variables) {
    if (self.problem.data().Find(variable)->handles.bulk()) {
      places.append(nb::make_tuple(variable.set, variable.index));
      continue;
    }
    places.append(nb::make_tuple(singles.at(variable.serial), 0));
  }
  return places;
}

nb::tuple UpdateProblem(OnlineProblem& self, double tolerance, int max_iterations) {
  UpdateSummary summary;
  WithoutGil([&] { summary = *Update(self.problem, {tolerance, max_iterations}); });
  return nb::make_tuple(summary.iterations, summary.converged, summary.full_solve,
                        summary.linearized, summary.factored, summary.moved,
                        Locate(self, summary.undetermined));
}

nb::object CovarianceOf(OnlineProblem& self, nb::handle selections) {
  const std::vector<VariableId> variables = Select(self.variables, selections);
  std::vector<double> joint;
  WithoutGil([&] { joint = *IncrementalCovariance(self.problem, variables); });
  return ToNumpy(std::move(joint));
}

// Removes whole arrays or single variables, with all that reads them. Returns the numbers of the
// batches that are gone.
nb::list RemoveVariables(OnlineProblem& self, nb::list numbers) {
  for (const nb::handle given : numbers) {
    const auto number = nb::cast<int32_t>(given);
    const VariableArray array = self.variables.at(number);
    for (const auto& [key, batch] : self.residuals) {
      const internal::ResidualSet* set =
          number < 0 ? nullptr : self.problem.data().FindWhole(batch.first);
      if (set != nullptr &&
          std::count(set->variable_sets.begin(), set->variable_sets.end(), number) > 0) {
        ThrowIfError(self.problem.Remove(batch));
      }
    }
    if (number >= 0) ThrowIfError(self.problem.Remove(array));
    if (number < 0 && self.problem.Has(array.first)) ThrowIfError(self.problem.Remove(array.first));
    self.variables.erase(number);
  }
  nb::list gone;
  for (auto batch = self.residuals.begin(); batch != self.residuals.end();) {
    const bool exists = self.problem.data().FindWhole(batch->second.first) != nullptr;
    if (!exists) gone.append(batch->first);
    batch = exists ? std::next(batch) : self.residuals.erase(batch);
  }
  return gone;
}

nb::object MarginalizeVariables(OnlineProblem& self, nb::handle selections) {
  const std::vector<VariableId> variables = Select(self.variables, selections);
  MarginalPrior prior;
  WithoutGil([&] { prior = *Marginalize(self.problem, variables); });
  return prior.residual.ok() ? nb::cast(prior.residual) : nb::none();
}

void SetLimits(OnlineProblem& self, int32_t batch, nb::handle lower, nb::handle upper) {
  ThrowIfError(self.problem.SetLimits(
      self.residuals.at(batch),
      {Borrowed<const double>(lower).ToVector(), Borrowed<const double>(upper).ToVector()}));
}

// By the numbers of the batches.
nb::dict MultipliersOf(const OnlineProblem& self) {
  nb::dict all;
  for (Multipliers& each : internal::ListMultipliers(self.problem.data())) {
    all[nb::int_(each.constraint.set)] = ToNumpy(std::move(each.values));
  }
  return all;
}

void BindImu(nb::module_& module) {
  using Numbers = Borrowed<const double>;
  nb::class_<ImuPreintegration>(module, "Imu")
      .def("__init__",
           [](ImuPreintegration* self, nb::handle model, nb::handle bias) {
             const Span<const double> m = Numbers(model);
             new (self) ImuPreintegration({m[0], m[1], m[2], m[3], {m[4], m[5], m[6]}},
                                          Numbers(bias).span().data());
           })
      .def("add",
           [](ImuPreintegration& self, nb::handle accelerations, nb::handle rates,
              nb::handle intervals) {
             const Span<const double> a = Numbers(accelerations), w = Numbers(rates),
                                      seconds = Numbers(intervals);
             ImuPreintegration sum = self;
             for (int64_t i = 0; i < seconds.size(); ++i)
               ThrowIfError(sum.Add(&a[3 * i], &w[3 * i], seconds[i]));
             self = sum;
           })
      .def("predict", [](const ImuPreintegration& self, nb::handle pose, nb::handle velocity,
                         nb::handle bias) {
        std::vector<double> next(10);
        self.Predict(Numbers(pose).span().data(), Numbers(velocity).span().data(),
                     Numbers(bias).span().data(), next.data(), &next[7]);
        return ToNumpy(std::move(next));
      });
}

}  // namespace

std::vector<VariableId> Select(const VariableArrays& arrays, nb::handle selections) {
  std::vector<VariableId> variables;
  for (const nb::handle selection : selections) {
    const VariableArray& array = arrays.at(nb::cast<int32_t>(selection[0]));
    const Borrowed<const int32_t> indices(selection[1]);
    for (const int32_t index : indices.span())
      variables.push_back(array.count == 1 ? array.first : array[index]);
  }
  return variables;
}

std::shared_ptr<const Manifold> ManifoldNamed(const std::string& name) {
  if (name == "so2") return MakeManifold(SO2Manifold{});
  if (name == "se2") return MakeManifold(SE2Manifold{});
  if (name == "so3") return MakeManifold(SO3Manifold{});
  if (name == "se3") return MakeManifold(SE3Manifold{});
  if (name == "sim3") return MakeManifold(Sim3Manifold{});
  return nullptr;
}

ReadyParameters ReadReadyParameters(nb::dict given) {
  Keywords keywords(given);
  ReadyParameters parameters;
  keywords.Read("fx", parameters.fx);
  keywords.Read("fy", parameters.fy);
  keywords.Read("cx", parameters.cx);
  keywords.Read("cy", parameters.cy);
  keywords.Read("baseline", parameters.baseline);
  keywords.Read("sigma", parameters.sigma);
  keywords.Read("refine_focal_length", parameters.refine_focal_length);
  keywords.Read("refine_distortion", parameters.refine_distortion);
  keywords.Read("refine_principal_point", parameters.refine_principal_point);
  keywords.Read("lever_x", parameters.lever[0]);
  keywords.Read("lever_y", parameters.lever[1]);
  keywords.Read("lever_z", parameters.lever[2]);
  return parameters;
}

void BindOnline(nb::module_& module) {
  BindImu(module);
  const nb::class_<ResidualId> residual(module, "Residual", "What `Problem.add_residual` returns.");
  nb::class_<OnlineProblem>(module, "Online")
      .def("add_variable", AddVariable)
      .def("add_ready", AddReady, nb::arg("name"), nb::arg("parameters"), nb::arg("data"),
           nb::arg("members"), nb::arg("root").none(), nb::arg("loss").none())
      .def("add_imu", AddImu, nb::arg("imu"), nb::arg("members"), nb::arg("root").none(),
           nb::arg("loss").none())
      .def("update", UpdateProblem)
      .def("covariance", CovarianceOf)
      .def("marginalize", MarginalizeVariables)
      .def("remove_variables", RemoveVariables)
      .def("remove",
           [](OnlineProblem& self, ResidualId id) { ThrowIfError(self.problem.Remove(id)); })
      .def("set_weight", [](OnlineProblem& self, ResidualId id,
                            double weight) { ThrowIfError(self.problem.SetWeight(id, weight)); })
      .def("set_data",
           [](OnlineProblem& self, ResidualId id, nb::handle data) {
             ThrowIfError(self.problem.SetData(id, Borrowed<const double>(data)));
           })
      .def("evaluate", [](OnlineProblem& self,
                          ResidualId id) { return ToNumpy(self.problem.Evaluate(id)->residual); })
      .def("mark_variables",
           [](OnlineProblem& self, nb::handle selections) {
             for (const VariableId variable : Select(self.variables, selections))
               ThrowIfError(MarkChanged(self.problem, variable));
           })
      .def("mark_batch", [](OnlineProblem& self,
                            int32_t batch) { self.problem.data().Note(self.residuals.at(batch)); })
      .def("locate",
           [](OnlineProblem& self, int32_t set, int32_t index) {
             return Locate(self, {HandleOf(self.problem.data(), set, index)});
           })
      .def("set_limits", SetLimits)
      .def("multipliers", MultipliersOf);
}

}  // namespace piazzi::python
