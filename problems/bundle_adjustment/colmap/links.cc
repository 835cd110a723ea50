#include "problems/bundle_adjustment/colmap/links.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>

#include "base/files/text.h"
#include "base/first_error.h"
#include "problems/bundle_adjustment/colmap/camera_models.h"
#include "problems/bundle_adjustment/colmap/files/formats.h"

namespace piazzi::internal::colmap {
namespace {

using Model = ColmapModel;
constexpr size_t kMaxRecords = std::numeric_limits<int32_t>::max();

// Finds records by id: in a table if the ids are small, as they nearly always are, else by search.
class IdIndex {
 public:
  // Returns an id that occurs twice, if there is one.
  template <typename Record>
  std::optional<uint64_t> Build(const std::vector<Record>& records) {
    table_.assign(4 * records.size() + 64, -1);
    for (size_t i = 0; i < records.size(); ++i) {
      const uint64_t id = records[i].id;
      if (id >= table_.size()) {
        large_.emplace_back(id, i);
      } else if (std::exchange(table_[id], static_cast<int32_t>(i)) >= 0) {
        return id;
      }
    }
    std::sort(large_.begin(), large_.end());
    const auto twice = std::adjacent_find(large_.begin(), large_.end(),
                                          [](Entry a, Entry b) { return a.first == b.first; });
    return twice == large_.end() ? std::nullopt : std::optional(twice->first);
  }

  // -1 if there is none.
  int32_t operator[](uint64_t id) const {
    if (id < table_.size()) return table_[id];
    const auto found = std::lower_bound(large_.begin(), large_.end(), Entry(id, 0));
    return found != large_.end() && found->first == id ? found->second : -1;
  }

 private:
  using Entry = std::pair<uint64_t, int32_t>;
  std::vector<int32_t> table_;
  std::vector<Entry> large_;
};

template <typename Values>
bool AllFinite(const Values& values) {
  return std::all_of(values.begin(), values.end(), [](double x) { return std::isfinite(x); });
}

class Linker {
 public:
  Linker(const Model& model, ThreadPool& threads, const std::string& folder)
      : model_(model), threads_(threads), folder_(folder) {}

  Links Run() && {
    for (const Part part : {kCameras, kImages, kRigs, kFrames}) Index(part);
    if (!CountViews()) Index(kPoints);
    for (const Model::Camera& camera : model_.cameras) LinkCamera(camera);
    for (const Model::Image& image : model_.images) LinkImage(image);
    for (const Model::Rig& rig : model_.rigs) CheckRig(rig);
    for (const Model::Frame& frame : model_.frames) LinkFrame(frame);
    LinkTracks();
    CheckImages();
    return std::move(links_);
  }

 private:
  static constexpr const char* kNouns[] = {"camera", "image", "point", "rig", "frame"};

  template <typename... Cause>
  [[noreturn]] void Fail(Part part, uint64_t id, const Cause&... cause) const {
    const char* slash = folder_.empty() || folder_.back() == '/' ? "" : "/";
    throw Failure(InvalidInput(absl::StrCat(folder_, slash, FileName(part, model_.format), ": ",
                                            kNouns[part], " ", id, ": ", cause...)));
  }

  void Index(Part part) {
    VisitPart(model_, part, [&](const auto& records) {
      if (records.size() > kMaxRecords) Fail(part, records.back().id, "there are too many");
      if (const auto id = ids_[part].Build(records)) Fail(part, *id, "its id is used twice");
    });
  }

  // Finds where each run of kPointGrain points has its views. True if the points' ids ascend, which
  // shows without an index that none is used twice.
  bool CountViews() {
    const std::vector<Model::Point>& points = model_.points;
    const auto count = static_cast<int64_t>(points.size());
    std::atomic<bool> ascending = points.size() <= kMaxRecords;
    run_starts_.resize(DivideUp(count, kPointGrain) + 1);
    threads_.ForRanges(count, kPointGrain, [&](Range range) {
      size_t views = 0;
      bool in_order = true;
      for (int64_t i = range.begin; i < range.end; ++i) {
        views += points[i].track.size();
        in_order &= i == 0 || points[i - 1].id < points[i].id;
      }
      run_starts_[range.begin / kPointGrain + 1] = views;
      if (!in_order) ascending = false;
    });
    std::partial_sum(run_starts_.begin(), run_starts_.end(), run_starts_.begin());
    if (run_starts_.back() > kMaxRecords) {
      Fail(kPoints, points.back().id, "there are more than ", kMaxRecords, " observations");
    }
    return ascending;
  }

  // For a reference from the record `id` of `part`.
  int32_t Find(Part target, uint64_t target_id, Part part, uint64_t id) const {
    const int32_t position = ids_[target][target_id];
    if (position < 0) {
      Fail(part, id, "it refers to ", kNouns[target], " ", target_id, ", which is not in ",
           FileName(target, model_.format));
    }
    return position;
  }

