#include "python/bindings/module.h"

#include "python/bindings/running.h"
#include "report/assets.h"

namespace piazzi::python {
namespace {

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

  python::BindPage(module);
  python::BindBundleAdjustment(module);
  python::BindColmap(module);
  python::BindPoseGraphs(module);
  python::BindTraces(module);
  python::BindProblem(module);
  python::BindLeastSquares(module);
  python::BindTomography(module);
  python::BindImages(module);
}
