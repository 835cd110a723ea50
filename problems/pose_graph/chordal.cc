#include "problems/pose_graph/chordal.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <type_traits>

#include "linear_solvers/cholesky/clique_pattern.h"
#include "linear_solvers/cholesky/sparse_cholesky.h"
#include "piazzi/math/lie_groups.h"
#include "problems/pose_graph/factors.h"
#include "problems/pose_graph/information.h"
#include "problems/pose_graph/outliers/headings.h"
#include "solver/planning/factor_placement.h"

namespace piazzi::internal {
namespace {

// Every edge weighs at least this share of the mean, so that none leaves an unknown undetermined.
constexpr double kMinWeight = 1e-8;

SO2<double> NearestRotation(const Matrix<double, 2, 2>& m) {
  return {std::atan2(m(1, 0) - m(0, 1), m(0, 0) + m(1, 1))};
}

// The quaternion that maximises trace(R' m) is the leading eigenvector of Davenport's matrix.
// Shifted to be semidefinite, that matrix tends to a multiple of q q' when it is squared
// repeatedly.
SO3<double> NearestRotation(Matrix<double, 3, 3> m) {
  double largest = 0;
  for (const double entry : m.entries) largest = std::max(largest, std::abs(entry));
  if (!std::isnormal(largest)) return SO3<double>::Identity();
  m = (1 / largest) * m;
  const auto flat = Vector<double, 9>::Load(m.entries);
  const double trace = m(0, 0) + m(1, 1) + m(2, 2), shift = std::sqrt(3 * Dot(flat, flat));
  const Vector<double, 3> skew{m(2, 1) - m(1, 2), m(0, 2) - m(2, 0), m(1, 0) - m(0, 1)};
  Matrix<double, 4, 4> power;
  power.SetBlock(0, 0, m + m.Transposed() + (shift - trace) * Matrix<double, 3, 3>::Identity());
  power.SetBlock(0, 3, skew);
  power.SetBlock(3, 0, skew.Transposed());
  power(3, 3) = shift + trace;
  for (int step = 0; step < 12; ++step) {
    power = (1 / (power(0, 0) + power(1, 1) + power(2, 2) + power(3, 3))) * power;
    power = power * power;
  }
  int best = 0;
  for (int i = 1; i < 4; ++i) best = power(i, i) > power(best, best) ? i : best;
  return SO3<double>::Load(&power(best, 0));
}

// For the poses of one dimension N, and their landmarks. Both problems have an unknown of N rows
// for each free vertex, so they share one analysis.
template <typename Pose>
class Chordal {
  static constexpr int N = Pose::kSpace;
  static constexpr VertexKind kPose = N == 2 ? VertexKind::kPose2 : VertexKind::kPose3;
  using Square = Matrix<double, N, N>;
  using Point = Vector<double, N>;

 public:
  Chordal(const PoseGraph& graph, const std::vector<bool>& used, Vertices& vertices)
      : vertices_(vertices), unknown_(vertices.size(), -1) {
    if (std::none_of(vertices.begin(), vertices.end(), [](auto& v) { return v.kind == kPose; })) {
      return;
    }
    std::vector<bool> between_poses = used, seen(vertices.size());
    for (size_t i = 0; i < graph.edges.size(); ++i) {
      const PoseGraph::Edge& edge = graph.edges[i];
      between_poses[i] = used[i] && IsPose(edge.to);
      if (!used[i] || !IsPose(edge.from)) continue;
      edges_.push_back(&edge);
      seen[edge.from] = seen[edge.to] = true;
    }
    const std::vector<bool> anchors = FindAnchors(graph, used);
    constant_ = between_poses == used ? anchors : FindAnchors(graph, between_poses);
    for (int32_t v = 0; v < static_cast<int32_t>(vertices.size()); ++v) {
      if (!seen[v] || anchors[v]) continue;
      unknown_[v] = static_cast<int32_t>(free_.size());
      free_.push_back(v);
    }
  }

