#include "problems/bundle_adjustment/colmap/similarity.h"

#include <Eigen/SVD>
#include <algorithm>
#include <random>

#include "base/quantile.h"
#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal::colmap {
namespace {

// The rotation that maximises the sum of b . R a, given the sum of a b' (Horn, 1987). Where
// the points are on a line, or fewer than three, it is the smallest such rotation.
SO3<double> BestRotation(const Matrix<double, 3, 3>& m) {
  const double trace = m(0, 0) + m(1, 1) + m(2, 2);
  Eigen::Matrix4d form;
  for (int i = 0; i < 3; ++i) {
    const int j = (i + 1) % 3, k = (i + 2) % 3;
    form(i, i) = 2 * m(i, i) - trace;
    form(i, j) = form(j, i) = m(i, j) + m(j, i);
    form(i, 3) = form(3, i) = m(j, k) - m(k, j);
  }
  form(3, 3) = trace;
  constexpr double kPullToIdentity = 1e-10;
  form(3, 3) += kPullToIdentity * form.norm() + std::numeric_limits<double>::min();
  // Once the form is positive, its first singular vector is its leading eigenvector.
  form.diagonal().array() += form.norm();
  const Eigen::JacobiSVD<Eigen::Matrix4d, Eigen::NoQRPreconditioner> svd(form, Eigen::ComputeFullV);
  return SO3<double>::Load(svd.matrixV().data());
}

// Weighted least squares. `start` if no match has any weight.
template <typename Weight>
Similarity Fit(const std::vector<Match>& matches, const Similarity& start, bool with_scale,
               const Weight& weight_of) {
  std::vector<double> weights;
  // Running means are exact where all positions agree.
  Point centres{}, targets{};
  double total = 0;
  for (const Match& match : matches) {
    const double weight = weights.emplace_back(weight_of(match) / (match.sigma * match.sigma));
    if (!(weight > 0)) continue;
    total += weight;
    centres = centres + (weight / total) * (match.centre - centres);
    targets = targets + (weight / total) * (match.target - targets);
  }
  if (total == 0) return start;
  Matrix<double, 3, 3> products{};
  double spread = 0;
  for (size_t i = 0; i < matches.size(); ++i) {
    if (!(weights[i] > 0)) continue;
    const Point offset = matches[i].centre - centres;
    products = products + (weights[i] * offset) * (matches[i].target - targets).Transposed();
    spread += weights[i] * Dot(offset, offset);
  }
  Similarity similarity{{centres, SO3<double>::Identity()}, {targets, BestRotation(products)}};
  const Matrix<double, 3, 3> turned = similarity.to.rotation.ToMatrix() * products;
  const double scale = (turned(0, 0) + turned(1, 1) + turned(2, 2)) / spread;
  if (with_scale && std::isnormal(scale)) similarity.scale = scale;
  return similarity;
}

double WeightOf(const Match& match, const Similarity& move) {
  return match.loss(Dual<double, 1>(std::pow(match.Distance(move), 2), 0)).partial[0];
}

double CostOf(const std::vector<Match>& matches, const Similarity& move) {
  double sum = 0;
  for (const Match& match : matches) sum += match.Cost(move);
  return sum;
}

// A Gauss-Newton step in the shift, the turn and the scale, about the origin of `move.to`.
Similarity Improve(const std::vector<Match>& matches, Similarity move, bool with_scale) {
  Matrix<double, 7, 7> normal{};
  Vector<double, 7> gradient{};
  for (const Match& match : matches) {
    const Point moved = move(match.centre), arm = moved - move.to.translation;
    const Matrix<double, 3, 3> whitening = std::sqrt(WeightOf(match, move)) * match.Whitening();
    Matrix<double, 3, 7> slope{};
    slope.SetBlock(0, 0, whitening);
    slope.SetBlock(0, 3, whitening * CrossMatrix(-arm));
    if (with_scale) slope.SetBlock(0, 6, whitening * arm);
    normal = normal + slope.Transposed() * slope;
    gradient = gradient + slope.Transposed() * (whitening * (moved - match.target));
  }
  constexpr double kDamping = 1e-9;  // For matches on a line.
  for (int i = 0; i < 7; ++i) normal(i, i) += normal(i, i) > 0 ? kDamping * normal(i, i) : 1;
  InvertSymmetric(7, normal.entries);
  const Vector<double, 7> step = -(normal * gradient);
  move.to = {move.to.translation + Point::Load(step.entries),
             SO3<double>::Exp(Point::Load(step.entries + 3)) * move.to.rotation};
  move.scale *= std::exp(step[6]);
  return move;
}

}  // namespace

double TypicalDistance(const std::vector<Match>& matches, const Similarity& move) {
  std::vector<double> distances;
  distances.reserve(matches.size());
  for (const Match& match : matches) distances.push_back(match.Distance(move));
  // Three matches cannot outvote one another.
  if (matches.size() <= 3 && !matches.empty()) {
    return *std::max_element(distances.begin(), distances.end());
  }
  return Median(distances) * (1 + 2 / (static_cast<double>(matches.size()) - 2));
}

Similarity FitMedian(const std::vector<Match>& matches, bool with_scale) {
  // If half are wrong, no triple of so many is right once in 10^11.
  constexpr int kTriples = 200;
  constexpr size_t kMaxJudges = 512;
  const auto evenly = [](const Match&) { return 1.0; };
  Similarity best = Fit(matches, {}, with_scale, evenly);
  if (matches.size() <= 3) return best;
  std::minstd_rand random;
  const auto draw = [&] { return matches[random() % matches.size()]; };
  std::vector<Match> judges = matches;
  if (judges.size() > kMaxJudges) {
    judges.resize(kMaxJudges);
    std::generate(judges.begin(), judges.end(), draw);
  }
  double least = TypicalDistance(judges, best);
  for (int trial = 0; trial < kTriples; ++trial) {
    const Similarity candidate = Fit({draw(), draw(), draw()}, best, with_scale, evenly);
    if (const double distance = TypicalDistance(judges, candidate); distance < least) {
      least = distance;
      best = candidate;
    }
  }
  return best;
}

Similarity Refit(const std::vector<Match>& matches, const Similarity& start, bool with_scale) {
  constexpr int kRounds = 20;
  Similarity similarity = start;
  const bool round_errors = std::none_of(matches.begin(), matches.end(), [](const Match& match) {
    return match.whitening.has_value();
  });
  if (!round_errors) {  // The same motion, but about a point within the scene.
    similarity.from.translation = matches[0].centre;
    similarity.to.translation = start(matches[0].centre);
  }
  // The closed form holds only where errors are alike in all directions.
  for (int round = 0; round < kRounds; ++round) {
    if (round_errors) {
      similarity = Fit(matches, similarity, with_scale,
                       [&](const Match& match) { return WeightOf(match, similarity); });
      continue;
    }
    const Similarity next = Improve(matches, similarity, with_scale);
    if (!(CostOf(matches, next) < CostOf(matches, similarity))) break;
    similarity = next;
  }
  return similarity;
}

}  // namespace piazzi::internal::colmap
