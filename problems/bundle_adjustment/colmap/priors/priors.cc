#include "problems/bundle_adjustment/colmap/priors/priors.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/files/text.h"
#include "base/guard.h"
#include "problems/bundle_adjustment/colmap/priors/geographic.h"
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

// A rig that was measured from the images alone has the model's arbitrary unit. One that was
// calibrated agrees with the priors to a few percent.
bool ContradictScale(const std::vector<Match>& matches) {
  constexpr double kMinChange = 0.1, kClearly = 3;
  if (matches.size() < 3) return false;
  const Similarity scaled = FitMedian(matches, true);
  return std::abs(std::log(scaled.scale)) > kMinChange &&
         TypicalDistance(matches, FitMedian(matches, false)) >
             kClearly * std::max(TypicalDistance(matches, scaled), 1.0);
}

// Of a PositionPrior or a ControlPoint.
template <typename Known>
Match MatchOf(const Known& known, const char* kind, const std::string& name) {
  Match match{{}, Point::Load(known.position.data()), known.sigma};
  bool valid = Length(match.target) <= 1e100;
  if (known.covariance) {
    const auto given = Matrix<double, 3, 3>::Load(known.covariance->data());
    match.sigma = std::sqrt((given(0, 0) + given(1, 1) + given(2, 2)) / 3);
    // The inverse of the Cholesky factor.
    Matrix<double, 3, 3> factor{};
    for (int i = 0; i < 3; ++i) {
      for (int j = 0; j <= i; ++j) {
        double rest = given(i, j);
        for (int k = 0; k < j; ++k) rest -= factor(i, k) * factor(j, k);
        factor(i, j) = i == j ? std::sqrt(rest) : rest / factor(j, j);
        valid &= std::abs(given(i, j) - given(j, i)) <= 1e-6 * match.sigma * match.sigma;
      }
      valid &= factor(i, i) > 1e-7 * std::sqrt(given(i, i));
    }
    Matrix<double, 3, 3>& inverse = match.whitening.emplace(Matrix<double, 3, 3>{});
    for (int j = 0; j < 3; ++j) {
      for (int i = j; i < 3; ++i) {
        double rest = i == j ? 1 : 0;
        for (int k = j; k < i; ++k) rest -= factor(i, k) * inverse(k, j);
        inverse(i, j) = rest / factor(i, i);
      }
    }
  }
  if (valid && match.sigma >= 1e-100 && match.sigma <= 1e100) return match;
  throw Failure(InvalidInput(absl::StrCat(
      kind, " ", QuotedName(name), " needs a finite position, and ",
      known.covariance ? "a symmetric, positive definite covariance" : "a sigma above 0")));
}

}  // namespace

