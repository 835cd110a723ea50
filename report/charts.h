// The report's charts, as inline SVG, so that they show without a script.
#pragma once

#include <string>

#include "report/page.h"

namespace piazzi::report {

std::string CostChart(const std::vector<Iteration>& iterations);
// Of the page's tallies, of which there is at least one.
std::string Histogram(const Page& page);

}  // namespace piazzi::report
