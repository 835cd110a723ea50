// The report's charts, as inline SVG, so that they show without a script.
#pragma once

#include <string>

#include "report/page.h"

namespace piazzi::report {

std::string CostChart(const std::vector<Iteration>& iterations);
// Of the page's tallies, of which there is at least one.
std::string Histogram(const Page& page);

std::string ImageErrorChart(const Reconstruction& reconstruction);
std::string TrackChart(const Reconstruction& reconstruction);
// Shades each cell by its mean error, and draws its mean offset, magnified. `note` says the scales.
std::string FieldChart(const ErrorField& field, std::string& note);

}  // namespace piazzi::report
