#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <tuple>

#include "problems/tomography/preprocessing/lines.h"
#include "problems/tomography/preprocessing/stripes.h"

namespace piazzi::internal {
namespace {

using Line = RowBends::Line;

// How much an error that comes and goes explains at these columns, or 0 if there is none.
double UnsteadyError(const RowBends& row, const StripeSearch& search, const Pulse& pulse,
                     Range columns) {
  constexpr int kMinRun = 3, kMaxBreak = 2;
  const auto column = static_cast<int>(columns.begin);
  const double minimum = pulse.energy * Square(3 * std::max(row.noise, row.floor));
  Line shown, unexplained, static_rest;
  int run = 0, longest = 0;
  for (int b = 0, last = 0; b < row.count; ++b) {
    const auto [explained, rest] = pulse.Fit(row.moving[b], column);
    unexplained.push_back(rest);
    if (explained <= std::max<double>(minimum, 3 * rest)) continue;
    run = b - last > kMaxBreak + 1 ? 1 : run + 1;
    longest = std::max(longest, run);
    last = b;
    shown.push_back(explained);
    static_rest.push_back(pulse.Fit(row.all[b], column).second);
  }
  // A grain stays in these columns for so long, where its track turns.
  const double middle = 0.5 * static_cast<double>(columns.begin + columns.end - 1);
  const double dwell = 2 * std::sqrt(2 * static_cast<double>(columns.size() + 1) /
                                     std::max(std::abs(middle - search.axis), 1.0));
  if (longest < std::max<double>(kMinRun, dwell / search.arc * row.count)) return 0;

  // The wall of a tube near the axis stays longer, but it also bends the columns beside these.
  const double typical = Median(shown);
  const double stripes =
      2 * kBendVariance * Square(row.gain_error) * static_cast<double>(pulse.bends.size());
  const double lasting_rest = Median(static_rest) - stripes;
  if (lasting_rest > typical / 2) return 0;
  const bool narrow = lasting_rest < 0.15 * typical;
  const bool alone = narrow && Quantile(unexplained, 0.95) < 0.25 * typical;
  const double far_wall = std::sqrt(typical) / (narrow ? 2 : 5);
  if (!alone && row.MirrorHasEdge(search.axis, middle, far_wall)) return 0;
  return std::accumulate(shown.begin(), shown.end(), 0.0);
}

}  // namespace

void AddUnsteady(const RowBends& row, const StripeSearch& search, std::vector<Range>& found) {
  constexpr int kMaxWidth = 3;
  // An error that can be found bends its first column by three times the noise, in three blocks.
  std::vector<int> marks(row.columns);
  const auto minimum = static_cast<float>(3 * std::max(row.noise, row.floor));
  for (const Line& block : row.moving) {
    for (int n = 1; n < row.columns; ++n) {
      marks[n] += static_cast<int>(std::abs(block[n] - block[n - 1]) > 2 * minimum);
    }
  }
  std::vector<std::tuple<double, int, int>> candidates;
  for (int width = 1; width <= std::min(kMaxWidth, search.width); ++width) {
    const Pulse pulse(width);
    for (int n = Pulse::kLead; n + width + Pulse::kLead <= row.columns; ++n) {
      if (marks[n] < 3 || marks[n + width] < 3) continue;
      const double error = UnsteadyError(row, search, pulse, {n, n + width});
      if (error > 0) candidates.emplace_back(error, n, n + width);
    }
  }
  std::sort(candidates.begin(), candidates.end(), std::greater());
  for (const auto& [error, begin, end] : candidates) {
    const auto near = [wanted = Range{begin, end}](Range other) {
      return wanted.begin < other.end + 2 && other.begin < wanted.end + 2;
    };
    if (std::none_of(found.begin(), found.end(), near)) found.push_back({begin, end});
  }
}

}  // namespace piazzi::internal
