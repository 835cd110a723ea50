#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "base/files/parallel_text.h"
#include "problems/bundle_adjustment/colmap/camera_models.h"
#include "problems/bundle_adjustment/colmap/files/formats.h"

namespace piazzi::internal::colmap {
namespace {

using Model = ColmapModel;

uint32_t ReadId(TextScanner& text, const char* what) {
  return static_cast<uint32_t>(text.Integer(what, 0, std::numeric_limits<uint32_t>::max()));
}

Model::Pose ReadPose(TextScanner& text) {
  return {{text.Number("QW"), text.Number("QX"), text.Number("QY"), text.Number("QZ")},
          {text.Number("TX"), text.Number("TY"), text.Number("TZ")}};
}

Model::SensorType ReadSensorType(TextScanner& text) {
  const std::string_view name = text.Word("the sensor's type");
  if (name != "CAMERA" && name != "IMU") text.Fail("unknown type of sensor " + Quoted(name));
  return name == "IMU" ? Model::SensorType::kImu : Model::SensorType::kCamera;
}

// An image without keypoints has a blank line in their place, so what follows a blank line can be
// either. An image's line has its name as the tenth field, and seldom a multiple of three fields.
bool HasKeypoints(std::string_view line) {
  constexpr int kNameField = 10;
  TextScanner text("", line, 0);
  text.NextLine();
  int fields = 0;
  for (double number = 0; text.HasField();) {
    const std::string_view word = text.Word("");
    if (++fields == kNameField && !absl::SimpleAtod(std::string(word), &number)) return false;
  }
  return fields % 3 == 0;
}

// Each of these reads one line: all of a record, or the keypoints of an image.

void Read(TextScanner& text, Model::Camera& camera) {
  camera.id = ReadId(text, "the camera's id");
  camera.model = text.Word("the camera's model");
  const CameraModel* model = FindCameraModel(camera.model);
  if (model == nullptr) text.Fail("unknown camera model " + Quoted(camera.model));
  camera.width = text.Unsigned("the width");
  camera.height = text.Unsigned("the height");
  const std::string what =
      absl::StrCat("one of the ", model->parameter_count(), " parameters of ", model->name);
  for (int i = 0; i < model->parameter_count(); ++i) {
    camera.parameters.push_back(text.Number(what.c_str()));
  }
  text.EndLine();
}

void Read(TextScanner& text, Model::Image& image) {
  while (text.HasField()) {
    // Braces evaluate in order. -1 becomes kNoPoint.
    image.keypoints.push_back(
        {text.Number("a keypoint's x"), text.Number("a keypoint's y"),
         static_cast<uint64_t>(text.Integer("a keypoint's point", -1, INT64_MAX))});
  }
}

void Read(TextScanner& text, Model::Point& point) {
  point.id = text.Unsigned("the point's id");
  point.position = {text.Number("X"), text.Number("Y"), text.Number("Z")};
  for (uint8_t& channel : point.color) channel = text.Integer("a colour", 0, 255);
  point.error = text.Number("the point's error");
  while (text.HasField()) {
    point.track.push_back({ReadId(text, "a view's image"), ReadId(text, "a view's keypoint")});
  }
}

void Read(TextScanner& text, Model::Rig& rig) {
  rig.id = ReadId(text, "the rig's id");
  for (uint32_t i = 0, count = ReadId(text, "the number of sensors"); i < count; ++i) {
    rig.sensors.push_back({ReadSensorType(text), ReadId(text, "the sensor's id"), {}});
    if (i > 0 && text.Integer("whether the sensor has a pose", 0, 1) == 1) {
      rig.sensors.back().sensor_from_rig = ReadPose(text);
    }
  }
  text.EndLine();
}

void Read(TextScanner& text, Model::Frame& frame) {
  frame.id = ReadId(text, "the frame's id");
  frame.rig_id = ReadId(text, "the frame's rig");
  frame.rig_from_world = ReadPose(text);
  for (uint32_t i = 0, count = ReadId(text, "the number of data"); i < count; ++i) {
    frame.measurements.push_back(
        {ReadSensorType(text), ReadId(text, "the sensor's id"), text.Unsigned("the datum's id")});
  }
  text.EndLine();
}

// Reads an image's first line, and leaves its second to the threads. Returns whether the scanner
// has moved to another image.
bool ReadImage(TextScanner& text, DeferredLines& lines, std::vector<Model::Image>& images) {
  Model::Image& image = images.emplace_back();
  image.id = ReadId(text, "the image's id");
  image.camera_from_world = ReadPose(text);
  image.camera_id = ReadId(text, "the image's camera");
  image.name = text.Rest();
  if (image.name.empty()) text.Fail("the line ends before the image's name");
  if (image.name.find('\r') != std::string::npos) text.Fail("the image's name runs on");
  const int64_t line = text.line_number();
  if (!text.NextLine()) return false;
  if (text.line_number() > line + 1 && !HasKeypoints(text.line())) return true;
  lines.Defer(text, static_cast<int64_t>(images.size()) - 1);
  return text.NextLine();
}

// Each field that these append is followed by a space.

void Append(std::string& text, const Model::Pose& pose) {
  for (const double value : pose.rotation) AppendNumber(text, value);
  for (const double value : pose.translation) AppendNumber(text, value);
}

void Append(std::string& text, Model::SensorType type, uint32_t id) {
  absl::StrAppend(&text, type == Model::SensorType::kImu ? "IMU " : "CAMERA ", id, " ");
}

void Append(std::string& text, const Model::Camera& camera) {
  absl::StrAppend(&text, camera.id, " ", camera.model, " ", camera.width, " ", camera.height, " ");
  for (const double value : camera.parameters) AppendNumber(text, value);
}

void Append(std::string& text, const Model::Image& image) {
  AppendInteger(text, image.id);
  Append(text, image.camera_from_world);
  absl::StrAppend(&text, image.camera_id, " ", image.name, image.keypoints.empty() ? "\n " : "\n");
  for (const Model::Keypoint& keypoint : image.keypoints) {
    AppendNumber(text, keypoint.x);
    AppendNumber(text, keypoint.y);
    AppendInteger(text, static_cast<int64_t>(keypoint.point_id));
  }
}

void Append(std::string& text, const Model::Point& point) {
  absl::StrAppend(&text, point.id, " ");
  for (const double value : point.position) AppendNumber(text, value);
  for (const uint8_t channel : point.color) AppendInteger(text, channel);
  AppendNumber(text, point.error);
  for (const Model::View& view : point.track) {
    absl::StrAppend(&text, view.image_id, " ", view.keypoint, " ");
  }
}

void Append(std::string& text, const Model::Rig& rig) {
  absl::StrAppend(&text, rig.id, " ", rig.sensors.size(), " ");
  for (const Model::Sensor& sensor : rig.sensors) {
    Append(text, sensor.type, sensor.id);
    if (&sensor == rig.sensors.data()) continue;
    text += sensor.sensor_from_rig ? "1 " : "0 ";
    if (sensor.sensor_from_rig) Append(text, *sensor.sensor_from_rig);
  }
}

void Append(std::string& text, const Model::Frame& frame) {
  absl::StrAppend(&text, frame.id, " ", frame.rig_id, " ");
  Append(text, frame.rig_from_world);
  absl::StrAppend(&text, frame.measurements.size(), " ");
  for (const Model::Measurement& measurement : frame.measurements) {
    Append(text, measurement.sensor_type, measurement.sensor_id);
    absl::StrAppend(&text, measurement.id, " ");
  }
}

constexpr const char* kHeadings[] = {
    "# camera model width height parameters...\n",
    "# image qw qx qy qz tx ty tz camera name\n# (x y point)...\n",
    "# point x y z red green blue error (image keypoint)...\n",
    "# rig sensors type sensor (type sensor has_pose [qw qx qy qz tx ty tz])...\n",
    "# frame rig qw qx qy qz tx ty tz data (type sensor datum)...\n"};

}  // namespace

void ReadText(const std::string& path, Part part, ThreadPool& threads, Model& model) {
  TextScanner text(path);
  VisitPart(model, part, [&](auto& records) {
    DeferredLines lines(path, threads,
                        [&](TextScanner& line, int64_t i) { Read(line, records[i]); });
    lines.Run([&] {
      for (bool more = text.NextLine(); more;) {
        if (part == kImages) {
          more = ReadImage(text, lines, model.images);
          continue;
        }
        records.emplace_back();
        lines.Defer(text, static_cast<int64_t>(records.size()) - 1);
        more = text.NextLine();
      }
    });
  });
  if (text.line_number() == 0 && part == kCameras) text.Fail("the file is empty");
}

void WriteText(const Model& model, Part part, ThreadPool& threads, OutputFile& file) {
  file.Write(kHeadings[part]);
  VisitPart(model, part, [&](const auto& records) {
    WriteInOrder(static_cast<int64_t>(records.size()), GrainOf(part), threads, file,
                 [&](Range run, std::string& text) {
                   for (int64_t i = run.begin; i < run.end; ++i) {
                     Append(text, records[i]);
                     text.back() = '\n';
                   }
                 });
  });
}

}  // namespace piazzi::internal::colmap
