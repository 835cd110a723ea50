// Similarities, which move a whole scene without changing any reprojection error, and their fit to
// known positions.
#pragma once

#include <optional>
#include <vector>

#include "piazzi/math/lie_groups.h"
#include "piazzi/math/loss.h"

namespace piazzi::internal::colmap {

using Point = Vector<double, 3>;

inline double Length(const Point& v) { return std::sqrt(Dot(v, v)); }

// Takes one frame within the scene to another, which keeps its digits far from the origin.
struct Similarity {
  SE3<double> from = SE3<double>::Identity(), to = SE3<double>::Identity();
  double scale = 1;

  Point operator()(const Point& point) const { return to * (scale * from.Local(point)); }
  SE3<double> operator()(const SE3<double>& pose) const {
    SE3<double> local = from.Between(pose);
    local.translation = scale * local.translation;
    return to * local;
  }
};

// A camera's centre or a control point, and where it should be.
struct Match {
  Point centre, target;
  double sigma = 1;  // Along an average axis.
  // Takes an offset to standard deviations, where those differ between directions.
  std::optional<Matrix<double, 3, 3>> whitening = std::nullopt;
  Loss loss = {};  // Of the squared distance.

  Matrix<double, 3, 3> Whitening() const {
    const double w = 1 / sigma;
    return whitening.value_or(Matrix<double, 3, 3>{w, 0.0, 0.0, 0.0, w, 0.0, 0.0, 0.0, w});
  }
  // In standard deviations.
  double Distance(const Similarity& move) const {
    const Point offset = move(centre) - target;
    return whitening ? Length(*whitening * offset) : Length(offset) / sigma;
  }
  double Cost(const Similarity& move) const { return loss(std::pow(Distance(move), 2)) / 2; }
};

// The median distance, raised to make up for what a similarity absorbs of a few matches.
double TypicalDistance(const std::vector<Match>& matches, const Similarity& move);

// The least median of squares (Rousseeuw, 1984), which nearly half of the matches may not mislead.
Similarity FitMedian(const std::vector<Match>& matches, bool with_scale);

// Minimises the sum of the losses of the squared distances, by reweighting from `start`.
Similarity Refit(const std::vector<Match>& matches, const Similarity& start, bool with_scale);

}  // namespace piazzi::internal::colmap
