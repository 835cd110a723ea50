// Finds the frames, image keys and angles in a NeXus file. NXtomo has fixed places for them. In
// other files, such as those of Diamond's GDA, they are sought among an entry's detectors and data
// groups.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <numeric>

#include "problems/image_files/header_text.h"
#include "problems/tomography/io/formats/formats.h"
#include "problems/tomography/io/formats/hdf5_fields.h"
#include "problems/tomography/operators/points.h"

namespace piazzi::internal {

using namespace tomography;  // NOLINT(google-build-using-namespace)

namespace {

struct Entry {
  std::string name, detector, keys;  // The detector is the group that has the frames as "data".
};

std::string NameOf(const std::string& object) {
  return absl::AsciiStrToLower(object.substr(object.rfind('/') + 1));
}

// The groups of an entry's instrument, and then its own.
std::vector<std::string> GroupsOf(const Hdf5File& file, const std::string& entry) {
  std::vector<std::string> groups = file.Members(entry + "/instrument");
  for (const std::string& member : file.Members(entry)) groups.push_back(member);
  return groups;
}

// The second list of keys also marks the views that only check the alignment.
std::string KeysIn(const Hdf5File& file, const std::string& group) {
  for (const char* name : {"/image_key_control", "/image_key"}) {
    if (file.Shape(group + name)) return group + name;
  }
  return {};
}

// Of several detectors, the one with the most pixels. One whose frames cannot be opened comes last,
// so that its error is seen only if there is no other.
std::optional<Entry> LooseEntry(const Hdf5File& file, const std::string& name) {
  const std::vector<std::string> groups = GroupsOf(file, name);
  Entry entry{name, "", ""};
  double maximum = -1;
  for (const std::string& group : groups) {
    if (entry.keys.empty()) entry.keys = KeysIn(file, group);
    const auto shape = file.Shape(group + "/data");
    if (!file.Has(group + "/data") || (shape && shape->size() < 3)) continue;
    const double size =
        shape ? std::accumulate(shape->begin(), shape->end(), 1.0, std::multiplies<>())
              : (KeysIn(file, group).empty() ? 0 : 0.5);
    if (size <= maximum) continue;
    maximum = size;
    entry.detector = group;
  }
  if (entry.keys.empty() || entry.detector.empty()) return {};
  if (const std::string own = KeysIn(file, entry.detector); !own.empty()) entry.keys = own;
  return entry;
}

// The group itself or its subentries, if they are NXtomo.
std::vector<Entry> EntriesIn(const Hdf5File& file, const std::string& group) {
  std::vector<std::string> names = file.Members(group);
  names.insert(names.begin(), group);
  std::vector<Entry> entries;
  for (const std::string& name : names) {
    const std::string detector = name + "/instrument/detector", keys = KeysIn(file, detector);
    if (!keys.empty()) entries.push_back({name, detector, keys});
  }
  if (const auto loose = entries.empty() ? LooseEntry(file, group) : std::nullopt)
    entries.push_back(*loose);
  return entries;
}

std::vector<Entry> FindEntries(const Hdf5File& file, const std::string& group) {
  if (group != "/") return EntriesIn(file, group);
  std::vector<Entry> entries;
  for (const std::string& member : file.Members(group)) {
    const std::vector<Entry> inner = EntriesIn(file, member);
    const bool preferred = member == "/" + file.TextAttribute("/", "default");
    entries.insert(preferred ? entries.begin() : entries.end(), inner.begin(), inner.end());
  }
  return entries;
}

// Lists in the entry's groups that have a changing angle for each frame. What a motor read back
// comes before what it was set to.
std::vector<std::string> AngleLists(const Hdf5File& file, const Entry& entry, int64_t frames) {
  std::vector<std::string> lists;
  for (const std::string& group : GroupsOf(file, entry.name)) {
    for (const std::string& list : file.Members(group)) {
      const std::string name = NameOf(list) == "value" ? NameOf(group) : NameOf(list),
                        unit = UnitOf(file, list);
      const bool named = absl::StrContains(name, "theta") || absl::StrContains(name, "rot") ||
                         absl::StrContains(name, "angle");
      if ((unit.empty() ? named : Radians(unit) > 0) && file.Shape(list) == std::vector{frames} &&
          Spread(AnglesIn(file, list, kDegree)) > kDegree) {
        lists.push_back(list);
      }
    }
  }
  std::stable_partition(lists.begin(), lists.end(),
                        [](const std::string& list) { return !absl::EndsWith(list, "_set"); });
  return lists;
}

void TakeAngles(const Hdf5File& file, const Entry& entry, ScanSource& source) {
  const int64_t frames = source.views.count();
  const std::string standard = entry.name + "/sample/rotation_angle";
  const std::vector<std::string> lists =
      file.Has(standard) ? std::vector{standard} : AngleLists(file, entry, frames);
  if (lists.empty()) {
    source.objections.emplace(Topic::kAngles,
                              "it has no " + standard + ", nor another list of angles");
    return;
  }
  const std::vector<double> angles = AnglesIn(file, lists[0], kDegree);
  if (static_cast<int64_t>(angles.size()) != frames) {
    source.objections.emplace(Topic::kAngles,
                              absl::StrFormat("there are %d frames, but %d angles in %s", frames,
                                              angles.size(), lists[0]));
    return;
  }
  for (const std::string& other : lists) {
    std::vector<double> differences = AnglesIn(file, other, kDegree);
    std::transform(angles.begin(), angles.end(), differences.begin(), differences.begin(),
                   std::minus<>());
    if (Spread(differences) > 0.05 * Spread(angles)) {
      source.objections.emplace(Topic::kAngles,
                                "either " + lists[0] + " or " + other + " may hold the angles");
    }
  }
  source.orbit.angles = angles;
  source.maybe_radians = UnitOf(file, lists[0]).empty();
}

// Each frame's exposure time, times the beam's strength. A monitor that counts has both in it.
void TakeDoses(const Hdf5File& file, const Entry& entry, const std::vector<double>& keys,
               ScanSource& source) {
  // The values in the frames that have beam, relative to their mean. Empty if they are all equal.
  const auto relative = [&](const std::string& name, double max_ratio) -> std::vector<double> {
    std::vector<double> values = NumbersIfAny(file, name), lit;
    if (values.size() != keys.size()) return {};
    for (size_t k = 0; k < keys.size(); ++k) {
      if (keys[k] == 0 || keys[k] == 1) lit.push_back(values[k]);
    }
    if (Spread(lit) == 0) return {};
    const double mean = Mean(lit);
    for (double& value : values) value /= mean;
    if (std::all_of(lit.begin(), lit.end(),
                    [&](double x) { return x * max_ratio > mean && x < mean * max_ratio; }))
      return values;
    source.warnings.push_back(name +
                              " varies too much to be a measure of the exposure, so it is ignored");
    return {};
  };
  const std::string monitor = entry.name + "/control/data", unit = UnitOf(file, monitor);
  std::vector<double> doses = relative(entry.detector + "/count_time", 1e3);
  const bool current = absl::EndsWith(unit, "A") || absl::EndsWith(unit, "ampere");
  if (const std::vector<double> beam =
          doses.empty() || current ? relative(monitor, 2) : std::vector<double>();
      !beam.empty()) {
    doses.resize(beam.size(), 1);
    for (size_t k = 0; k < beam.size(); ++k) doses[k] *= beam[k];
  }
  source.views.doses = doses;
}

void TakeFrames(const Hdf5File& file, const std::string& detector, ScanSource& source) {
  const double factor = NumberIfAny(file, detector + "/data_scaling_factor").value_or(1);
  const double offset = NumberIfAny(file, detector + "/data_offset").value_or(0);
  source.views = Exposures(Rescaled(file.Stack(detector + "/data"), factor, factor * offset));
  if (const double level = NumberIfAny(file, detector + "/saturation_value").value_or(0);
      level > 0) {
    source.corrections.saturation = (level + offset) * factor;
  }
  const std::string mask = detector + "/pixel_mask";
  const std::vector<double> flags = NumbersIfAny(file, mask);
  // Only the lower 16 bits mark pixels that are not to be used.
  const auto masked = [](double bits) { return std::fmod(bits, 1 << 16) != 0; };
  if (std::none_of(flags.begin(), flags.end(), masked)) return;
  if (static_cast<int64_t>(flags.size()) != source.views.frames->samples()) {
    source.objections.emplace(Topic::kValues, mask + " is not one image of the frames' size");
    return;
  }
  source.bad_pixels =
      Exposures(MapValues(file.Stack(mask), [flags, masked](int64_t, Span<float> values) {
        std::transform(flags.begin(), flags.begin() + values.size(), values.begin(), masked);
      }));
}

}  // namespace

bool ReadNexus(const Hdf5File& file, const std::string& group, ScanSource& source) {
  const std::vector<Entry> entries = FindEntries(file, group);
  if (entries.empty()) return false;
  const Entry& entry = entries[0];
  if (entries.size() > 1) {
    const auto name = [](std::string* text, const Entry& each) { *text += each.name; };
    source.warnings.push_back(
        absl::StrFormat("of the entries %s, the first is taken; name another as in %s:%s",
                        absl::StrJoin(entries, ", ", name), file.path(), entries[1].name));
  }
  TakeFrames(file, entry.detector, source);
  const std::vector<double> keys = file.Numbers(entry.keys);
  TakeAngles(file, entry, source);
  TakeDoses(file, entry, keys, source);
  SortByImageKeys(keys, source);
  ReadNexusGeometry(file, entry.name, entry.detector, source);
  return true;
}

void ReadNexusKeys(const Hdf5File& file, ScanSource& source) {
  const std::vector<Entry> entries = FindEntries(file, "/");
  for (const Entry& entry : entries) {
    const bool inside =
        entries.size() == 1 || absl::StrContains(source.path, ":" + entry.name + "/");
    if (!inside || file.Shape(entry.detector + "/data") != source.views.frames->shape) continue;
    const std::vector<double> keys = file.Numbers(entry.keys);
    TakeAngles(file, entry, source);
    if (static_cast<int64_t>(keys.size()) == source.views.count()) SortByImageKeys(keys, source);
    return;
  }
}

}  // namespace piazzi::internal
