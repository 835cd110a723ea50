// A file is a count and then its records, little-endian and unaligned. Transfer lists a record's
// fields once, for a Reader or a Writer.
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "base/files/parallel_text.h"
#include "base/first_error.h"
#include "base/large_vector.h"
#include "problems/bundle_adjustment/colmap/camera_models.h"
#include "problems/bundle_adjustment/colmap/files/formats.h"

namespace piazzi::internal::colmap {
namespace {

using Model = ColmapModel;
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
static_assert(sizeof(Model::Pose) == 56 && sizeof(Model::Keypoint) == 24 &&
              sizeof(Model::View) == 8 && sizeof(Model::Measurement) == 16 &&
              sizeof(Model::SensorType) == 4);

// Reads on from the start of a record. One that `skims` leaves arrays empty.
class Reader {
 public:
  Reader(const RandomAccessFile& file, Range bytes, int64_t records_before, bool skims)
      : file_(file), end_(bytes.end), left_(bytes.size()), record_(records_before), skims_(skims) {}

  int64_t offset() const { return end_ - left_; }

  template <typename... T>
  void Fields(T&... values) {
    (Bytes(&values, sizeof(T)), ...);
  }

  // Reads the length of an array, each of whose items takes at least `bytes`.
  template <typename Count>
  size_t Length(size_t bytes) {
    Count count = 0;
    Fields(count);
    if (count > static_cast<uint64_t>(left_) / bytes) {
      Fail(absl::StrCat("a count of ", count, " cannot fit in the ", left_,
                        " bytes that are left; the file is truncated or damaged"));
    }
    return count;
  }

  template <typename Count, typename T>
  void Array(std::vector<T>& items) {
    const size_t count = Length<Count>(sizeof(T));
    const auto bytes = static_cast<int64_t>(count * sizeof(T));
    if (skims_) {
      ahead_.remove_prefix(std::min<size_t>(bytes, ahead_.size()));
      left_ -= bytes;
    } else if (count > 0) {
      items.resize(count);
      Bytes(items.data(), bytes);
    }
  }

  void Name(std::string& name) {
    for (char letter = 0; Fields(letter), letter != 0;) name += letter;
  }

  void Lens(Model::Camera& camera) {
    int32_t id = 0;
    Fields(id, camera.width, camera.height);
    const CameraModel* model = FindCameraModel(id);
    if (model == nullptr) Fail(absl::StrCat("unknown camera model number ", id));
    camera.model = model->name;
    camera.parameters.resize(model->parameter_count());
    for (double& value : camera.parameters) Fields(value);
  }

  void Sensors(std::vector<Model::Sensor>& sensors) {
    for (size_t i = 0, count = Length<uint32_t>(8); i < count; ++i) {
      Model::Sensor& sensor = sensors.emplace_back();
      uint8_t has_pose = 0;
      Fields(sensor.type, sensor.id);
      if (i > 0) Fields(has_pose);
      if (has_pose != 0) Fields(sensor.sensor_from_rig.emplace(Model::Pose()));
    }
  }

  void NextRecord() { ++record_; }
  void End() const {
    if (left_ > 0) Fail(absl::StrCat(left_, " bytes follow this last record"));
  }

 private:
  void Bytes(void* target, int64_t count) {
    if (count > static_cast<int64_t>(ahead_.size())) return BytesFromFile(target, count);
    std::memcpy(target, ahead_.data(), count);
    ahead_.remove_prefix(count);
    left_ -= count;
  }

  // The buffer starts small after a long array, since another may follow.
  void BytesFromFile(void* target, int64_t count) {
    constexpr int64_t kShortRead = 1 << 9, kLongRead = 1 << 16;
    if (count > left_) Fail("the file is truncated");
    const bool jumped = offset() > buffer_end_ + kShortRead;
    const bool direct = count >= kShortRead;
    const int64_t size = direct ? count : std::min(left_, jumped ? kShortRead : kLongRead);
    if (!direct) buffer_.resize(size);
    if (file_.Read(offset(), direct ? target : buffer_.data(), size) < size) {
      Fail("the file is truncated");
    }
    ahead_ = {};
    if (!direct) {
      std::memcpy(target, buffer_.data(), count);
      ahead_ = {buffer_.data() + count, static_cast<size_t>(size - count)};
      buffer_end_ = offset() + size;
    }
    left_ -= count;
  }

