// Recordings of functions, and what is made of them apart from the residuals of a Problem.
#include "python/bindings/traced.h"

#include "evaluation/traced/traced_jacobian.h"
#include "evaluation/traced/traced_map.h"
#include "python/bindings/module.h"
#include "python/bindings/running.h"
#include "solver/batch/traced_fit.h"

namespace piazzi::python {
namespace {

using internal::ArrayView;
using internal::TracedJacobian;
using internal::TracedMap;

std::vector<int32_t> Integers(nb::handle array) {
  return Borrowed<const int32_t>(array).ToVector();
}

void MakeTape(BoundTape* self, nb::handle nodes, nb::handle constants, nb::handle table,
              nb::handle values, nb::handle jacobian, int32_t variables, int32_t inputs) {
  const Borrowed<const int32_t> numbers(nodes);
  const auto* first = reinterpret_cast<const internal::Node*>(numbers.span().data());
  new (self) BoundTape{std::make_shared<internal::Tape>(internal::Tape{
      {first, first + numbers.shape(0)},
      Borrowed<const double>(constants).ToVector(),
      std::make_shared<std::vector<double>>(Borrowed<const double>(table).ToVector()),
      variables,
      inputs,
      Integers(values),
      Integers(jacobian)})};
}

// The values, and then any Jacobian, for each row of inputs.
nb::object Evaluate(const BoundTape& bound, nb::handle array) {
  const Borrowed<const double> inputs(array);
  internal::Expressions function = ToExpressions(*bound.tape);
  function.values.insert(function.values.end(), function.jacobian.begin(), function.jacobian.end());
  const auto width = static_cast<int>(function.values.size());
  std::vector<double> results(inputs.shape(0) * width);
  Context context(ContextOptions{1});
  TracedMap(std::move(function), bound.tape->table, {bound.tape->inputs}, {width})
      .Run(context.host(), context.host(), inputs.shape(0), {{inputs.span(), {}}},
           {Span<double>(results)});
  return ToNumpy(std::move(results));
}

nb::object MakeJacobian(const BoundTape& bound) {
  std::unique_ptr<TracedJacobian> jacobian = TracedJacobian::Make(*bound.tape);
  return jacobian == nullptr ? nb::none() : nb::cast(std::move(*jacobian));
}

nb::tuple PatternOf(const TracedJacobian& jacobian) {
  return nb::make_tuple(ToNumpy(jacobian.starts()), ToNumpy(jacobian.columns()));
}

nb::tuple EvaluateJacobian(const TracedJacobian& jacobian, nb::handle x) {
  std::vector<double> values(jacobian.starts().size() - 1), entries(jacobian.columns().size());
  jacobian.Evaluate(Borrowed<const double>(x).span().data(), values.data(), entries.data());
  return nb::make_tuple(ToNumpy(std::move(values)), ToNumpy(std::move(entries)));
}

TracedMap MakeMixedDerivatives(const BoundTape& bound, int32_t steps, nb::handle wanted,
                               nb::handle input_widths, nb::handle output_widths) {
  return {MixedDerivatives(*bound.tape, steps, Integers(wanted)), bound.tape->table,
          Integers(input_widths), Integers(output_widths)};
}

// `inputs` are pairs of an array and its indices, which may be None.
void RunMap(TracedMap& map, int64_t count, nb::list inputs, nb::list outputs, nb::dict queue) {
  Keywords keywords(queue);
  Lease lease(keywords);
  Context& context = lease.context();
  std::vector<Borrowed<const double>> rows;
  std::vector<Borrowed<const int32_t>> indices;
  std::vector<Borrowed<double>> results;
  std::vector<TracedMap::Input> sources;
  std::vector<ArrayView<double>> targets;
  for (const nb::handle input : inputs) {
    sources.push_back({ViewOf(rows.emplace_back(input[0]), context),
                       ViewOf(indices.emplace_back(input[1]), context)});
  }
  for (const nb::handle output : outputs)
    targets.push_back(ViewOf(results.emplace_back(output), context));
  WithoutGil([&] {
    map.Run(targets.at(0).on_gpu() ? context.gpu() : context.host(), context.host(), count, sources,
            targets);
  });
}

// Returns the device, and why that is not the GPU.
nb::tuple SolveFits(const BoundTape& bound, nb::tuple inputs, nb::tuple outputs, nb::dict given,
                    nb::handle watcher) {
  Keywords keywords(given);
  BatchOptions options;
  options.loss = ReadLoss(keywords);
  keywords.Read("device", options.device);
  keywords.Read("max_iterations", options.max_iterations);
  keywords.Read("function_tolerance", options.function_tolerance);
  keywords.Read("gradient_tolerance", options.gradient_tolerance);
  keywords.Read("parameter_tolerance", options.parameter_tolerance);
  Lease lease(keywords);
  keywords.Finish();
  Context& context = lease.context();
  const Borrowed<const double> start(inputs[0]), data(inputs[1]), weights(inputs[2]),
      lower(inputs[3]), upper(inputs[4]);
  const Borrowed<double> x(outputs[0]), cost(outputs[1]), covariances(outputs[2]);
  const Borrowed<int32_t> iterations(outputs[3]);
  const Borrowed<int8_t> status(outputs[4]);
  const internal::Tape& tape = *bound.tape;
  const auto rows = static_cast<int>(tape.values.size());

  Monitor monitor(watcher);
  Options watched;
  monitor.Attach(watched);
  options.interrupt = watched.interrupt;
  internal::FitPlan plan;
  Status outcome;
  monitor.Run([&] {  // After Ctrl-C, Python's exception comes before the library's error.
    outcome = internal::Guard([&] {
      const auto view = [&](const auto& array) { return ViewOf(array, context); };
      const ArrayView<int8_t> codes = view(status);
      const internal::FitArrays arrays{
          cost.shape(0),
          tape.variables,
          rows,
          rows,
          tape.inputs - tape.variables,
          view(start),
          view(data),
          view(weights),
          view(lower),
          view(upper),
          view(x),
          view(cost),
          view(covariances),
          view(iterations),
          {reinterpret_cast<FitStatus*>(codes.data()), codes.size(), codes.backend()}};
      plan = internal::SolveFits(*internal::MakeTracedFit(bound.tape), arrays, options, context);
      return Status();
    });
  });
  internal::ThrowIfError(outcome);
  return nb::make_tuple(Name(plan.device), ToText(plan.why_not_gpu));
}

}  // namespace

void BindTraces(nb::module_& module) {
  const std::vector<std::string> names = internal::OperationNames();
  std::vector<int32_t> counts;
  for (size_t op = 0; op < names.size(); ++op)
    counts.push_back(Arity(static_cast<internal::Op>(op)));
  module.attr("operations") = ToTexts(names);
  module.attr("operand_counts") = ToNumpy(std::move(counts));
  nb::class_<TracedJacobian>(module, "Jacobian")
      .def("pattern", PatternOf)
      .def("evaluate", EvaluateJacobian);
  nb::class_<TracedMap>(module, "Map").def("run", RunMap);
  nb::class_<BoundTape>(module, "Tape")
      .def("__init__", MakeTape)
      .def("evaluate", Evaluate)
      .def("jacobian", MakeJacobian)
      .def("mixed_derivatives", MakeMixedDerivatives)
      .def("solve_fits", SolveFits);
}

}  // namespace piazzi::python
