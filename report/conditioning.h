#pragma once

#include <functional>
#include <string>

#include "piazzi/solver/problem.h"
#include "report/page.h"

namespace piazzi::report {

// Warns of the variables that the residuals leave free, or nearly so. It takes a few
// factorisations, and so passes over a large problem whose solve made none.
void AddConditioning(const Problem& problem, const Summary& summary,
                     const std::function<std::string(VariableId)>& name, Page& page);

}  // namespace piazzi::report