  void CheckPose(const Model::Pose& pose, Part part, uint64_t id) const {
    const auto quaternion = Vector<double, 4>::Load(pose.rotation.data());
    if (!std::isnormal(Dot(quaternion, quaternion)) || !AllFinite(pose.translation)) {
      Fail(part, id, "a pose has a zero quaternion, or is not finite");
    }
  }

  void CheckSensorType(Model::SensorType type, Part part, uint64_t id) const {
    if (type != Model::SensorType::kCamera && type != Model::SensorType::kImu) {
      Fail(part, id, "unknown type of sensor ", static_cast<int>(type));
    }
  }

  void LinkCamera(const Model::Camera& camera) {
    const CameraModel* model = FindCameraModel(camera.model);
    if (model == nullptr) Fail(kCameras, camera.id, "unknown model ", Quoted(camera.model));
    if (camera.parameters.size() != static_cast<size_t>(model->parameter_count()) ||
        !AllFinite(camera.parameters)) {
      Fail(kCameras, camera.id, model->name, " needs ", model->parameter_count(),
           " finite parameters");
    }
    links_.centres.push_back(CentreOf(*model, camera.parameters));
  }

  void LinkImage(const Model::Image& image) {
    CheckPose(image.camera_from_world, kImages, image.id);
    links_.images.push_back({Find(kCameras, image.camera_id, kImages, image.id)});
  }

  void CheckRig(const Model::Rig& rig) const {
    for (const Model::Sensor& sensor : rig.sensors) {
      CheckSensorType(sensor.type, kRigs, rig.id);
      if (sensor.sensor_from_rig) CheckPose(*sensor.sensor_from_rig, kRigs, rig.id);
    }
  }

  void LinkFrame(const Model::Frame& frame) {
    CheckPose(frame.rig_from_world, kFrames, frame.id);
    const int32_t rig = Find(kRigs, frame.rig_id, kFrames, frame.id);
    const std::vector<Model::Sensor>& sensors = model_.rigs[rig].sensors;
    for (const Model::Measurement& datum : frame.measurements) {
      CheckSensorType(datum.sensor_type, kFrames, frame.id);
      if (datum.sensor_type != Model::SensorType::kCamera) continue;
      ImageLinks& image = links_.images[Find(kImages, datum.id, kFrames, frame.id)];
      const auto sensor = std::find_if(sensors.begin(), sensors.end(), [&](const auto& candidate) {
        return candidate.type == datum.sensor_type && candidate.id == datum.sensor_id;
      });
      if (sensor == sensors.end() || model_.cameras[image.camera].id != datum.sensor_id) {
        Fail(kFrames, frame.id, "camera ", datum.sensor_id, " must be on rig ", frame.rig_id,
             ", and be the camera of image ", datum.id);
      }
      if (sensor != sensors.begin() && !sensor->sensor_from_rig) {
        Fail(kRigs, frame.rig_id, "camera ", sensor->id, " has images, but no pose on the rig");
      }
      if (image.frame >= 0) Fail(kFrames, frame.id, "image ", datum.id, " already has a frame");
      image.frame = ids_[kFrames][frame.id];
      image.rig = rig;
      image.sensor = static_cast<int32_t>(sensor - sensors.begin());
    }
  }

  void LinkTracks() {
    const auto count = static_cast<int64_t>(model_.points.size());
    links_.track_starts.resize(count + 1);
    links_.track_starts[count] = static_cast<int32_t>(run_starts_.back());
    links_.view_images.resize(run_starts_.back());
    links_.pixels.resize(2 * run_starts_.back());
    for (size_t i = 0; i < model_.images.size(); ++i) {
      const std::vector<Model::Keypoint>& keypoints = model_.images[i].keypoints;
      sources_.push_back(
          {keypoints.data(), keypoints.size(), links_.centres[links_.images[i].camera]});
    }
    ForRangesToFirstError(threads_, count, kPointGrain, [&](Range points) { LinkRun(points); });
  }

  // A track's keypoints lie far apart, so those of later tracks are fetched ahead.
  void LinkRun(Range points) {
    constexpr int64_t kAhead = 6;
    auto next = static_cast<int32_t>(run_starts_[points.begin / kPointGrain]);
    std::vector<uint64_t> scratch;
    for (int64_t i = points.begin; i < points.end; ++i) {
      if (i + 2 * kAhead < points.end) {
        __builtin_prefetch(model_.points[i + 2 * kAhead].track.data());
        for (const Model::View& view : model_.points[i + kAhead].track) {
          const int32_t image = ids_[kImages][view.image_id];
          if (image < 0 || view.keypoint >= sources_[image].count) continue;
          __builtin_prefetch(&sources_[image].keypoints[view.keypoint].x);
          __builtin_prefetch(&sources_[image].keypoints[view.keypoint].point_id);
        }
      }
      const Model::Point& point = model_.points[i];
      if (point.id > INT64_MAX) Fail(kPoints, point.id, "its id is too large");
      if (!AllFinite(point.position)) Fail(kPoints, point.id, "its position is not finite");
      links_.track_starts[i] = next;
      for (const Model::View& view : point.track) LinkView(point.id, view, next++);
      CheckRepeats(point, scratch);
    }
  }

