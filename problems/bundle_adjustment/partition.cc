#include "problems/bundle_adjustment/partition.h"

#include <algorithm>
#include <numeric>

#include "base/collectives.h"
#include "base/fingerprint.h"
#include "base/stacked_bytes.h"

namespace piazzi::internal {
namespace {

// An observation on its way, with its place and its point's in the whole scene.
struct Record {
  int64_t place;
  int32_t camera, point;
  double x, y;
};

std::vector<Range> EvenParts(int64_t count, int parts) {
  std::vector<Range> ranges(parts);
  for (int part = 0; part < parts; ++part) ranges[part] = Range{0, count}.Part(part, parts);
  return ranges;
}

int64_t HolderOf(const std::vector<Range>& parts, int64_t item) {
  const auto before = [item](Range part) { return part.end <= item; };
  return std::partition_point(parts.begin(), parts.end(), before) - parts.begin();
}

// Packs each observation for the rank whose part holds its `key`.
template <typename Key>
std::vector<std::vector<Record>> Pack(const Ranks& ranks, const BalScene& scene,
                                      int64_t first_point, const std::vector<Range>& parts,
                                      Key Record::*key) {
  const int64_t first = ranks.Stack(scene.observation_count())[ranks.rank()].begin;
  const auto record = [&](int64_t i) {
    return Record{scene.places.empty() ? first + i : scene.places[i], scene.camera_indices[i],
                  static_cast<int32_t>(first_point + scene.point_indices[i]), scene.pixels[2 * i],
                  scene.pixels[2 * i + 1]};
  };
  std::vector<size_t> counts(parts.size());
  for (int64_t i = 0; i < scene.observation_count(); ++i) ++counts[HolderOf(parts, record(i).*key)];
  std::vector<std::vector<Record>> messages(parts.size());
  for (size_t part = 0; part < parts.size(); ++part) messages[part].reserve(counts[part]);
  for (int64_t i = 0; i < scene.observation_count(); ++i) {
    const Record next = record(i);
    messages[HolderOf(parts, next.*key)].push_back(next);
  }
  return messages;
}

void Unpack(Span<const Record> records, int64_t first_point, BalScene& scene) {
  scene.places.resize(records.size());
  scene.camera_indices.resize(records.size());
  scene.point_indices.resize(records.size());
  scene.pixels.resize(2 * records.size());
  for (int64_t i = 0; i < records.size(); ++i) {
    scene.places[i] = static_cast<int32_t>(records[i].place);
    scene.camera_indices[i] = records[i].camera;
    scene.point_indices[i] = static_cast<int32_t>(records[i].point - first_point);
    scene.pixels[2 * i] = records[i].x;
    scene.pixels[2 * i + 1] = records[i].y;
  }
}

// A caller who has added or removed observations has lost their places.
void CheckPlaces(const BalScene& partition, int64_t total) {
  const bool within = std::all_of(partition.places.begin(), partition.places.end(),
                                  [total](int32_t place) { return place >= 0 && place < total; });
  if (partition.places.empty() ||
      (partition.places.size() == partition.camera_indices.size() && within))
    return;
  throw Failure(InvalidInput("the places do not match the observations; clear them on all ranks"));
}

}  // namespace

// A point costs about as much time and memory as one observation.
std::vector<Range> DividePoints(const Ranks& ranks, int64_t points, Span<const int32_t> indices) {
  constexpr int64_t kBucketsPerRank = 1024;
  const int64_t width = std::max<int64_t>(DivideUp(points, kBucketsPerRank * ranks.size()), 1);
  std::vector<double> load(DivideUp(points, width));
  for (const int32_t point : indices) ++load[point / width];
  ranks.Sum(load.data(), static_cast<int64_t>(load.size()));
  for (double& bucket : load) bucket += static_cast<double>(width);
  std::partial_sum(load.begin(), load.end(), load.begin());
  std::vector<Range> parts(ranks.size());
  for (int rank = 0; rank < ranks.size() && points > 0; ++rank) {
    const double reached = load.back() * (rank + 1) / ranks.size();
    const int64_t buckets = std::upper_bound(load.begin(), load.end(), reached) - load.begin();
    parts[rank] = {rank == 0 ? 0 : parts[rank - 1].end, std::min(buckets * width, points)};
  }
  parts.back().end = points;
  return parts;
}

void MakePartition(const Ranks& ranks, BalScene& scene) {
  const auto camera_values = static_cast<int64_t>(scene.cameras.size());
  ranks.RequireSame(Fingerprint().AddArray(scene.cameras.data(), camera_values).value(),
                    "cameras in its file");
  const std::vector<Range> read = ranks.Stack(scene.point_count());
  const std::vector<Range> parts = DividePoints(ranks, read.back().end, scene.point_indices);
  const Range held = read[ranks.rank()];
  std::vector<std::vector<double>> points(ranks.size());
  for (int rank = 0; rank < ranks.size(); ++rank) {
    const Range common = Intersection(held, parts[rank]);
    if (common.size() == 0) continue;
    const auto first = scene.points.begin() + 3 * (common.begin - held.begin);
    points[rank].assign(first, first + 3 * common.size());
  }
  std::vector<std::vector<Record>> messages = Pack(ranks, scene, 0, parts, &Record::point);
  scene = {std::move(scene.cameras), {}, {}, {}, {}};
  scene.points = AllToAll(ranks, std::move(points));
  const std::vector<Record> records = AllToAll(ranks, std::move(messages));
  Unpack(records, parts[ranks.rank()].begin, scene);
}

void GatherObservations(const Ranks& ranks, const BalScene& partition,
                        FunctionRef<void(const BalScene&)> visit) {
  const int64_t total = ranks.Sum(partition.observation_count());
  const int64_t first_point = ranks.Stack(partition.point_count())[ranks.rank()].begin;
  CheckPlaces(partition, total);
  std::vector<Record> records = AllToAll(
      ranks, Pack(ranks, partition, first_point, EvenParts(total, ranks.size()), &Record::place));
  const auto earlier = [](const Record& a, const Record& b) { return a.place < b.place; };
  if (!std::is_sorted(records.begin(), records.end(), earlier)) {
    std::sort(records.begin(), records.end(), earlier);
  }

  constexpr int64_t kBytes = sizeof(Record);
  const StackedBytes stack(ranks, static_cast<int64_t>(records.size()) * kBytes);
  stack.Serve(records.data(), [&](StackedBytes::Copy fetch) {
    BalScene piece;
    stack.ForPieces([&](Range bytes, char* buffer) {
      fetch(bytes, buffer);
      Unpack({reinterpret_cast<const Record*>(buffer), bytes.size() / kBytes}, 0, piece);
      visit(piece);
    });
  });
}

}  // namespace piazzi::internal