  [[noreturn]] void Fail(const std::string& cause) const {
    const std::string place = record_ > 0 ? absl::StrCat(": record ", record_) : "";
    throw Failure(InvalidInput(absl::StrCat(file_.path(), place, ": ", cause)));
  }

  const RandomAccessFile& file_;
  const int64_t end_;
  int64_t left_, record_;
  const bool skims_;
  UninitializedVector<char> buffer_;
  int64_t buffer_end_ = 0;  // In the file.
  std::string_view ahead_;  // The part of the buffer that comes next.
};

class Writer {
 public:
  template <typename... T>
  void Fields(const T&... values) {
    (bytes.append(reinterpret_cast<const char*>(&values), sizeof(T)), ...);
  }

  template <typename Count, typename T>
  void Array(const std::vector<T>& items) {
    Fields(static_cast<Count>(items.size()));
    if (items.empty()) return;
    bytes.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T));
  }

  void Name(const std::string& name) { bytes.append(name.c_str(), name.size() + 1); }

  void Lens(const Model::Camera& camera) {
    Fields(IdOf(*FindCameraModel(camera.model)), camera.width, camera.height);
    for (const double value : camera.parameters) Fields(value);
  }

  void Sensors(const std::vector<Model::Sensor>& sensors) {
    Fields(static_cast<uint32_t>(sensors.size()));
    for (const Model::Sensor& sensor : sensors) {
      Fields(sensor.type, sensor.id);
      if (&sensor == sensors.data()) continue;
      Fields(static_cast<uint8_t>(sensor.sensor_from_rig.has_value()));
      if (sensor.sensor_from_rig) Fields(*sensor.sensor_from_rig);
    }
  }

  std::string& bytes;
};

template <typename Stream, typename Record>
void Transfer(Stream& stream, Record& record) {
  stream.Fields(record.id);
  if constexpr (std::is_same_v<const Record, const Model::Camera>) {
    stream.Lens(record);
  } else if constexpr (std::is_same_v<const Record, const Model::Image>) {
    stream.Fields(record.camera_from_world, record.camera_id);
    stream.Name(record.name);
    stream.template Array<uint64_t>(record.keypoints);
  } else if constexpr (std::is_same_v<const Record, const Model::Point>) {
    stream.Fields(record.position, record.color, record.error);
    stream.template Array<uint64_t>(record.track);
  } else if constexpr (std::is_same_v<const Record, const Model::Rig>) {
    stream.Sensors(record.sensors);
  } else {
    stream.Fields(record.rig_id, record.rig_from_world);
    stream.template Array<uint32_t>(record.measurements);
  }
}

}  // namespace

// A first pass finds where the threads' runs of records start.
void ReadBinary(const std::string& path, Part part, ThreadPool& threads, Model& model) {
  constexpr size_t kShortestRecord = 8;
  const RandomAccessFile file(path);
  VisitPart(model, part, [&](auto& records) {
    Reader skimmer(file, {0, file.size()}, 0, /*skims=*/true);
    const auto count = static_cast<int64_t>(skimmer.Length<uint64_t>(kShortestRecord));
    const int64_t grain = GrainOf(part);
    std::vector<int64_t> starts;
    for (int64_t first = 0; first < count; first += grain) {
      starts.push_back(skimmer.offset());
      for (int64_t i = first; i < std::min(count, first + grain); ++i) {
        typename std::decay_t<decltype(records)>::value_type record;
        skimmer.NextRecord();
        Transfer(skimmer, record);
      }
    }
    skimmer.End();
    starts.push_back(file.size());
    ReserveLarge(records, count);
    records.resize(count);
    ForRangesToFirstError(threads, count, grain, [&](Range run) {
      const int64_t* bytes = &starts[run.begin / grain];
      Reader reader(file, {bytes[0], bytes[1]}, run.begin, /*skims=*/false);
      for (int64_t i = run.begin; i < run.end; ++i) {
        reader.NextRecord();
        Transfer(reader, records[i]);
      }
    });
  });
}

void WriteBinary(const Model& model, Part part, ThreadPool& threads, OutputFile& file) {
  VisitPart(model, part, [&](const auto& records) {
    const auto count = static_cast<int64_t>(records.size());
    file.Write({reinterpret_cast<const char*>(&count), sizeof(count)});
    WriteInOrder(count, GrainOf(part), threads, file, [&](Range run, std::string& bytes) {
      Writer writer{bytes};
      for (int64_t i = run.begin; i < run.end; ++i) Transfer(writer, records[i]);
    });
  });
}

}  // namespace piazzi::internal::colmap
