// COLMAP's sparse models. Every field of the files is kept, in the files' order.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "piazzi/base/context.h"
#include "piazzi/base/status.h"
#include "piazzi/math/loss.h"
#include "piazzi/problems/bundle_adjustment/scene_statistics.h"
#include "piazzi/solver/summary.h"

namespace piazzi {

// Whether a model's files end in .txt or in .bin.
enum class ColmapFormat { kText, kBinary };

// A sparse reconstruction. Its records refer to each other by id.
struct ColmapModel {
  // A rigid motion, which rotates a point and then translates it.
  struct Pose {
    std::array<double, 4> rotation = {1, 0, 0, 0};  // A quaternion: w, x, y, z.
    std::array<double, 3> translation = {};
  };

  // Intrinsics, which any number of images may share.
  struct Camera {
    uint32_t id = 0;
    std::string model;  // Such as "SIMPLE_RADIAL".
    uint64_t width = 0, height = 0;
    std::vector<double> parameters;
  };

  static constexpr uint64_t kNoPoint = std::numeric_limits<uint64_t>::max();
  // A feature of an image, in pixels, and the point that it shows, if any.
  struct Keypoint {
    double x = 0, y = 0;
    uint64_t point_id = kNoPoint;
  };
  // A photograph, with its camera, its pose and its features.
  struct Image {
    uint32_t id = 0, camera_id = 0;
    Pose camera_from_world;  // If the model has frames, this follows from them.
    std::string name;
    std::vector<Keypoint> keypoints;
  };

  // One observation of a point: an image, and a position among that image's keypoints.
  struct View {
    uint32_t image_id = 0, keypoint = 0;
  };
  // A point of the scene, with the track of its observations.
  struct Point {
    uint64_t id = 0;
    std::array<double, 3> position = {};
    std::array<uint8_t, 3> color = {};
    double error = -1;  // The mean over its track, in pixels; -1 if unknown.
    std::vector<View> track;
  };

  // The kinds of sensor that a rig can carry.
  enum class SensorType { kCamera, kImu };
  // A sensor of a rig, and where it is mounted.
  struct Sensor {
    SensorType type = SensorType::kCamera;
    uint32_t id = 0;
    std::optional<Pose> sensor_from_rig;
  };
  // Sensors that move as one. The first is the rig's origin, and has no pose.
  struct Rig {
    uint32_t id = 0;
    std::vector<Sensor> sensors;
  };
  // What one sensor contributed to a frame.
  struct Measurement {
    SensorType sensor_type = SensorType::kCamera;
    uint32_t sensor_id = 0;
    uint64_t id = 0;  // For a camera, of the image.
  };
  // What a rig measured at one instant.
  struct Frame {
    uint32_t id = 0, rig_id = 0;
    Pose rig_from_world;
    std::vector<Measurement> measurements;
  };

  std::vector<Camera> cameras;
  std::vector<Image> images;
  std::vector<Point> points;
  std::vector<Rig> rigs;  // Models from before COLMAP 3.12 have neither rigs nor frames.
  std::vector<Frame> frames;
  ColmapFormat format = ColmapFormat::kBinary;  // As it was read, and will be written.
};

// Where the centre of an image's camera is known to be, for example from GNSS.
struct PositionPrior {
  std::string image_name;
  std::array<double, 3> position = {};
  double sigma =
      1;  // The standard deviation along each axis; in metres if the position is degrees.
  // The position is known to be latitude, longitude and altitude, whatever the options say.
  bool geographic = false;
  // In place of `sigma`: row-major, and along east, north and up if the position is degrees.
  std::optional<std::array<double, 9>> covariance = std::nullopt;
};

// A surveyed point, such as a target on the ground. Its position is given like a prior's.
struct ControlPoint {
  // Where an image shows it, in pixels.
  struct Mark {
    std::string image_name;
    double x = 0, y = 0;
  };

  std::string name;
  std::array<double, 3> position = {};
  double sigma = 0.02;
  bool geographic = false;
  std::optional<std::array<double, 9>> covariance = std::nullopt;
  // It is either marked in two or more images, or a point that the model already has.
  std::vector<Mark> marks = {};
  std::optional<uint64_t> point_id = std::nullopt;
};

// What the three numbers of a prior are. Degrees are those of WGS 84, with an altitude in metres.
enum class PriorCoordinates {
  kAuto,  // Whichever gives the priors the shape of the model's camera centres.
  kCartesian,
  kLatitudeLongitude,
  kLongitudeLatitude,
};

// What a solve of a COLMAP model refines, and what ties the model to the world.
struct ColmapOptions {
  Loss loss;  // Of the reprojection errors, in pixels.

  bool refine_poses = true, refine_points = true;
  bool refine_focal_length = true, refine_distortion = true, refine_principal_point = false;
  bool refine_rigs = false;  // The poses of the cameras within their rigs.

