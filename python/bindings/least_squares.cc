#include "base/guard.h"
#include "python/bindings/module.h"
#include "python/bindings/running.h"
#include "python/bindings/traced.h"
#include "report/conditioning.h"
#include "solver/vector_functions/traced_curve.h"
#include "solver/vector_functions/vector_problem.h"

namespace piazzi::python {
namespace {

using Input = Span<const double>;
using Output = Span<double>;

// The triple (starts, indices, values). The first two are None for a dense matrix.
class MatrixArrays {
 public:
  MatrixArrays() = default;
  explicit MatrixArrays(nb::handle triple)
      : starts_(triple[0]), indices_(triple[1]), values_(triple[2]) {}
  internal::MatrixView view() const { return {starts_, indices_, values_}; }

 private:
  Borrowed<const int64_t> starts_;
  Borrowed<const int32_t> indices_;
  Borrowed<const double> values_;
};

// `model` is a VectorModel of _vector_model.py. `latest` holds its latest Jacobian.
internal::VectorFunction FunctionOf(nb::handle model, MatrixArrays& latest) {
  internal::VectorFunction function;
  function.rows = nb::cast<int32_t>(model.attr("rows"));
  function.lower = Borrowed<const double>(model.attr("lower")).ToVector();
  function.upper = Borrowed<const double>(model.attr("upper")).ToVector();
  function.relative_steps = Borrowed<const double>(model.attr("relative_steps")).ToVector();
  function.evaluate = [model](Input x, Output residuals) {
    const WithGil held;
    CopyFrom(model.attr("evaluate")(CopyToNumpy(x)), residuals);
  };
  function.scales = Borrowed<const double>(model.attr("scales")).ToVector();
  function.probe = [model](Input points, bool tentative, Output residuals) {
    const WithGil held;
    CopyFrom(model.attr("probe")(CopyToNumpy(points), tentative), residuals);
  };
  function.probes_in_parallel = !model.attr("map").is_none();
  const std::string derivatives = ToBytes(model.attr("derivatives"));
  function.second_order = derivatives == "3-point";
  if (derivatives == "matrix") {
    function.jacobian = [model, &latest](Input x) {
      const WithGil held;
      latest = MatrixArrays(model.attr("matrix")(CopyToNumpy(x)));
      return latest.view();
    };
  } else if (derivatives == "cs" || derivatives == "operator") {
    function.jacobian_times = [model](Input x, Input direction, Output product) {
      const WithGil held;
      CopyFrom(model.attr("times")(CopyToNumpy(x), CopyToNumpy(direction)), product);
    };
  }
  if (!model.attr("loss").is_none()) {
    function.own_loss = [model](Input squares, Output rho, Output slope) {
      const WithGil held;
      const nb::object rows = model.attr("rho")(CopyToNumpy(squares));
      CopyFrom(rows[0], rho);
      CopyFrom(rows[1], slope);
    };
  }
  return function;
}

// It solves for model.x in place.
nb::dict SolveModel(nb::handle model, nb::dict given, nb::handle watcher) {
  Keywords keywords(given);
  MatrixArrays latest;
  internal::VectorFunction function = FunctionOf(model, latest);
  function.loss = ReadLoss(keywords);
  Options options;
  ReadOptions(keywords, options);
  Lease lease(keywords);
  keywords.Finish();
  const Borrowed<double> x(model.attr("x"));
  const MatrixArrays sparsity(model.attr("sparsity"));
  Monitor monitor(watcher);
  monitor.Attach(options);
  internal::VectorSolution solution;
  if (const nb::object curve = model.attr("curve"); curve.is_none()) {
    monitor.Run([&] {
      solution = *SolveVectorFunction(function, sparsity.view(), x, options, lease.context());
    });
  } else {
    const internal::Tape& tape = *nb::cast<const BoundTape&>(curve.attr("core")).tape;
    const Borrowed<const double> data(curve.attr("captured"));
    monitor.Run([&] {
      solution = *internal::Guard([&]() -> Result<internal::VectorSolution> {
        return SolveTracedCurve(function, tape, data, x, options, lease.context());
      });
    });
  }
  nb::dict result;
  result["summary"] = ToPython(solution.summary);
  result["fun"] = ToNumpy(std::move(solution.residuals));
  result["grad"] = ToNumpy(std::move(solution.gradient));
  result["jac"] = nb::make_tuple(ToNumpy(std::move(solution.pattern.starts)),
                                 ToNumpy(std::move(solution.pattern.indices)),
                                 ToNumpy(std::move(solution.jacobian)));
  result["optimality"] = solution.optimality;
  result["nfev"] = solution.evaluations;
  result["njev"] = solution.linearizations;
  return result;
}

void DescribeJacobian(report::Page& page, int32_t rows, int32_t columns, nb::handle triple,
                      nb::dict fields) {
  const MatrixArrays matrix(triple);
  const Summary summary = ToSummary(fields);
  const auto name = [](VariableId variable) { return "x[" + std::to_string(variable.index) + "]"; };
  WithoutGil([&] {
    internal::WithLinearProblem(rows, columns, matrix.view(), [&](const Problem& problem) {
      report::AddConditioning(problem, summary, name, page);
    });
  });
}

}  // namespace

void BindLeastSquares(nb::module_& module) {
  module.def("least_squares", SolveModel);
  module.def("describe_jacobian", DescribeJacobian);
}

}  // namespace piazzi::python
