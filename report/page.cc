#include "report/page.h"

#include <algorithm>
#include <cmath>

#include "base/quantile.h"

namespace piazzi::report {
namespace {

void Append(std::vector<float>& numbers, const Position& position, const Position& origin) {
  for (int axis = 0; axis < 3; ++axis) {
    numbers.push_back(static_cast<float>(position[axis] - origin[axis]));
  }
}

}  // namespace

void Tally::Add(int64_t index, double length) {
  constexpr size_t kListed = 10;
  if (std::isnan(length)) length = HUGE_VAL;
  ++count_;
  squares_ += length * length;
  const float bin = (std::log10(static_cast<float>(length)) - kFirstDecade) * kBinsPerDecade;
  ++bins_[static_cast<int>(std::clamp(bin, 0.0F, kBins - 1.0F))];
  if (worst_.size() == kListed) {
    if (length <= worst_.back().first) return;
    worst_.pop_back();
  }
  const auto shorter = [&](const auto& known) { return known.first < length; };
  worst_.emplace(std::find_if(worst_.begin(), worst_.end(), shorter), length, index);
}

double Tally::rms() const {
  return std::sqrt(squares_ / static_cast<double>(std::max<int64_t>(count_, 1)));
}

Figure::Figure(int64_t count, const std::function<Position(int64_t)>& position) {
  constexpr int64_t kSamples = 101;
  for (int axis = 0; axis < 3; ++axis) {
    std::vector<double> values;
    for (int64_t k = 0; count > 0 && k < kSamples; ++k) {
      const double value = position(k * count / kSamples)[axis];
      if (std::isfinite(value)) values.push_back(value);
    }
    origin[axis] = internal::Median(values);
  }
}

void Figure::Sample(int64_t count, int64_t most, const std::function<void(int64_t)>& add) {
  const int64_t kept = std::min(count, most);
  thinned = thinned || kept < count;
  for (int64_t k = 0; k < kept; ++k) add(k * count / kept);
}

void Figure::AddPoint(const Position& point, double error) {
  Append(points, point, origin);
  points.push_back(static_cast<float>(error));
}

void Figure::AddLine(const Position& from, const Position& to, double error) {
  Append(lines, from, origin);
  Append(lines, to, origin);
  lines.push_back(static_cast<float>(error));
}

void Figure::AddCamera(const Position& centre, const Position& direction, const Position& right,
                       const Position& down) {
  Append(cameras, centre, origin);
  Append(cameras, direction, {});
  Append(frusta, right, {});
  Append(frusta, down, {});
}

void Page::SetResiduals(Stage stage, const Tally& tally,
                        const std::function<std::string(int64_t)>& name) {
  tallies[stage] = tally;
  if (stage == kBefore) return;
  for (const auto& [length, index] : tally.worst()) worst.push_back({name(index), length});
}

}  // namespace piazzi::report
