#include "python/bindings/module.h"

#include <cmath>

#include "piazzi/base/internal/file.h"
#include "python/bindings/running.h"
#include "report/assets.h"
#include "report/page.h"

namespace piazzi::python {
namespace {

using report::Page;

void Translate(const std::exception_ptr& exception, void* numerical_error) {
  try {
    std::rethrow_exception(exception);
  } catch (const Failure& failure) {
    const StatusCode code = failure.status().code();
    PyObject* type = code == StatusCode::kInvalidInput  ? PyExc_ValueError
                     : code == StatusCode::kOutOfMemory ? PyExc_MemoryError
                     : code == StatusCode::kNumericalFailure
                         ? static_cast<PyObject*>(numerical_error)
                         : PyExc_RuntimeError;
    PyErr_SetObject(type, ToText(failure.what()).ptr());
  }
}

nb::object GpuName(nb::dict options) {
  Keywords keywords(options);
  Lease lease(keywords);
  std::string name;
  WithoutGil([&] {
    if (const Result<GpuInfo> gpu = lease.context().OpenGpu(); gpu.ok()) name = gpu->name;
  });
  return name.empty() ? nb::none() : ToText(name);
}

void WriteFile(nb::handle path, nb::bytes contents) {
  internal::OutputFile file(ToBytes(path));
  file.Write({contents.c_str(), contents.size()});
  file.Commit();
}

void AddResiduals(Page& page, bool after, nb::handle residuals, nb::handle name) {
  const Borrowed<const double> values(residuals);
  report::Tally tally;
  for (const double value : values.span()) tally.Add(tally.count(), std::abs(value));
  page.SetResiduals(after ? report::kAfter : report::kBefore, tally,
                    [&](int64_t index) { return ToBytes(name(index)); });
}

// `steps` holds the two ends of each line.
void AddFigure(Page& page, bool after, nb::handle points, nb::handle steps) {
  using report::Figure;
  const Borrowed<const double> dots(points), ends(steps);
  const auto at = [](const Borrowed<const double>& array, int64_t i) {
    return report::Position{array.span()[3 * i], array.span()[3 * i + 1], array.span()[3 * i + 2]};
  };
  const int64_t count = dots.span().size() / 3, lines = ends.span().size() / 6;
  Figure& figure = page.figures[after ? report::kAfter : report::kBefore].emplace(
      count + 2 * lines, [&](int64_t i) { return i < count ? at(dots, i) : at(ends, i - count); });
  figure.Sample(count, Figure::kMostPoints / 2,
                [&](int64_t i) { figure.AddPoint(at(dots, i), Figure::kUnmeasured); });
  figure.Sample(lines, Figure::kMostLines, [&](int64_t i) {
    figure.AddLine(at(ends, 2 * i), at(ends, 2 * i + 1), Figure::kUnmeasured);
  });
}

nb::object Render(Page& page, nb::handle title, nb::handle subtitle, nb::dict summary) {
  page.title = ToBytes(title);
  page.subtitle = ToBytes(subtitle);
  const std::string html = ToHtml(page, ToSummary(summary));
  return nb::bytes(html.data(), html.size()).attr("decode")("utf-8", "replace");
}

}  // namespace
}  // namespace piazzi::python

NB_MODULE(_core, module) {
  namespace nb = nanobind;
  namespace python = piazzi::python;
  module.attr("version") = piazzi::report::kVersion;
  PyObject* numerical_error = PyErr_NewExceptionWithDoc(
      "piazzi.NumericalError", "A value is not finite, or a matrix is singular.", PyExc_ValueError,
      nullptr);
  module.attr("NumericalError") = nb::handle(numerical_error);
  nb::register_exception_translator(python::Translate, numerical_error);
  // Results that a notebook or a traceback still holds at exit are no fault of the user's.
  nb::set_leak_warnings(false);

  module.def("gpu_name", python::GpuName);
  module.def("release_resources", python::ReleaseIdleContexts);
  module.def("write_file", python::WriteFile);
  nb::class_<python::Page>(module, "Page")
      .def(nb::init<>())
      .def("add_residuals", python::AddResiduals)
      .def("add_figure", python::AddFigure)
      .def("render", python::Render);

  python::BindBundleAdjustment(module);
  python::BindPoseGraphs(module);
  python::BindProblem(module);
  python::BindLeastSquares(module);
  python::BindTomography(module);
  python::BindImages(module);
}