  // With priors, the model moves into their coordinates. Without them the gauge is fixed: the first
  // frame that has observations keeps its pose, and its distance to the frame that is furthest from
  // it. Rigs that are not refined set the scale, unless the priors are clearly in another unit.
  std::vector<PositionPrior> priors;

  // If finite, observations that end with a larger error or behind their camera are removed, with
  // points that are left with fewer than two. Then the rest is solved again.
  double max_error = std::numeric_limits<double>::infinity();

  PriorCoordinates prior_coordinates = PriorCoordinates::kAuto;
  // Of a prior's distance, in its standard deviations. With none, a Cauchy loss is scaled to the
  // priors' scatter, and those that end far outside it are rejected.
  std::optional<Loss> prior_loss;
  // They move the model as priors do, and share their coordinates and their loss.
  std::vector<ControlPoint> control_points;

  // These keep their values, and fix the gauge as far as they can. An image holds its whole frame.
  // The model as a whole is then never moved.
  std::vector<uint32_t> constant_images, constant_cameras;
  std::vector<uint64_t> constant_points;
  // If there are any, the adjustment is local: only the frames of these images are refined, with
  // the points that they see and the cameras that no other frame uses. The other images that see
  // those points take part as constants. The costs are those of these points.
  std::vector<uint32_t> local_images;

  bool estimate_covariances = false;  // For the findings. That costs about four factorisations.
};

// A refined parameter of a camera that the observations hardly determine.
struct OpenIntrinsic {
  uint32_t camera_id = 0;
  int index = 0;         // Among the camera's parameters.
  std::string name;      // Such as "f" or "k1".
  double deviation = 0;  // An estimate of its standard deviation.
};

// How far a control point has ended from its surveyed position.
struct ControlError {
  std::string name;
  std::array<double, 3> offset = {};
  bool rejected = false;
};

// An observation that ColmapOptions::max_error has removed.
struct RemovedObservation {
  uint64_t point_id = 0;
  ColmapModel::View view;
  double error = 0;  // In pixels, before the second solve.
};

// Row-major covariances in the model's order, for pixels with a standard deviation of 1. What is
// constant has zeros, and what the observations do not determine has NaN. Where nothing fixes the
// gauge, they are relative to all poses together.
struct ColmapCovariances {
  // Of each image's frame, by a shift along its own axes and then a turn about them.
  std::vector<std::array<double, 36>> poses;
  std::vector<std::vector<double>> cameras;  // Of all of a camera's parameters.
  std::vector<std::array<double, 9>> points;
};

// What a solve has found out. The summary's warnings say the first three in words.
struct ColmapFindings {
  // If the priors were degrees, the model is now in metres east, north and up of this latitude,
  // longitude and altitude.
  std::optional<std::array<double, 3>> origin;
  std::vector<std::string> rejected_priors;  // The names of their images.
  std::vector<OpenIntrinsic> open_intrinsics;
  int64_t restored_points = 0;  // They went behind their cameras, and were put back in front.
  SceneStatistics statistics;   // Of the adjusted model.
  std::optional<double> median_error;  // In pixels, if there is a robust loss.
  std::vector<ControlError> control_errors;
  std::vector<RemovedObservation> removed_observations;
  std::vector<uint64_t> removed_points;
  ColmapCovariances covariances;  // Empty unless they were asked for.
};

// Reads a folder of .bin files or, without them, of .txt files. A model whose records contradict
// each other is an error.
Result<ColmapModel> ReadColmap(const std::string& folder, Context context = Context());

// Writes the model in its format, and makes the folder if need be. After an error the files that
// were there are as they were.
Status WriteColmap(const ColmapModel& model, const std::string& folder,
                   Context context = Context());
// Fails as WriteColmap would, and writes nothing: for use before a long solve.
Status CheckColmapWritable(const ColmapModel& model, const std::string& folder);

// Reads lines of "IMAGE_NAME X Y Z [SIGMA]", or a CSV file whose header names such columns.
Result<std::vector<PositionPrior>> ReadPositionPriors(const std::string& path,
                                                      double default_sigma = 1);

// Reads lines of "X Y Z PIXEL_X PIXEL_Y IMAGE_NAME [NAME]", as in OpenDroneMap's gcp_list.txt.
Result<std::vector<ControlPoint>> ReadControlPoints(const std::string& path,
                                                    double sigma = ControlPoint().sigma);

// The distance in pixels of each observation from its projection, track after track.
Result<std::vector<double>> ReprojectionErrors(const ColmapModel& model,
                                               Context context = Context());

// Measures the reprojection errors and counts weak geometry.
Result<SceneStatistics> Inspect(const ColmapModel& model, Context context = Context());

// The options that suit a COLMAP model, which are the general defaults.
inline Options ColmapSolverDefaults() { return {}; }

// Adjusts the model, and updates its points' errors. After an error it is as it was. No point ends
// behind a camera that it began in front of.
Result<Summary> Solve(ColmapModel& model, const Options& options = {}, Context context = Context(),
                      const ColmapOptions& colmap = {}, ColmapFindings* findings = nullptr);

}  // namespace piazzi
