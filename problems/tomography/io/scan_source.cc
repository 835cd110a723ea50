#include "problems/tomography/io/scan_source.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "base/quantile.h"
#include "problems/image_files/dicom.h"
#include "problems/tomography/io/formats/formats.h"

namespace piazzi::internal {
namespace {

enum ImageKey { kProjection, kFlat, kDark };

// A list that is not one for each of `count` views is left for a later check.
template <typename T>
void Keep(const std::vector<int64_t>& kept, int64_t count, std::vector<T>& list) {
  if (static_cast<int64_t>(list.size()) != count) return;
  for (size_t k = 0; k < kept.size(); ++k) list[k] = list[kept[k]];
  list.resize(kept.size());
}

void Keep(const std::vector<int64_t>& kept, ScanSource& source) {
  const int64_t count = source.views.count();
  Keep(kept, count, source.views.indices);
  Keep(kept, count, source.views.doses);
  Keep(kept, count, source.orbit.angles);
  Keep(kept, count, source.orbit.translations);
  if (source.geometry) Keep(kept, count, source.geometry->views);
  for (tomography::Geometry& other : source.other_geometries) Keep(kept, count, other.views);
}

// Beamlines often keep flat and dark fields in the folder of the views. A sample's name may have
// one of their words too, so a field is a file that has it more often than most do.
void SortByNames(const std::vector<std::string>& files, ScanSource& source) {
  std::vector<double> keys(files.size(), kProjection);
  for (const auto& [word, key] : {std::pair("flat", kFlat), {"white", kFlat}, {"dark", kDark}}) {
    std::vector<size_t> pieces;
    for (const std::string& file : files) {
      const std::string name = std::filesystem::path(absl::AsciiStrToLower(file)).filename();
      pieces.push_back(std::vector<std::string>(absl::StrSplit(name, word)).size());
    }
    const size_t usual = Median(std::vector(pieces));
    for (size_t k = 0; k < files.size(); ++k) {
      if (pieces[k] > usual) keys[k] = key;
    }
  }
  const auto count = [&](ImageKey key) { return std::count(keys.begin(), keys.end(), key); };
  if (count(kFlat) + count(kDark) == 0) return;
  if (static_cast<int64_t>(files.size()) != source.views.count()) {
    FailInFile(source.path,
               "some of its files are named as flat or dark fields, and some hold several images; "
               "a description tells them apart, by its projections, flats and darks");
  }
  std::vector<std::string> views;
  for (size_t k = 0; k < files.size(); ++k) {
    if (keys[k] == kProjection) views.push_back(files[k]);
  }
  SortByImageKeys(keys, source);
  CheckNoneIsMissing(views);
  source.warnings.push_back(
      absl::StrFormat("by their names, %d of the %d files are taken as flat fields, and %d as dark "
                      "fields",
                      count(kFlat), files.size(), count(kDark)));
}

void ReadHdf5(const std::string& path, bool image_keys, ScanSource& source) {
  const Hdf5File file(WithoutDataset(path));
  std::string object = path == file.path() ? "/" : path.substr(file.path().size() + 1);
  if (object.size() > 1 && object.back() == '/') object.pop_back();
  if (!file.IsGroup(object)) {
    ReadImageStack(path, source);
    if (image_keys) ReadNexusKeys(file, source);
    return;
  }
  source.corrections.intensities = true;
  if (ReadNexus(file, object, source)) return;
  const std::string exchange = object == "/" ? "/exchange" : object;
  if (exchange.rfind("/exchange", 0) == 0 && file.Has(exchange + "/data"))
    return ReadDataExchange(file, exchange, source);
  FailInFile(path,
             "it is neither Data Exchange nor NeXus with an image_key; name a dataset, as in " +
                 file.path() +
                 ":/entry/data, in a description that tells its flats and darks from its views");
}

}  // namespace

Exposures::Exposures(std::shared_ptr<const Frames> all)
    : frames(std::move(all)), indices(frames->count()) {
  std::iota(indices.begin(), indices.end(), 0);
}

ScanSource OpenScanFile(const std::string& path, bool image_keys) {
  ScanSource source;
  source.path = path;
  const std::vector<std::string> files = ListFiles(path);
  if (ExtensionOf(path) == ".xtekct") {
    ReadNikon(path, source);
  } else if (IsDicom(files[0])) {
    ReadDicom(files, source);
  } else if (files[0] == path && IsHdf5Name(path)) {
    ReadHdf5(path, image_keys, source);
  } else {
    ReadImageStack(path, source);
  }
  source.names.push_back(WithoutDataset(path));
  if (image_keys && source.bare) SortByNames(files, source);
  if (source.views.frames->channels != 1)
    FailInFile(path, "projections must be grey, not in colour");
  return source;
}

Exposures OpenBeside(const ScanSource& source, const std::string& path) {
  const Frames& views = *source.views.frames;
  Exposures exposures =
      views.rows() == 1 ? AsSinogramIfFlat(OpenFrames(path)) : Exposures(OpenFrames(path));
  const Frames& frames = *exposures.frames;
  if (frames.rows() != views.rows() || frames.samples() != views.samples()) {
    FailInFile(path, absl::StrFormat("it has %d x %d pixels, but the projections have %d x %d",
                                     frames.rows(), frames.columns() * frames.channels,
                                     views.rows(), views.columns()));
  }
  return exposures;
}

void RaiseObjections(const ScanSource& source) {
  constexpr const char* kRemedies[] = {
      R"(a description with values = "intensities" or "line_integrals" takes them as they are)",
      "a description can give the angles", "a description can give the pixel_size",
      "a description that gives the beam and the angles, or the vectors, overrides this"};
  if (source.objections.empty()) return;
  const auto& [topic, cause] = *source.objections.begin();
  FailInFile(source.path, cause + "; " + kRemedies[static_cast<int>(topic)]);
}

void KeepViews(int64_t first, int64_t end, int64_t step, ScanSource& source) {
  if (end - first < source.views.count()) source.maybe_radians = false;
  std::vector<int64_t> kept;
  for (int64_t v = first; v < end; v += step) kept.push_back(v);
  Keep(kept, source);
  for (Exposures& flats : source.flats) {
    flats.time = (flats.time - static_cast<double>(first)) / static_cast<double>(step);
  }
}

void SortByImageKeys(const std::vector<double>& keys, ScanSource& source) {
  const Exposures& all = source.views;
  if (static_cast<int64_t>(keys.size()) != all.count()) {
    FailInFile(source.path,
               absl::StrFormat("there are %d frames, but %d image keys", all.count(), keys.size()));
  }
  std::vector<int64_t> views;
  std::vector<Exposures> flats;
  Exposures darks;
  const auto add = [&](int64_t k, Exposures& some) {
    some.frames = all.frames;
    some.indices.push_back(all.indices[k]);
    if (!all.doses.empty()) some.doses.push_back(all.doses[k]);
  };
  for (int64_t k = 0; k < all.count(); ++k) {
    if (keys[k] == kProjection) views.push_back(k);
    if (keys[k] == kDark) add(k, darks);
    if (keys[k] != kFlat) continue;
    const auto time = static_cast<double>(views.size());
    if (flats.empty() || flats.back().time != time) flats.emplace_back().time = time;
    add(k, flats.back());
  }
  if (views.empty()) FailInFile(source.path, "no frame has the image key of a projection");
  if (!flats.empty()) source.flats = flats;
  if (darks.count() > 0) source.darks = darks;
  Keep(views, source);
}

}  // namespace piazzi::internal
