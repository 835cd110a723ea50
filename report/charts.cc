#include "report/charts.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

namespace piazzi::report {
namespace {

constexpr double kWidth = 520, kHeight = 250;
constexpr double kLeft = 64, kRight = kWidth - 18, kTop = 10, kBottom = kHeight - 24;

// Maps values to a stretch of the picture.
class Axis {
 public:
  Axis(double low, double high, bool logarithmic, double from, double to)
      : logarithmic_(logarithmic), low_(Warp(low)), high_(Warp(high)), from_(from), to_(to) {
    const double least = low_ == 0 ? 1 : 1e-4 * std::abs(low_);
    if (high_ - low_ < least && (low_ != 0 || high_ == 0)) high_ = low_ + least;
  }

  double operator()(double value) const {
    return from_ + (to_ - from_) * std::clamp((Warp(value) - low_) / (high_ - low_), 0.0, 1.0);
  }

  // Round values: whole powers of ten, or multiples of 1, 2 or 5 times one.
  std::vector<double> Ticks() const {
    const double rough = (high_ - low_) / 6, power = std::pow(10, std::floor(std::log10(rough)));
    double step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : 2);
    if (logarithmic_) step = std::ceil(rough);
    std::vector<double> ticks;
    for (double k = std::ceil(low_ / step); k * step <= high_; ++k) {
      ticks.push_back(logarithmic_ ? std::pow(10, k * step) : k * step + 0.0);
    }
    return ticks;
  }

 private:
  double Warp(double value) const { return logarithmic_ ? std::log10(value) : value; }

  bool logarithmic_;
  double low_, high_, from_, to_;
};

std::string Frame(const char* label, const Axis& x, const Axis& y, const char* y_suffix,
                  const std::string& marks) {
  std::string svg = absl::StrFormat(R"(<svg viewBox="0 0 %g %g" role="img" aria-label="%s">)",
                                    kWidth, kHeight, label);
  for (const double tick : y.Ticks()) {
    absl::StrAppendFormat(&svg, R"(<path class="grid" d="M%g %.1fH%g"/>)", kLeft, y(tick), kRight);
    absl::StrAppendFormat(&svg, R"(<text x="%g" y="%.1f" text-anchor="end">%g%s</text>)", kLeft - 6,
                          y(tick) + 4, tick, y_suffix);
  }
  for (const double tick : x.Ticks()) {
    absl::StrAppendFormat(&svg, R"(<path class="grid" d="M%.1f %gV%g"/>)", x(tick), kTop, kBottom);
    absl::StrAppendFormat(&svg, R"(<text x="%.1f" y="%g" text-anchor="middle">%g</text>)", x(tick),
                          kBottom + 17, tick);
  }
  return absl::StrCat(svg, marks, "</svg>");
}

// The bins [first, end) that hold all of both tallies but the shortest half percent.
std::pair<int, int> BinsToShow(const Page& page) {
  int first = Tally::kBins, end = 0;
  for (const std::optional<Tally>& tally : page.tallies) {
    // The first bin holds exact zeros, which would stretch the axis over every decade.
    const int64_t spared = tally ? (tally->count() - tally->bins()[0]) / 200 : 0;
    int64_t below = 0;
    for (int bin = 1; tally && bin < Tally::kBins; ++bin) {
      if (tally->bins()[bin] == 0) continue;
      if ((below += tally->bins()[bin]) > spared) first = std::min(first, bin);
      end = std::max(end, bin + 1);
    }
  }
  constexpr int kMin = 2 * Tally::kBinsPerDecade, kMax = 12 * Tally::kBinsPerDecade;
  first = std::max(0, std::clamp(first, end - kMax, end - kMin));
  return {first, std::max(end, first + kMin)};
}

}  // namespace

std::string CostChart(const std::vector<Iteration>& iterations) {
  constexpr size_t kMaxMarks = 200;
  double low = HUGE_VAL, high = -HUGE_VAL, least_positive = HUGE_VAL;
  for (const Iteration& step : iterations) {
    if (!std::isfinite(step.cost)) continue;
    low = std::min(low, step.cost);
    high = std::max(high, step.cost);
    if (step.cost > 0) least_positive = std::min(least_positive, step.cost);
  }
  if (low > high) return "<p>This method takes no iterations.</p>";
  const bool logarithmic = low >= 0 && high > 30 * least_positive;
  const double margin = 0.05 * (high - low);
  const Axis x(0, iterations.back().seconds, false, kLeft, kRight);
  const Axis y(logarithmic ? least_positive / 2 : low - margin,
               logarithmic ? high * 2 : high + margin, logarithmic, kBottom, kTop);
  std::string line, marks;
  for (const Iteration& step : iterations) {
    if (!std::isfinite(step.cost)) continue;
    absl::StrAppendFormat(&line, "%.1f,%.1f ", x(step.seconds), y(step.cost));
    if (iterations.size() > kMaxMarks) continue;
    absl::StrAppendFormat(
        &marks, R"(<circle class="%s" cx="%.1f" cy="%.1f" r="3"><title>%d: %.8g</title></circle>)",
        step.accepted ? "accepted" : "rejected", x(step.seconds), y(step.cost), step.index,
        step.cost);
  }
  return Frame("Cost against seconds", x, y, "",
               absl::StrCat(R"(<polyline class="line" points=")", line, R"("/>)", marks));
}