  void Run(Context& context, Device device, KnownOrder& order) {
    if (free_.empty()) return;
    const auto count = static_cast<int64_t>(edges_.size());
    const IndexLists ends(count, [&](const auto& add) {
      for (int64_t i = 0; i < count; ++i) {
        for (const int32_t v : {edges_[i]->from, edges_[i]->to}) add(i, unknown_[v]);
      }
    });
    pattern_ = PatternOfCliques(context.host().threads(), std::vector<int>(free_.size(), N), ends);
    const SparseAnalysis analysis = AnalyzePattern(
        pattern_.view(), FillOrdering::kAuto, FactorForm::kSimplicial, &context.host().threads());
    // The solve that follows factors larger blocks of the same pattern, and would open a GPU
    // anyway.
    constexpr double kFactorizations = 30;
    const FactorPlacement place = PlaceFactor(context, device, pattern_, analysis, kFactorizations);
    cholesky_ = MakeSparseCholesky(context.host(), pattern_.view(), analysis,
                                   FactorPrecision::kDouble, place.backend);
    order.ordering = analysis.ordering;
    for (const int32_t block : analysis.block_at) order.block_at.push_back(free_[block]);
    SolveRotations();
    if (N == 2 && LandmarksTurnPoses())
      FitHeadings(edges_, unknown_, constant_, context, vertices_);
    SolvePositions();
  }

 private:
  bool IsPose(int32_t vertex) const { return vertices_[vertex].kind == kPose; }
  Square RotationOf(const std::array<double, 7>& pose) const {
    return Pose::Load(pose.data()).rotation.ToMatrix();
  }

  // Whether sightings are all that orients some poses, or tie them to fixed places.
  bool LandmarksTurnPoses() const {
    return std::any_of(free_.begin(), free_.end(),
                       [&](int32_t v) { return IsPose(v) && constant_[v]; }) ||
           std::any_of(edges_.begin(), edges_.end(), [&](const PoseGraph::Edge* edge) {
             return !IsPose(edge->to) && vertices_[edge->to].fixed;
           });
  }

  // The unknowns are the transposed rotations X, and an edge asks for X_to = Z' X_from.
  void SolveRotations() {
    Clear(N);
    const double floor = WeightFloor(N);
    const auto turned = [this](int32_t v) { return constant_[v] ? -1 : unknown_[v]; };
    const auto known = [this](int32_t v) {
      return constant_[v] ? RotationOf(vertices_[v].value).Transposed() : Square{};
    };
    for (const PoseGraph::Edge* edge : edges_) {
      if (!IsPose(edge->to)) continue;
      const Square map = RotationOf(edge->measurement).Transposed();
      AddEdge(turned(edge->from), turned(edge->to), map,
              (MeanWeight(*edge, N) + floor) * Square::Identity(),
              known(edge->to) - map * known(edge->from));
    }
    for (const int32_t v : free_) {
      if (constant_[v]) AddBlock(unknown_[v], unknown_[v], Square::Identity());
    }
    if (!Solve()) return;
    for (const int32_t v : free_) {
      if (constant_[v]) continue;
      Square rotation;
      for (int row = 0; row < N; ++row) rotation.SetBlock(row, 0, Side(row, v).Transposed());
      NearestRotation(rotation).Store(&vertices_[v].value[N]);
    }
  }

  // The unknowns are corrections, which stay small wherever the origin is.
  void SolvePositions() {
    Clear(1);
    const double floor = WeightFloor(0);
    for (const PoseGraph::Edge* edge : edges_) {
      const Pose from = Pose::Load(vertices_[edge->from].value.data());
      const Point error = Point::Load(vertices_[edge->to].value.data()) - from.translation -
                          from.rotation * Point::Load(edge->measurement.data());
      Square frame = from.rotation.ToMatrix();
      if (IsPose(edge->to)) frame = frame * RotationOf(edge->measurement);
      const Square root = PositionRoot(*edge) * frame.Transposed();
      AddEdge(unknown_[edge->from], unknown_[edge->to], Square::Identity(),
              root.Transposed() * root + floor * Square::Identity(), error);
    }
    if (!Solve()) return;
    for (const int32_t v : free_) {
      double* position = vertices_[v].value.data();
      (Point::Load(position) + Side(0, v)).Store(position);
    }
  }

