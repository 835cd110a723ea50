#include "python/bindings/convert.h"

#include <algorithm>

namespace piazzi::python {
namespace {

[[noreturn]] void WrongType(const char* name, const char* wanted, nb::handle value) {
  PyErr_Clear();
  nb::raise_type_error("%s must be %s, not %s", name, wanted, nb::inst_name(value).c_str());
}

// In the order of the fields of Python's Summary.
template <typename SummaryType, typename Visit>
void ForNumbers(SummaryType& summary, const Visit& visit) {
  visit("initial_cost", summary.initial_cost);
  visit("final_cost", summary.final_cost);
  visit("variables", summary.variables);
  visit("parameters", summary.parameters);
  visit("residuals", summary.residuals);
  visit("residual_rows", summary.residual_rows);
  visit("total_seconds", summary.total_seconds);
  visit("setup_seconds", summary.setup_seconds);
  visit("linearize_seconds", summary.linearize_seconds);
  visit("linear_solver_seconds", summary.linear_solver_seconds);
  visit("step_seconds", summary.step_seconds);
  visit("context_seconds", summary.context_seconds);
  visit("peak_device_bytes", summary.peak_device_bytes);
  visit("peak_host_bytes", summary.peak_host_bytes);
  visit("violation", summary.violation);
}

template <typename Choices>
void ReadMethod(Keywords& keywords, Choices& choices) {
  keywords.Read("device", choices.device);
  keywords.Read("evaluate", choices.evaluate);
  keywords.Read("linear_solver", choices.linear_solver);
  keywords.Read("precision", choices.precision);
}

}  // namespace

void CopyFrom(nb::handle array, Span<double> target) {
  const Borrowed<const double> source(array);
  if (source.span().size() != target.size()) throw nb::value_error("an array has the wrong size");
  std::copy_n(source.span().data(), target.size(), target.data());
}

std::string ToBytes(nb::handle text) {
  Py_ssize_t size = 0;
  if (const char* valid = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) return {valid, valid + size};
  PyErr_Clear();
  PyObject* encoded = PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape");
  if (encoded == nullptr) throw nb::python_error();
  const auto bytes = nb::steal<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

nb::object ToText(const std::string& bytes) {
  const auto size = static_cast<Py_ssize_t>(bytes.size());
  PyObject* text = PyUnicode_DecodeUTF8(bytes.data(), size, "surrogateescape");
  if (text == nullptr) throw nb::python_error();
  return nb::steal(text);
}

nb::list ToTexts(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(ToText(text));
  return list;
}

Keywords::Keywords(nb::handle dictionary) {
  const auto given = nb::cast<nb::dict>(dictionary);
  arguments_.reserve(given.size());
  for (const auto [name, value] : given) arguments_.push_back({ToBytes(name), nb::borrow(value)});
}

nb::object Keywords::Get(const char* name) {
  for (Argument& argument : arguments_) {
    if (argument.name != name) continue;
    argument.asked_for = true;
    return argument.value;
  }
  return nb::none();
}

void Keywords::Read(const char* name, double& value) {
  const nb::object given = Get(name);
  if (!given.is_none() && !nb::try_cast(given, value)) WrongType(name, "a number", given);
}

void Keywords::Read(const char* name, int64_t& value) {
  const nb::object given = Get(name);
  if (given.is_none()) return;
  if (!PyIndex_Check(given.ptr())) WrongType(name, "an integer", given);
  if (!nb::try_cast(given, value))
    throw nb::value_error((name + std::string(" is too large")).c_str());
}

void Keywords::Read(const char* name, int& value) {
  int64_t wide = value;
  Read(name, wide);
  value = static_cast<int>(wide);
  if (value != wide) throw nb::value_error((name + std::string(" is too large")).c_str());
}

void Keywords::Read(const char* name, bool& value) {
  const nb::object given = Get(name);
  if (given.is_none()) return;
  double number = 0;
  if (!nb::try_cast(given, number) || (number != 0 && number != 1)) {
    WrongType(name, "True or False", given);
  }
  value = number != 0;
}

void Keywords::Read(const char* name, std::string& value) {
  const nb::object given = Get(name);
  if (given.is_none()) return;
  if (!nb::isinstance<nb::str>(given)) WrongType(name, "a string", given);
  value = ToBytes(given);
}

int Keywords::Choose(const char* name, const std::vector<const char*>& choices) {
  std::string word;
  Read(name, word);
  const auto found = std::find(choices.begin(), choices.end(), word);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  std::string message = name + std::string(" must be one of ");
  for (const char* choice : choices) message += std::string("'") + choice + "', ";
  throw nb::value_error((message + "not " + nb::repr(Get(name)).c_str()).c_str());
}

void Keywords::Finish() const {
  for (const Argument& argument : arguments_) {
    if (argument.asked_for) continue;
    nb::raise_type_error("unexpected keyword argument %s", nb::repr(ToText(argument.name)).c_str());
  }
}

Loss ReadLoss(Keywords& keywords) {
  Loss loss;
  keywords.Read("loss", loss.kind);
  keywords.Read("loss_scale", loss.scale);
  if (!(loss.scale >= 1e-100 && loss.scale <= 1e100)) {
    throw nb::value_error("loss_scale must be positive and finite");
  }
  return loss;
}

void ReadOptions(Keywords& keywords, Options& options) {
  ReadMethod(keywords, options);
  keywords.Read("ordering", options.ordering);
  keywords.Read("polish", options.polish);
  keywords.Read("strategy", options.strategy);
  keywords.Read("initial_radius", options.initial_radius);
  keywords.Read("max_uphill_steps", options.max_uphill_steps);
  keywords.Read("max_iterations", options.max_iterations);
  keywords.Read("time_limit_seconds", options.time_limit_seconds);
  keywords.Read("function_tolerance", options.function_tolerance);
  keywords.Read("gradient_tolerance", options.gradient_tolerance);
  keywords.Read("parameter_tolerance", options.parameter_tolerance);
  keywords.Read("constraint_tolerance", options.constraint_tolerance);
  keywords.Read("linear_tolerance", options.linear_tolerance);
  keywords.Read("max_linear_iterations", options.max_linear_iterations);
}

nb::tuple ToPython(const Iteration& step) {
  return nb::make_tuple(step.index, step.cost, step.seconds, step.accepted, step.linear_iterations,
                        step.gradient_norm, step.step_norm, step.gain, step.radius);
}

nb::tuple ToPython(const Summary& summary) {
  const Plan& plan = summary.plan;
  nb::list iterations;
  for (const Iteration& step : summary.iterations) iterations.append(ToPython(step));
  nb::list numbers;
  ForNumbers(summary, [&](const char* /*name*/, auto value) { numbers.append(value); });
  return nb::make_tuple(
      numbers, Name(summary.termination), ToText(summary.message),
      nb::make_tuple(Name(plan.device), Name(plan.evaluate), Name(plan.linear_solver),
                     Name(plan.precision), ToText(plan.reason)),
      iterations, ToTexts(summary.warnings));
}

Summary ToSummary(nb::handle dictionary) {
  Summary summary;
  Keywords fields(dictionary), plan(fields.Get("plan"));
  ForNumbers(summary, [&](const char* name, auto& value) { fields.Read(name, value); });
  fields.Read("termination", summary.termination);
  fields.Read("message", summary.message);
  for (const nb::handle warning : fields.Get("warnings"))
    summary.warnings.push_back(ToBytes(warning));
  ReadMethod(plan, summary.plan);
  plan.Read("reason", summary.plan.reason);
  for (const nb::handle step : fields.Get("iterations")) {
    const auto number = [&](int k) { return nb::cast<double>(step[k]); };
    summary.iterations.push_back({nb::cast<int>(step[0]), number(1), number(2), number(3) != 0,
                                  nb::cast<int>(step[4]), number(5), number(6), number(7),
                                  number(8)});
  }
  return summary;
}

}  // namespace piazzi::python
