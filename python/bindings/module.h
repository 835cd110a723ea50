// The parts of piazzi._core, which _core.pyi describes. Only the Python layer calls it.
#pragma once

#include <nanobind/nanobind.h>

namespace piazzi::python {

void BindPage(nanobind::module_& module);
void BindBundleAdjustment(nanobind::module_& module);
void BindColmap(nanobind::module_& module);
void BindPoseGraphs(nanobind::module_& module);
void BindProblem(nanobind::module_& module);
void BindLeastSquares(nanobind::module_& module);
void BindTraces(nanobind::module_& module);
void BindTomography(nanobind::module_& module);
void BindImages(nanobind::module_& module);

}  // namespace piazzi::python
