// What the HTML report shows. The command and the Python package both fill in a Page and render it.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "piazzi/solver/summary.h"
#include "report/reconstruction.h"

namespace piazzi::report {

enum Stage { kBefore, kAfter };

// The lengths of residuals: how many fall in each of a fixed row of bins, and which are the worst.
class Tally {
 public:
  static constexpr int kBinsPerDecade = 8, kFirstDecade = -18, kBins = 36 * kBinsPerDecade;

  // The first and the last bin take all that lies beyond them, and the last takes NaN too.
  void Add(int64_t index, double length);

  int64_t count() const { return count_; }
  double rms() const;
  const std::array<int64_t, kBins>& bins() const { return bins_; }
  // Lengths with their indices, the longest first.
  const std::vector<std::pair<double, int64_t>>& worst() const { return worst_; }

 private:
  int64_t count_ = 0;
  double squares_ = 0;
  std::array<int64_t, kBins> bins_ = {};
  std::vector<std::pair<double, int64_t>> worst_;
};

using Position = std::array<double, 3>;

// A scene or a trajectory. A large one is thinned, which keeps the page small.
struct Figure {
  static constexpr int64_t kMaxPoints = 50000, kMaxLines = 30000, kMaxCameras = 10000;
  static constexpr double kUnmeasured = -1, kRejected = -2;  // In place of an error.

  // Positions are stored relative to the median of these, so that FP32 is enough.
  Figure(int64_t count, const std::function<Position(int64_t)>& position);

  // Calls add(i) for at most `most` evenly spread i below `count`.
  void Sample(int64_t count, int64_t most, const std::function<void(int64_t)>& add);
  void AddPoint(const Position& point, double error);
  void AddLine(const Position& from, const Position& to, double error);
  // The edges of its image are at `direction`, plus or minus `right` and `down`.
  void AddCamera(const Position& centre, const Position& direction, const Position& right,
                 const Position& down);

  Position origin = {};
  std::vector<float> points, lines, cameras;  // 4, 7 and 6 numbers for each.
  std::vector<float> frusta;                  // 6 numbers for each camera.
  std::vector<uint8_t> colours;               // Red, green and blue for each point, or none.
  bool thinned = false;
};

// Pictures of one size, of which a slider shows one at a time.
struct Stack {
  std::string caption;
  int width = 0, height = 0, channels = 1;
  double aspect = 1;  // Width over height, as shown.
  std::vector<std::string> labels;
  std::vector<uint8_t> samples;  // [picture][row][column][channel]
};

struct Page {
  struct NamedResidual {
    std::string name;
    double length = 0;
  };

  // Keeps the tally and, after the solve, the names of its worst.
  void SetResiduals(Stage stage, const Tally& tally,
                    const std::function<std::string(int64_t)>& name);

  std::string title, subtitle;
  std::vector<std::pair<std::string, std::string>> facts;
  std::vector<std::string> warnings;  // The summary's are shown too, once.

  std::string measure = "residual length";  // What the tallies hold, with its unit.
  std::optional<Tally> tallies[2];
  std::vector<NamedResidual> worst;

  std::optional<Figure> figures[2];
  std::optional<Reconstruction> reconstruction;
  std::string stacks_title, stacks_note;
  std::vector<Stack> stacks;
};

// One self-contained document, which says that it is UTF-8. Whatever bytes the page's strings hold,
// they stay text.
std::string ToHtml(const Page& page, const Summary& summary);

}  // namespace piazzi::report