std::string Histogram(const Page& page) {
  const auto [first, end] = BinsToShow(page);
  const auto edge = [](int bin) {
    return std::pow(10, Tally::kFirstDecade + static_cast<double>(bin) / Tally::kBinsPerDecade);
  };
  std::vector<double> shares[2];
  double highest = 0;
  for (const Stage stage : {kBefore, kAfter}) {
    const std::optional<Tally>& tally = page.tallies[stage];
    if (!tally || tally->count() == 0) continue;
    shares[stage].resize(end - first);
    for (int bin = 0; bin < end; ++bin) {
      double& share = shares[stage][std::max(bin - first, 0)];
      share += 100 * static_cast<double>(tally->bins()[bin]) / static_cast<double>(tally->count());
      highest = std::max(highest, share);
    }
  }
  const Axis x(edge(first), edge(end), true, kLeft, kRight);
  const Axis y(0, 1.05 * highest, false, kBottom, kTop);
  std::string marks;
  for (const Stage stage : {kBefore, kAfter}) {
    if (shares[stage].empty()) continue;
    absl::StrAppendFormat(&marks, R"(<path class="%s" d="M%g %g)",
                          stage == kBefore ? "before" : "after", kLeft, kBottom);
    for (int bin = first; bin < end; ++bin) {
      absl::StrAppendFormat(&marks, "V%.1fH%.1f", y(shares[stage][bin - first]), x(edge(bin + 1)));
    }
    absl::StrAppendFormat(&marks, R"(V%g"/>)", kBottom);
  }
  return Frame("Histogram of the residuals", x, y, "%", marks);
}

// Where there are more images than fit, a column shows the worst of its neighbours.
std::string ImageErrorChart(const Reconstruction& reconstruction) {
  constexpr size_t kMaxColumns = 440;
  const std::vector<Reconstruction::Image>& images = reconstruction.images;
  const size_t columns = std::min(images.size(), kMaxColumns);
  std::vector<double> errors[2] = {std::vector<double>(columns), std::vector<double>(columns)};
  double low = HUGE_VAL, high = 0;
  for (size_t i = 0; i < images.size(); ++i) {
    for (const Stage stage : {kBefore, kAfter}) {
      const double error = images[i].median_error[stage];
      if (!(error > 0 && std::isfinite(error))) continue;
      double& worst = errors[stage][i * columns / images.size()];
      worst = std::max(worst, error);
      low = std::min(low, error);
      high = std::max(high, error);
    }
  }
  const bool logarithmic = high > 30 * low;
  const Axis x(0, static_cast<double>(images.size()), false, kLeft, kRight);
  const Axis y(logarithmic ? low / 2 : 0, (logarithmic ? 2 : 1.05) * high, logarithmic, kBottom,
               kTop);
  std::string marks;
  for (const Stage stage : {kBefore, kAfter}) {
    absl::StrAppendFormat(&marks, R"(<path class="%s" d="M%g %g)",
                          stage == kBefore ? "before" : "after", kLeft, kBottom);
    for (size_t k = 0; k < columns; ++k) {
      absl::StrAppendFormat(
          &marks, "V%.1fH%.1f", y(errors[stage][k]),
          kLeft + (kRight - kLeft) * static_cast<double>(k + 1) / static_cast<double>(columns));
    }
    absl::StrAppendFormat(&marks, R"(V%g"/>)", kBottom);
  }
  return Frame("Median error of each image", x, y, "", marks);
}

std::string TrackChart(const Reconstruction& reconstruction) {
  constexpr int kMinBars = 8;
  const auto& tracks = reconstruction.tracks;
  int end = static_cast<int>(tracks.size());
  while (end > kMinBars && tracks[end - 1] == 0) --end;
  const Axis x(0.5, end - 0.5, false, kLeft, kRight);
  const Axis y(0, 1.05 * static_cast<double>(*std::max_element(tracks.begin() + 1, tracks.end())),
               false, kBottom, kTop);
  std::string marks;
  for (int length = 1; length < end; ++length) {
    if (tracks[length] == 0) continue;
    absl::StrAppendFormat(
        &marks, R"(<path class="after" d="M%.1f %gV%.1fH%.1fV%g"><title>%d: %d</title></path>)",
        x(length - 0.4), kBottom, y(static_cast<double>(tracks[length])), x(length + 0.4), kBottom,
        length, tracks[length]);
  }
  return Frame("Lengths of the tracks", x, y, "", marks);
}

std::string FieldChart(const ErrorField& field, std::string& note) {
  constexpr double kCell = kWidth / ErrorField::kColumns;
  const double height = kWidth / std::clamp(field.aspect, 0.5, 4.0),
               tall = height / ErrorField::kRows;
  double longest = 1e-9, darkest = 1e-9;
  for (const ErrorField::Cell& cell : field.cells) {
    longest = std::max<double>(longest, std::hypot(cell.x, cell.y));
    darkest = std::max<double>(darkest, cell.length);
  }
  std::string svg = absl::StrFormat(
      R"(<svg viewBox="0 0 %g %.0f" role="img" aria-label="Errors across the image">)", kWidth,
      height);
  for (int row = 0, k = 0; row < ErrorField::kRows; ++row) {
    for (int column = 0; column < ErrorField::kColumns; ++column) {
      const ErrorField::Cell& cell = field.cells[k++];
      if (cell.count == 0) continue;
      const double x = kCell * (column + 0.5), y = tall * (row + 0.5), scale = kCell / longest;
      absl::StrAppendFormat(
          &svg,
          R"(<rect class="accepted" x="%.1f" y="%.1f" width="%.1f" height="%.1f" opacity="%.2f"/>)"
          R"(<circle class="arrow" cx="%.1f" cy="%.1f" r="1"/><path class="arrow" d="M%.1f %.1fl%.1f %.1f"/>)",
          kCell * column, tall * row, kCell, tall, 0.6 * cell.length / darkest, x, y, x, y,
          scale * cell.x, scale * cell.y);
    }
  }
  note = absl::StrFormat("the longest line is %.2g pixels, and the darkest cell %.2g", longest,
                         darkest);
  return svg + "</svg>";
}

}  // namespace piazzi::report