  // The packed upper triangle's diagonal entry in this row.
  const double* InformationRow(const PoseGraph::Edge& edge, int row) const {
    const int size = Traits(vertices_[edge.to].kind).error_size;
    return &edge.information[row * size - row * (row - 1) / 2];
  }

  // The information of the position (from row 0) or the rotation (from row N), as one number: the
  // inverse of the mean variance.
  double MeanWeight(const PoseGraph::Edge& edge, int first) const {
    const int end = first == 0 ? N : Traits(vertices_[edge.to].kind).error_size;
    double variance = 0;
    for (int row = first; row < end; ++row) variance += 1 / std::abs(*InformationRow(edge, row));
    return end > first ? (end - first) / variance : 0;
  }

  double WeightFloor(int first) const {
    double sum = 0;
    for (const PoseGraph::Edge* edge : edges_) sum += MeanWeight(*edge, first);
    return sum > 0 ? kMinWeight * sum / static_cast<double>(edges_.size()) : kMinWeight;
  }

  Square PositionRoot(const PoseGraph::Edge& edge) const {
    double information[N * N], packed[N * N];
    for (int row = 0, k = 0; row < N; k += N - row, ++row) {
      std::copy_n(InformationRow(edge, row), N - row, information + k);
    }
    SquareRootOfInformation(information, N, packed);
    Square root{};
    for (int row = 0, k = 0; row < N; k += N - row, ++row) {
      std::copy_n(packed + k, N - row, &root(row, row));
    }
    return root;
  }

  void Clear(int sides) {
    matrix_.assign(pattern_.value_count(), 0.0);
    sides_.assign(sides, std::vector<Point>(free_.size()));
  }

  Point& Side(int side, int32_t vertex) { return sides_[side][unknown_[vertex]]; }

  // Adds the term e' weight e, with e = error + x_to - map x_from, for each column of `error`.
  template <int kSides>
  void AddEdge(int32_t from, int32_t to, const Square& map, const Square& weight,
               const Matrix<double, N, kSides>& error) {
    const Square cross = weight * map;
    if (to >= 0) AddBlock(to, to, weight);
    if (from >= 0) AddBlock(from, from, map.Transposed() * cross);
    if (from >= 0 && to > from) AddBlock(to, from, -cross);
    if (to >= 0 && from > to) AddBlock(from, to, -cross.Transposed());
    const Matrix<double, kSides, N> columns = error.Transposed();
    for (int side = 0; side < kSides; ++side) {
      const Point column = Point::Load(&columns(side, 0));
      if (to >= 0) sides_[side][to] = sides_[side][to] - weight * column;
      if (from >= 0) sides_[side][from] = sides_[side][from] + cross.Transposed() * column;
    }
  }

  void AddBlock(int32_t row, int32_t column, const Square& block) {
    double* values = &matrix_[pattern_.view().Find(row, column)];
    for (int i = 0; i < N * N; ++i) values[i / N * PaddedWidth(N) + i % N] += block[i];
  }

  // Replaces the right-hand sides by the solutions.
  bool Solve() {
    constexpr double kShift = 1e-10;
    if (!cholesky_->Factor(matrix_.data(), 0) && !cholesky_->Factor(matrix_.data(), kShift)) {
      return false;
    }
    for (std::vector<Point>& side : sides_) {
      const std::vector<Point> right = side;
      cholesky_->Solve(right[0].entries, side[0].entries);
    }
    return true;
  }

