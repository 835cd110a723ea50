#include "problems/bundle_adjustment/colmap/priors.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/files/text.h"
#include "base/guard.h"
#include "problems/bundle_adjustment/colmap/geographic.h"
#include "problems/bundle_adjustment/colmap/residuals.h"

namespace piazzi::internal::colmap {
namespace {

// The default loss is Cauchy's. Its scale is the larger of so many standard deviations and so many
// typical distances, which agree if the stated sigma is right. So priors still bend a model that
// has drifted, and a sigma that is too small rejects nothing.
constexpr double kMinLossScale = 4, kLossScale = 2.5;
// A prior is rejected beyond the larger of these, in the same two units. The errors of real
// receivers have long tails: the worst of a survey are 5 times the median.
constexpr double kMinRejection = 8, kRejection = 6;

Loss DefaultLoss(double typical_distance) {
  return {LossKind::kCauchy, std::clamp(kLossScale * typical_distance, kMinLossScale, 1e100)};
}

// The standard deviation, in radians, of the model's turn about the line that the targets are
// closest to.
double RollDeviation(const std::vector<Match>& matches) {
  Point mean{};
  double total = 0;
  for (const Match& match : matches) {
    const double weight = 1 / (match.sigma * match.sigma);
    mean = mean + (weight / (total += weight)) * (match.centre - mean);
  }
  Matrix<double, 3, 3> scatter{};
  Point axis{};
  for (const Match& match : matches) {
    const Point offset = (1 / match.sigma) * (match.centre - mean);
    scatter = scatter + offset * offset.Transposed();
    if (Length(offset) > Length(axis)) axis = offset;
  }
  constexpr int kPowerSteps = 8;
  if (Length(axis) == 0) return HUGE_VAL;
  for (int step = 0; step < kPowerSteps; ++step) axis = scatter * ((1 / Length(axis)) * axis);
  return 1 / std::sqrt(std::max(scatter(0, 0) + scatter(1, 1) + scatter(2, 2) - Length(axis), 0.0));
}

}  // namespace

void Priors::MakeCartesian(const ColmapModel& model, const Links& links, const Geometry& geometry,
                           ColmapOptions& options, ColmapFindings& findings,
                           std::vector<std::string>& warnings) {
  if (options.priors.empty()) return;
  const std::vector<Match> matches =
      Priors(model, links, options, geometry).Matches(geometry, Which::kWithFix);
  const auto marked = std::count_if(options.priors.begin(), options.priors.end(),
                                    [](const PositionPrior& prior) { return prior.geographic; });
  if (marked > 0 && marked < static_cast<int64_t>(options.priors.size())) {
    throw Failure(InvalidInput("some position priors are geographic, and others are not"));
  }
  PriorCoordinates coordinates =
      std::exchange(options.prior_coordinates, PriorCoordinates::kCartesian);
  if (marked > 0) coordinates = PriorCoordinates::kLatitudeLongitude;
  if (coordinates == PriorCoordinates::kAuto) {
    coordinates = GuessCoordinates(matches);
    if (coordinates == PriorCoordinates::kCartesian && matches.size() <= 3 &&
        CouldBeDegrees(matches)) {
      warnings.emplace_back("the position priors could be degrees, but were taken for lengths");
    }
  }
  if (coordinates == PriorCoordinates::kCartesian) return;
  const auto [latitude, longitude, altitude] =
      findings.origin.emplace(ToEastNorthUp(options.priors, coordinates));
  warnings.push_back(absl::StrFormat(
      "the position priors are %s and altitude (WGS 84); the model is now in metres east, north "
      "and up (ENU) of latitude %.9f, longitude %.9f, altitude %.4f",
      coordinates == PriorCoordinates::kLatitudeLongitude ? "latitude, longitude"
                                                          : "longitude, latitude",
      latitude, longitude, altitude));
}

Priors::Priors(const ColmapModel& model, const Links& links, const ColmapOptions& options,
               const Geometry& geometry)
    : options_(options) {
  if (options.priors.empty()) return;
  std::unordered_map<std::string_view, size_t> images;
  for (size_t i = 0; i < model.images.size(); ++i) {
    if (links.images[i].views > 0) images.emplace(model.images[i].name, i);
  }
  for (const PositionPrior& prior : options.priors) {
    const auto& [x, y, z] = prior.position;
    if (!(std::hypot(x, y, z) <= 1e100) || !(prior.sigma >= 1e-100 && prior.sigma <= 1e100)) {
      throw Failure(InvalidInput("the position prior of " + QuotedName(prior.image_name) +
                                 " needs a finite position, and a sigma above 0"));
    }
    const auto found = images.find(prior.image_name);
    if (found == images.end()) continue;
    given_.push_back(&prior);
    data_.insert(data_.end(), {x, y, z, 1 / prior.sigma});
    poses_.push_back(geometry.PoseOf(links.images[found->second], found->second));
    mounts_.push_back(geometry.MountOf(links.images[found->second]));
  }
  if (empty()) {
    throw Failure(
        InvalidInput("no position prior names an image that has observations; the first names " +
                     QuotedName(options.priors[0].image_name)));
  }
}

Priors::Priors(const ColmapModel& model, const Links& links, const ColmapOptions& options,
               Geometry& geometry, bool moves, bool with_scale)
    : Priors(model, links, options, geometry) {
  if (empty()) return;
  moves_ = moves;
  with_scale_ = with_scale;
  const std::vector<Match> matches = Matches(geometry, Which::kWithFix);
  Similarity move = moves ? FitMedian(matches, with_scale) : Similarity();
  loss_ = options.prior_loss.value_or(DefaultLoss(TypicalDistance(matches, move)));
  if (moves) geometry.Move(Refit(matches, move, loss_, with_scale));
}

// A receiver without a fix repeats one position. If most do, they would outvote the rest, so
// kWithFix leaves out a position that is shared by over a quarter of the priors.
std::vector<Match> Priors::Matches(const Geometry& geometry, Which which) const {
  std::map<std::array<double, 3>, size_t> repeats;
  for (size_t i = 0; which == Which::kWithFix && i < given_.size(); ++i) {
    ++repeats[given_[i]->position];
  }
  std::vector<Match> matches;
  for (size_t i = 0; i < given_.size(); ++i) {
    if (which == Which::kAccepted && IsRejected(i)) continue;
    if (repeats.size() > 4 &&
        repeats[given_[i]->position] > std::max<size_t>(given_.size() / 4, 1)) {
      continue;
    }
    matches.push_back({geometry.Pose(poses_[i]) * geometry.Mount(mounts_[i]).translation,
                       Point::Load(given_[i]->position.data()), given_[i]->sigma});
  }
  return matches;
}

void Priors::AddTo(Problem& problem, const GeometryVariables& variables) const {
  if (empty()) return;
  const Residuals residuals = problem.AddResiduals(CentreError{}, data_, variables.poses.At(poses_),
                                                   variables.mounts.At(mounts_));
  ThrowIfError(problem.TakeError());
  ThrowIfError(problem.SetLoss(residuals, loss_));
}

void Priors::Settle(Geometry& geometry) const {
  if (moves_) geometry.Move(Refit(Matches(geometry, Which::kAccepted), {}, loss_, with_scale_));
}

double Priors::Cost(const Geometry& geometry) const {
  double sum = 0;
  for (const Match& match : Matches(geometry, Which::kAccepted)) {
    sum += loss_(std::pow(match.Distance({}), 2));
  }
  return sum / 2;
}

bool Priors::Review(const Geometry& geometry) {
  if (empty() || options_.prior_loss) return false;
  const double typical = TypicalDistance(Matches(geometry, Which::kWithFix), {});
  const Loss loss = DefaultLoss(typical);
  const std::vector<Match> matches = Matches(geometry, Which::kAll);
  bool changed = loss.scale < loss_.scale / 2;
  for (size_t i = 0; i < matches.size(); ++i) {
    const bool rejected = matches[i].Distance({}) > std::max(kRejection * typical, kMinRejection);
    changed |= rejected != IsRejected(i);
    data_[4 * i + 3] = rejected ? 0 : 1 / matches[i].sigma;
  }
  if (changed) loss_ = loss;
  return changed;
}

void Priors::Report(const Geometry& geometry, ColmapFindings& findings,
                    std::vector<std::string>& warnings) const {
  constexpr size_t kMaxNamed = 20;
  constexpr double kPoorFit = 10, kLooseRoll = 0.05;
  if (empty()) return;
  if (const size_t unused = options_.priors.size() - given_.size(); unused > 0) {
    warnings.push_back(absl::StrCat("position priors of no image that has observations: ", unused));
  }
  const std::vector<Match> matches = Matches(geometry, Which::kAll);
  std::vector<std::string>& rejected = findings.rejected_priors;
  std::string names;
  for (size_t i = 0; i < matches.size(); ++i) {
    if (!IsRejected(i)) continue;
    rejected.push_back(given_[i]->image_name);
    if (rejected.size() > kMaxNamed) continue;
    absl::StrAppendFormat(&names, "%s%s (%.3g away)", names.empty() ? "" : ", ",
                          QuotedName(rejected.back()), matches[i].Distance({}) * matches[i].sigma);
  }
  if (!rejected.empty()) {
    warnings.push_back(absl::StrFormat("rejected %d of %d position priors: %s%s", rejected.size(),
                                       matches.size(), names,
                                       rejected.size() > kMaxNamed ? ", and more" : ""));
  }
  const std::vector<Match> accepted = Matches(geometry, Which::kAccepted);
  if (const double typical = TypicalDistance(accepted, {}); typical > kPoorFit) {
    warnings.push_back(absl::StrFormat(
        "the cameras are typically %.3g standard deviations from their position priors; check the "
        "priors' sigma, their unit and the order of their axes",
        typical));
  }
  if (moves_ && RollDeviation(accepted) > kLooseRoll) {
    warnings.emplace_back(
        "the position priors are too nearly on one line to tell how the model is turned about it");
  }
}

}  // namespace piazzi::internal::colmap