void Priors::MakeCartesian(const ColmapModel& model, const Links& links, const Geometry& geometry,
                           ColmapOptions& options, ColmapFindings& findings,
                           std::vector<std::string>& warnings) {
  if (options.priors.empty() && options.control_points.empty()) return;
  const std::vector<Match> matches =
      Priors(model, links, options, geometry).AllMatches(geometry, Which::kWithFix);
  std::vector<PositionPrior> all = options.priors;
  for (const ControlPoint& control : options.control_points) {
    all.push_back({control.name, control.position, control.sigma, control.geographic});
  }
  const auto marked = std::count_if(all.begin(), all.end(),
                                    [](const PositionPrior& prior) { return prior.geographic; });
  if (marked > 0 && marked < static_cast<int64_t>(all.size())) {
    throw Failure(InvalidInput(
        options.control_points.empty()
            ? "some position priors are geographic, and others are not"
            : "some position priors or control points are marked as degrees, and others are not"));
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
      findings.origin.emplace(ToEastNorthUp(all, coordinates));
  const PositionPrior* converted = all.data();
  const auto take = [&](auto& known) {
    known.position = converted++->position;
    known.geographic = false;
  };
  std::for_each(options.priors.begin(), options.priors.end(), take);
  std::for_each(options.control_points.begin(), options.control_points.end(), take);
  warnings.push_back(
      absl::StrFormat("the %s are %s and altitude (WGS 84); the model is now in metres east, north "
                      "and up (ENU) of latitude %.9f, longitude %.9f, altitude %.4f",
                      options.priors.empty() ? "control points" : "position priors",
                      coordinates == PriorCoordinates::kLatitudeLongitude ? "latitude, longitude"
                                                                          : "longitude, latitude",
                      latitude, longitude, altitude));
}

void Priors::Set::Add(const std::string& name, const Match& match, int32_t variable) {
  names.push_back(&name);
  matches.push_back(match);
  variables.push_back(variable);
  rejected.push_back(false);
  data.resize(data.size() + kPriorData);
  match.target.Store(&data[data.size() - kPriorData]);
  SetRejected(names.size() - 1, false);
}

void Priors::Set::SetRejected(size_t i, bool is_rejected) {
  rejected[i] = is_rejected;
  ((is_rejected ? 0.0 : 1.0) * matches[i].Whitening()).Store(&data[kPriorData * i + 3]);
}

Priors::Priors(const ColmapModel& model, const Links& links, const ColmapOptions& options,
               const Geometry& geometry)
    : options_(options) {
  std::unordered_map<std::string_view, size_t> images;
  for (size_t i = 0; i < model.images.size() && !options.priors.empty(); ++i) {
    if (links.images[i].views > 0) images.emplace(model.images[i].name, i);
  }
  for (const PositionPrior& prior : options.priors) {
    const Match match = MatchOf(prior, "the position prior of", prior.image_name);
    const auto found = images.find(prior.image_name);
    if (found == images.end()) continue;
    const ImageLinks& link = links.images[found->second];
    sets_[kCentres].Add(prior.image_name, match, geometry.PoseOf(link, found->second));
    mounts_.push_back(geometry.MountOf(link));
  }
  if (!options.priors.empty() && empty()) {
    throw Failure(
        InvalidInput("no position prior names an image that has observations; the first names " +
                     QuotedName(options.priors[0].image_name)));
  }
  std::vector<uint64_t> ids;
  for (const ControlPoint& control : options.control_points) ids.push_back(*control.point_id);
  const std::vector<int32_t> points = FindPoints(model, ids);
  for (size_t i = 0; i < points.size(); ++i) {
    const ControlPoint& control = options.control_points[i];
    const Match match = MatchOf(control, "the control point", control.name);
    if (points[i] < 0 || links.Track(points[i]).size() == 0) continue;
    sets_[kControl].Add(control.name, match, points[i]);
  }
}

Priors::Priors(const ColmapModel& model, const Links& links, const ColmapOptions& options,
               Geometry& geometry, bool moves, bool with_scale)
    : Priors(model, links, options, geometry) {
  if (empty()) return;
  moves_ = moves;
  const std::vector<Match> matches[] = {Matches(geometry, kCentres, Which::kWithFix),
                                        Matches(geometry, kControl, Which::kWithFix)};
  const Kind leading = matches[kCentres].size() < 3 && matches[kControl].size() >= 3 ? kControl
                       : matches[kCentres].empty()                                   ? kControl
                                                                                     : kCentres;
  scales_rigs_ = moves && !with_scale && ContradictScale(matches[leading]);
  with_scale_ = with_scale || scales_rigs_;
  // A model would bend to a wrong control point, so these are judged before it can.
  if (matches[kControl].size() > 3 && !options.prior_loss) {
    Reject(geometry, kControl, FitMedian(matches[kControl], with_scale_));
  }
  const Similarity move = moves ? FitMedian(matches[leading], with_scale_) : Similarity();
  for (const Kind kind : {kCentres, kControl}) {
    if (sets_[kind].empty()) continue;
    sets_[kind].loss =
        options.prior_loss.value_or(DefaultLoss(TypicalDistance(matches[kind], move)));
  }
  if (moves) geometry.Move(Refit(AllMatches(geometry, Which::kWithFix), move, with_scale_));
}

// A receiver without a fix repeats one position. If most do, they would outvote the rest, so
// kWithFix leaves out a position that is shared by over a quarter of the priors.
std::vector<Match> Priors::Matches(const Geometry& geometry, Kind kind, Which which) const {
  const Set& set = sets_[kind];
  const auto key = [&](size_t i) {
    const Point& target = set.matches[i].target;
    return std::array{target[0], target[1], target[2]};
  };
  const size_t count = set.matches.size();
  std::map<std::array<double, 3>, size_t> repeats;
  for (size_t i = 0; which == Which::kWithFix && i < count; ++i) ++repeats[key(i)];
  std::vector<Match> matches;
  for (size_t i = 0; i < count; ++i) {
    if (which == Which::kAccepted && set.rejected[i]) continue;
    if (repeats.size() > 4 && repeats[key(i)] > std::max<size_t>(count / 4, 1)) continue;
    Match& match = matches.emplace_back(set.matches[i]);
    match.loss = set.loss;
    match.centre = kind == kControl
                       ? geometry.Position(set.variables[i])
                       : geometry.Pose(set.variables[i]) * geometry.Mount(mounts_[i]).translation;
  }
  return matches;
}

std::vector<Match> Priors::AllMatches(const Geometry& geometry, Which which) const {
  std::vector<Match> matches = Matches(geometry, kCentres, which);
  for (const Match& match : Matches(geometry, kControl, Which::kAccepted)) matches.push_back(match);
  return matches;
}

void Priors::AddTo(Problem& problem, const GeometryVariables& variables, Range points,
                   bool cameras) {
  const auto finish = [&](const Residuals& residuals, Kind kind) {
    ThrowIfError(problem.TakeError());
    ThrowIfError(problem.SetLoss(residuals, sets_[kind].loss));
  };
  if (cameras && !sets_[kCentres].empty()) {
    finish(problem.AddResiduals(CentreError{}, data(), variables.poses.At(poses()),
                                variables.mounts.At(mounts_)),
           kCentres);
  }
  const Set& control = sets_[kControl];
  own_data_.clear();
  own_points_.clear();
  for (size_t i = 0; i < control.variables.size(); ++i) {
    if (control.variables[i] < points.begin || control.variables[i] >= points.end) continue;
    own_points_.push_back(static_cast<int32_t>(control.variables[i] - points.begin));
    const double* prior = &control.data[kPriorData * i];
    own_data_.insert(own_data_.end(), prior, prior + kPriorData);
  }
  if (own_points_.empty()) return;
  finish(problem.AddResiduals(PointError{}, own_data_, variables.points.At(own_points_)), kControl);
}

void Priors::Settle(Geometry& geometry) const {
  if (moves_) geometry.Move(Refit(AllMatches(geometry, Which::kAccepted), {}, with_scale_));
}

double Priors::Cost(const Geometry& geometry) const {
  double sum = 0;
  for (const Match& match : AllMatches(geometry, Which::kAccepted)) sum += match.Cost({});
  return sum;
}

bool Priors::Reject(const Geometry& geometry, Kind kind, const Similarity& move) {
  Set& set = sets_[kind];
  const double typical = TypicalDistance(Matches(geometry, kind, Which::kWithFix), move);
  const std::vector<Match> matches = Matches(geometry, kind, Which::kAll);
  bool changed = false;
  for (size_t i = 0; i < matches.size(); ++i) {
    const bool rejected = matches[i].Distance(move) > std::max(kRejection * typical, kMinRejection);
    changed |= rejected != set.rejected[i];
    set.SetRejected(i, rejected);
  }
  return changed;
}

bool Priors::Review(const Geometry& geometry) {
  bool any = false;
  for (const Kind kind : {kCentres, kControl}) {
    if (sets_[kind].empty() || options_.prior_loss) continue;
    const Loss loss = DefaultLoss(TypicalDistance(Matches(geometry, kind, Which::kWithFix), {}));
    if (!Reject(geometry, kind, {}) && loss.scale >= sets_[kind].loss.scale / 2) continue;
    sets_[kind].loss = loss;
    any = true;
  }
  return any;
}

void Priors::ReportSet(const Geometry& geometry, Kind kind, std::vector<std::string>& rejected,
                       std::vector<std::string>& warnings) const {
  constexpr size_t kMaxNamed = 20;
  constexpr double kPoorFit = 10;
  const Set& set = sets_[kind];
  if (set.empty()) return;
  const std::vector<Match> matches = Matches(geometry, kind, Which::kAll);
  std::string names;
  for (size_t i = 0; i < matches.size(); ++i) {
    if (!set.rejected[i]) continue;
    rejected.push_back(*set.names[i]);
    if (rejected.size() > kMaxNamed) continue;
    absl::StrAppendFormat(&names, "%s%s (%.3g away)", names.empty() ? "" : ", ",
                          QuotedName(rejected.back()),
                          Length(matches[i].centre - matches[i].target));
  }
  if (!rejected.empty()) {
    warnings.push_back(absl::StrFormat("rejected %d of %d %s: %s%s", rejected.size(),
                                       matches.size(),
                                       kind == kControl ? "control points" : "position priors",
                                       names, rejected.size() > kMaxNamed ? ", and more" : ""));
  }
  const double typical = TypicalDistance(Matches(geometry, kind, Which::kAccepted), {});
  if (typical <= kPoorFit) return;
  warnings.push_back(absl::StrFormat(
      "the %s are typically %.3g standard deviations from their %s' sigma, their unit and the "
      "order "
      "of their axes",
      kind == kControl ? "control points" : "cameras", typical,
      kind == kControl ? "positions; check the points" : "position priors; check the priors"));
}

void Priors::Report(const Geometry& geometry, ColmapFindings& findings,
                    std::vector<std::string>& warnings) const {
  constexpr double kLooseRoll = 0.05;
  const Set& control = sets_[kControl];
  if (const size_t unused = options_.priors.size() - poses().size(); unused > 0) {
    warnings.push_back(absl::StrCat("position priors of no image that has observations: ", unused));
  }
  if (const size_t unused = options_.control_points.size() - control.names.size(); unused > 0) {
    warnings.push_back(absl::StrCat("control points that have no observations: ", unused));
  }
  std::vector<std::string> rejected_controls;
  ReportSet(geometry, kCentres, findings.rejected_priors, warnings);
  ReportSet(geometry, kControl, rejected_controls, warnings);
  for (size_t i = 0; i < control.names.size(); ++i) {
    const Point offset = geometry.Position(control.variables[i]) - control.matches[i].target;
    findings.control_errors.push_back(
        {*control.names[i], {offset[0], offset[1], offset[2]}, control.rejected[i]});
  }
  if (moves_ && RollDeviation(AllMatches(geometry, Which::kAccepted)) > kLooseRoll) {
    warnings.push_back(
        absl::StrCat("the ", poses().empty() ? "control points" : "position priors",
                     " are too nearly on one line to tell how the model is turned about it"));
  }
}

}  // namespace piazzi::internal::colmap