  template <typename... Cause>
  [[noreturn]] void FailAtView(uint64_t point_id, const Model::View& view,
                               const Cause&... cause) const {
    Fail(kPoints, point_id, "its track has keypoint ", view.keypoint, " of image ", view.image_id,
         cause...);
  }

  void LinkView(uint64_t point_id, const Model::View& view, int64_t place) {
    const int32_t image = ids_[kImages][view.image_id];
    if (image < 0) Find(kImages, view.image_id, kPoints, point_id);
    const Source& source = sources_[image];
    if (view.keypoint >= source.count) {
      FailAtView(point_id, view, ", which has ", source.count, " keypoints");
    }
    const Model::Keypoint& keypoint = source.keypoints[view.keypoint];
    if (keypoint.point_id != point_id) {
      FailAtView(point_id, view, ", whose point is ", static_cast<int64_t>(keypoint.point_id));
    }
    links_.view_images[place] = image;
    links_.pixels[2 * place] = keypoint.x - source.centre[0];
    links_.pixels[2 * place + 1] = keypoint.y - source.centre[1];
  }

  void CheckRepeats(const Model::Point& point, std::vector<uint64_t>& keys) const {
    // Most tracks are cleared by one bit for each image.
    uint64_t seen = 0, clashes = 0;
    for (const Model::View& view : point.track) {
      const uint64_t bit = uint64_t{1} << view.image_id % 64;
      clashes |= seen & bit;
      seen |= bit;
    }
    if (clashes == 0) return;
    keys.clear();
    for (const Model::View& view : point.track) {
      if ((clashes >> view.image_id % 64 & 1) == 0) continue;
      keys.push_back(uint64_t{view.image_id} << 32 | view.keypoint);
    }
    std::sort(keys.begin(), keys.end());
    if (const auto twice = std::adjacent_find(keys.begin(), keys.end()); twice != keys.end()) {
      FailAtView(point.id, {static_cast<uint32_t>(*twice >> 32), static_cast<uint32_t>(*twice)},
                 " twice");
    }
  }

  // Each view has a keypoint of its own. So if as many keypoints have a point, each is in a track.
  void CheckImages() {
    constexpr int64_t kGrain = 8;
    std::atomic<int64_t> tracked = 0;
    ForRangesToFirstError(threads_, static_cast<int64_t>(model_.images.size()), kGrain,
                          [&](Range images) {
                            for (int64_t i = images.begin; i < images.end; ++i) {
                              tracked += CheckImage(i);
                            }
                          });
    if (tracked != links_.view_count()) FailAtUntrackedKeypoint();
  }

  // Returns how many of its keypoints have a point.
  int64_t CheckImage(size_t position) {
    const Model::Image& image = model_.images[position];
    if (links_.images[position].frame < 0 && !(model_.rigs.empty() && model_.frames.empty())) {
      Fail(kImages, image.id, "it is in no frame of ", FileName(kFrames, model_.format));
    }
    int64_t views = 0;
    for (const Model::Keypoint& keypoint : image.keypoints) {
      if (!std::isfinite(keypoint.x + keypoint.y)) {
        Fail(kImages, image.id, "keypoint ", &keypoint - image.keypoints.data(), " is not finite");
      }
      views += keypoint.point_id != Model::kNoPoint ? 1 : 0;
    }
    links_.images[position].views = static_cast<int32_t>(views);
    return views;
  }

  void FailAtUntrackedKeypoint() {
    ids_[kPoints] = {};
    Index(kPoints);
    for (const Model::Image& image : model_.images) {
      for (size_t i = 0; i < image.keypoints.size(); ++i) {
        const uint64_t id = image.keypoints[i].point_id;
        if (id == Model::kNoPoint) continue;
        const auto& track = model_.points[Find(kPoints, id, kImages, image.id)].track;
        if (std::none_of(track.begin(), track.end(), [&](const Model::View& view) {
              return view.image_id == image.id && view.keypoint == i;
            })) {
          Fail(kImages, image.id, "keypoint ", i, " is not in the track of its point ", id);
        }
      }
    }
  }

  // What a view needs of its image.
  struct Source {
    const Model::Keypoint* keypoints;
    size_t count;
    Vector<double, 2> centre;
  };

  const Model& model_;
  ThreadPool& threads_;
  const std::string& folder_;
  IdIndex ids_[kPartCount];
  Links links_;
  std::vector<size_t> run_starts_;
  std::vector<Source> sources_;
};

}  // namespace

Links Link(const Model& model, ThreadPool& threads, const std::string& folder) {
  return Linker(model, threads, folder).Run();
}

}  // namespace piazzi::internal::colmap