  Vertices& vertices_;
  std::vector<const PoseGraph::Edge*> edges_;
  std::vector<int32_t> unknown_, free_;  // Of each vertex, or -1; and the other way round.
  // Those whose rotation the first problem leaves alone: the anchors of the poses, and landmarks.
  std::vector<bool> constant_;
  BlockPattern pattern_;
  std::unique_ptr<Factorization> cholesky_;
  std::vector<double> matrix_;
  std::vector<std::vector<Point>> sides_;
};

// Moves each connected part that has priors, and no fixed vertex, as one body to meet them.
template <typename Pose>
void MeetPriors(const PoseGraph& graph, DisjointSets& parts, Vertices& vertices) {
  constexpr int N = Pose::kSpace;
  using Point = Vector<double, N>;
  struct Sums {
    double count = 0;
    Point first_place{}, first_goal{}, places{}, goals{};  // The origin may be very far away.
    Matrix<double, N, N> turn{};
  };
  std::map<int32_t, Sums> sums;
  for (const PoseGraph::Factor& factor : graph.factors) {
    const PoseGraph::Vertex& vertex = vertices[factor.to];
    if (factor.from >= 0 || Traits(vertex.kind).space != N) continue;
    Sums& own = sums[parts.Find(factor.to)];
    Point place = Point::Load(vertex.value.data());
    const Point goal = Point::Load(factor.measurement.data());
    if (factor.type == FactorType::kPrior) {
      const Pose sensor = Pose::Load(vertex.value.data()) *
                          Pose::Load(OffsetOf(graph, factor.to_offset, vertex.kind).data());
      place = sensor.translation;
      own.turn =
          own.turn +
          (Pose::Load(factor.measurement.data()).rotation * sensor.rotation.Inverse()).ToMatrix();
    }
    if (own.count++ == 0) {
      own.first_place = place;
      own.first_goal = goal;
    }
    own.places = own.places + (place - own.first_place);
    own.goals = own.goals + (goal - own.first_goal);
    own.turn = own.turn + (goal - own.first_goal) * (place - own.first_place).Transposed();
  }
  for (size_t v = 0; v < vertices.size(); ++v) {
    if (vertices[v].fixed) sums.erase(parts.Find(static_cast<int32_t>(v)));
  }
  std::map<int32_t, Pose> motions;
  for (const auto& [part, own] : sums) {
    const double share = 1 / own.count;
    const auto rotation = NearestRotation(1e-9 * Matrix<double, N, N>::Identity() + own.turn -
                                          (share * own.goals) * own.places.Transposed());
    motions[part] = {
        own.first_goal + share * own.goals - rotation * (own.first_place + share * own.places),
        rotation};
  }
  for (size_t v = 0; v < vertices.size(); ++v) {
    const auto motion = motions.find(parts.Find(static_cast<int32_t>(v)));
    if (motion == motions.end()) continue;
    double* value = vertices[v].value.data();
    if (IsPoint(vertices[v])) {
      (motion->second * Point::Load(value)).Store(value);
    } else {
      (motion->second * Pose::Load(value)).Store(value);
    }
  }
}

}  // namespace

KnownOrder InitializeChordally(const PoseGraph& graph, const std::vector<bool>& used,
                               Context& context, Vertices& vertices, Device device) {
  if (!graph.factors.empty()) {
    const PoseGraph skeleton = Skeleton(graph);
    std::vector<bool> all_used = used;
    all_used.resize(skeleton.edges.size(), true);
    KnownOrder order = InitializeChordally(skeleton, all_used, context, vertices, device);
    DisjointSets parts(vertices.size());
    for (size_t i = 0; i < all_used.size(); ++i) {
      if (all_used[i]) parts.Join(skeleton.edges[i].from, skeleton.edges[i].to);
    }
    MeetPriors<SE2<double>>(graph, parts, vertices);
    MeetPriors<SE3<double>>(graph, parts, vertices);
    return order;
  }
  KnownOrder order;
  Chordal<SE2<double>>(graph, used, vertices).Run(context, device, order);
  Chordal<SE3<double>>(graph, used, vertices).Run(context, device, order);
  return order;
}

}  // namespace piazzi::internal
