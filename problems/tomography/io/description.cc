// The TOML description of a scan. It names the projections, and adds to what their files say.
#include <absl/strings/str_format.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "base/files/text.h"
#include "base/guard.h"
#include "problems/image_files/hdf5_file.h"
#include "problems/tomography/io/description_keys.h"
#include "problems/tomography/io/scan_source.h"
#include "problems/tomography/names.h"
#include "problems/tomography/operators/points.h"

namespace piazzi::internal {
namespace {

using tomography::Beam;

constexpr std::string_view kOrbitKeys[] = {
    "angles", "angle_unit", "pixel_size", "source_to_axis", "source_to_detector", "centre_row",
    "tilt",   "slant",      "yaw",        "rise_per_turn",  "axis_tilt",          "flip"};

template <typename T, typename U>
void Override(const std::optional<T>& given, U& value) {
  if (given) value = *given;
}

toml::table Parse(const std::string& path) {
  std::string text;
  TextBlocks blocks(path);
  for (std::string_view block = blocks.Next(); !block.empty(); block = blocks.Next()) text += block;
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    FailAtLine(path, error.source().begin.line, std::string(error.description()));
  }
}

// What a key for images holds: a name, or a table of a file and a range of its frames.
struct Selection {
  std::optional<std::string> path;
  std::vector<double> frames;

  // First, end and step. As in NumPy, a negative number counts from the far end.
  std::array<int64_t, 3> Within(int64_t count, const Keys& keys, const char* key) const {
    std::vector<double> range =
        frames.empty() ? std::vector{0.0, static_cast<double>(count)} : frames;
    if (range.size() == 2) range.push_back(1);
    const auto size = static_cast<double>(count);
    if (range[0] < 0) range[0] += size;
    if (range.size() == 3 && range[1] <= 0) range[1] += size;
    if (range.size() != 3 || range[0] < 0 || range[0] >= range[1] || range[1] > size ||
        range[2] < 1 || range[2] > size ||
        std::any_of(range.begin(), range.end(), [](double x) { return x != std::floor(x); })) {
      keys.Fail(
          key, absl::StrFormat(
                   "needs frames = [first, end] or [first, end, step], among the %d that there are",
                   count));
    }
    return {static_cast<int64_t>(range[0]), static_cast<int64_t>(range[1]),
            static_cast<int64_t>(range[2])};
  }
};

Selection Select(Keys& keys, const char* key) {
  std::optional<Keys> table = keys.Table(key);
  if (!table) return {keys.Path(key), {}};
  Selection selection{table->Path("file"), table->Numbers("frames", 0)};
  table->RefuseOthers();
  return selection;
}

// Without a file, they are frames of the projections' own.
std::optional<Exposures> OpenSelection(Keys& keys, const char* key, const ScanSource& source) {
  if (!keys.Has(key)) return {};
  const Selection selection = Select(keys, key);
  Exposures exposures =
      selection.path ? OpenBeside(source, *selection.path) : Exposures(source.views.frames);
  const auto [first, end, step] = selection.Within(exposures.count(), keys, key);
  exposures.indices.clear();
  for (int64_t frame = first; frame < end; frame += step) exposures.indices.push_back(frame);
  return exposures;
}

// A description's own choice of frames is among all those of a dataset, whatever their image keys.
ScanSource OpenProjections(const std::string& path, Keys& keys) {
  const Selection selection = Select(keys, "projections");
  if (!selection.path)
    FailInFile(path, "it must name the projections, as in: projections = \"views/*.tif\"");
  const toml::node* image_keys = keys.Find("image_keys");
  ScanSource source =
      OpenScanFile(*selection.path, image_keys == nullptr && selection.frames.empty());
  source.path = path;
  if (image_keys != nullptr) {
    SortByImageKeys(image_keys->is_string() ? ReadImageKeys(keys.Path("image_keys").value_or(""))
                                            : keys.Numbers("image_keys", 0),
                    source);
  }
  const auto [first, end, step] = selection.Within(source.views.count(), keys, "projections");
  KeepViews(first, end, step, source);
  return source;
}

void TakeImages(Keys& keys, ScanSource& source) {
  Override(OpenSelection(keys, "darks", source), source.darks);
  Override(OpenSelection(keys, "bad_pixels", source), source.bad_pixels);
  if (const auto path = keys.Path("weights")) source.weights = OpenBeside(source, *path);
  if (source.weights.count() != 0 && source.weights.count() != source.views.count()) {
    keys.Fail("weights", absl::StrFormat("has %d frames, but there are %d views",
                                         source.weights.count(), source.views.count()));
  }
  if (const auto flats = OpenSelection(keys, "flats", source)) source.flats = {*flats};
  if (const auto flats = OpenSelection(keys, "flats_after", source)) {
    source.flats.push_back(*flats);
    source.flats.back().time = static_cast<double>(source.views.count());
  }
  if (const auto axis = keys.Choice("axis", {"vertical", "horizontal"})) {
    if (source.transposed != (*axis == 1))
      std::swap(source.orbit.flip_columns, source.orbit.flip_rows);
    source.transposed = *axis == 1;
  }
}

void TakeAngles(Keys& keys, double unit, ScanSource& source) {
  std::vector<double>& angles = source.orbit.angles;
  const toml::node* node = keys.Find("angles");
  if (node == nullptr) return;
  // A mirror or a cone that only the files speak of may be news to whoever chose the angles' sign.
  source.direction_known = (!source.orbit.flip_columns || keys.Has("flip")) &&
                           (source.magnification == 1 || keys.Has("beam"));
  std::optional<Keys> series = keys.Table("angles");
  source.maybe_radians = !keys.Has("angle_unit");
  const auto read = [&](const std::string& path, const std::string& column) {
    angles = ReadAngles(path, unit, column);
    // A file that names its unit gives the same angles whichever is assumed.
    source.maybe_radians = source.maybe_radians && ReadAngles(path, 1, column) != angles;
  };
  if (node->is_string()) {
    read(keys.Path("angles").value_or(""), "");
  } else if (series && series->Has("file")) {
    const toml::node* column = series->Find("column");
    series->RefuseOthers();
    read(series->Path("file").value_or(""),
         column == nullptr ? "" : column->value_or(std::string("?")));
  } else if (series) {
    const double first = series->Number("first").value_or(0);
    const auto step = series->Number("step"), last = series->Number("last"),
               range = series->Number("range");
    const auto count = series->Counts<1>("count");
    series->RefuseOthers();
    if (int{step.has_value()} + int{last.has_value()} + int{range.has_value()} != 1) {
      keys.Fail("angles", "needs exactly one of step, last and range");
    }
    angles.resize(count ? (*count)[0] : source.views.count());
    const auto size = static_cast<double>(angles.size());
    const double each = step   ? *step
                        : last ? (*last - first) / std::max(size - 1, 1.0)
                               : range.value_or(0) / size;
    for (size_t v = 0; v < angles.size(); ++v)
      angles[v] = (first + static_cast<double>(v) * each) * unit;
  } else {
    angles = keys.Numbers("angles", 0);
    for (double& angle : angles) angle *= unit;
  }
  // A list may also have an angle for each frame of the file, views or not.
  if (static_cast<int64_t>(angles.size()) != source.views.frames->count()) return;
  if (2 * source.views.count() < source.views.frames->count()) source.maybe_radians = false;
  for (int64_t v = 0; v < source.views.count(); ++v) angles[v] = angles[source.views.indices[v]];
  angles.resize(source.views.count());
}

// What the description gives by itself takes the place of what the files say, or fail to say.
void SetAsideFiles(Keys& keys, ScanSource& source) {
  const bool views = keys.Has("machine") || keys.Has("vectors");
  const bool orbit = keys.Has("angles") && (keys.Has("beam") || keys.Has("source_to_axis"));
  if (keys.Has("values") || (source.bare && (keys.Has("flats") || keys.Has("white_level")))) {
    source.objections.erase(Topic::kValues);
    source.response = {};
  }
  if (views || keys.Has("angles")) source.objections.erase(Topic::kAngles);
  if (views || keys.Has("pixel_size")) source.objections.erase(Topic::kPixelSize);
  if (views || orbit) source.objections.erase(Topic::kGeometry);
  if (source.geometry && (views || orbit)) {
    source.geometry.reset();
    source.other_geometries.clear();
    source.centre_known = false;
  }
  for (const std::string_view key : kOrbitKeys) {
    if (source.geometry && keys.Has(key)) {
      keys.Fail(key,
                "has no place in tomosynthesis; for an orbit, give both the beam and the angles");
    }
  }
  if (views) source.transposed = false;
  const auto settled = [&](const Doubt& doubt) {
    return !doubt.key.empty() && keys.Has(doubt.key);
  };
  source.doubts.erase(std::remove_if(source.doubts.begin(), source.doubts.end(), settled),
                      source.doubts.end());
  // Lengths beside plain images are in pixels, unless the description itself gives those a size.
  if (source.bare && (keys.Has("voxel_size") || keys.Has("grid_centre") ||
                      keys.Has("rise_per_turn") || keys.Has("length_unit"))) {
    source.orbit.pixel_width = source.orbit.pixel_height = 1;
    source.has_pixel_size = false;
  }
}

// A pixel_size without a beam is that of a parallel beam, even if a NeXus file's distances make a
// cone.
void TakeBeam(Keys& keys, ScanSource& source) {
  tomography::Orbit& orbit = source.orbit;
  if (const auto beam = keys.Choice("beam", AllNames<Beam>())) {
    orbit.beam = NamedValue<Beam>(*beam);
  } else if (source.magnification != 1 && keys.Has("pixel_size") && !keys.Has("source_to_axis") &&
             !keys.Has("source_to_detector")) {
    orbit.beam = Beam::kParallel;
    source.warnings.push_back(
        absl::StrFormat("pixel_size is taken at the axis, in a parallel beam; with beam = \"cone\" "
                        "it is the detector's, "
                        "which the file's distances magnify %.4g times",
                        source.magnification));
  }
  if (orbit.beam != Beam::kParallel) return;
  orbit.pixel_width /= source.magnification;
  orbit.pixel_height /= source.magnification;
}

void TakeOrbit(Keys& keys, ScanSource& source) {
  tomography::Orbit& orbit = source.orbit;
  const double unit =
      keys.Choice("angle_unit", {"degrees", "radians"}) == 1 ? 1 : tomography::kDegree;
  TakeAngles(keys, unit, source);
  if (const auto pixel = keys.Positive<2>("pixel_size")) {
    for (size_t v = 0; source.translations_in_pixels && v < orbit.translations.size(); ++v) {
      orbit.translations[v][0] *= (*pixel)[0] / orbit.pixel_width;
      orbit.translations[v][2] *= (*pixel)[1] / orbit.pixel_height;
    }
    orbit.pixel_width = (*pixel)[0];
    orbit.pixel_height = (*pixel)[1];
    source.has_pixel_size = true;
  }
  for (const auto& [key, distance] : {std::pair("source_to_axis", &orbit.source_to_axis),
                                      {"source_to_detector", &orbit.source_to_detector}}) {
    Override(keys.Positive(key), *distance);
    if (keys.Find(key) == nullptr) continue;
    if (orbit.beam == Beam::kParallel) keys.Fail(key, R"(needs beam = "cone" or beam = "fan")");
    if (!source.has_pixel_size) keys.Fail(key, "needs a pixel_size too");
  }
  Override(keys.Number("centre_row"), orbit.centre_row);
  Override(keys.Number("rise_per_turn"), orbit.rise_per_turn);
  if (keys.Has("rise_per_turn")) orbit.translations.clear();
  for (const auto& [key, turn] : {std::pair("tilt", &orbit.tilt),
                                  {"slant", &orbit.slant},
                                  {"yaw", &orbit.yaw},
                                  {"axis_tilt", &orbit.axis_tilt}}) {
    if (const auto angle = keys.Number(key)) *turn = unit * *angle;
  }
  if (!(std::abs(orbit.axis_tilt) < tomography::kPi / 2) && keys.Has("axis_tilt"))
    keys.Fail("axis_tilt", "must be less than a right angle");
  if (const auto flip = keys.Choice("flip", {"none", "columns", "rows", "both"})) {
    orbit.flip_columns = *flip % 2 == 1;
    orbit.flip_rows = *flip >= 2;
  }
}

// A preset, or a vector for each view, takes the place of the orbit.
void TakeViews(Keys& keys, ScanSource& source) {
  const auto machine = keys.Choice("machine", {"ge", "hologic"});
  const auto vectors = keys.Path("vectors");
  if (!machine && !vectors) return;
  for (const std::string_view key : kOrbitKeys) {
    if (keys.Find(key) != nullptr) keys.Fail(key, "has no place beside machine or vectors");
  }
  source.has_pixel_size = source.centre_known = source.direction_known = true;
  if (machine) {
    if (vectors) keys.Fail("vectors", "has no place beside machine");
    source.geometry = *MakeGeometry(*machine == 0 ? tomography::GeTomosynthesis()
                                                  : tomography::HologicTomosynthesis());
    return;
  }
  if (!source.grid_size || !source.voxel_size || keys.Find("beam") == nullptr) {
    keys.Fail("vectors", "needs a beam, a grid_size and a voxel_size too");
  }
  const auto [numbers, each] = ReadViewVectors(*vectors);
  const auto geometry = FromAstra(source.orbit.beam, numbers, source.columns(), source.rows(),
                                  {*source.grid_size, *source.voxel_size}, each == 6);
  if (!geometry.ok()) FailInFile(*vectors, geometry.status().message());
  source.geometry = *geometry;
}

void TakeCorrections(Keys& keys, ScanSource& source) {
  Corrections& corrections = source.corrections;
  if (const auto kind = keys.Choice("values", {"line_integrals", "intensities"}))
    corrections.intensities = *kind == 1;
  Override(keys.Positive("white_level"), corrections.white_level);
  Override(keys.Positive("saturation"), corrections.saturation);
  Override(keys.Positive("outliers"), corrections.outliers);
  if (const auto width = keys.Counts<1>("ring_width")) corrections.ring_width = (*width)[0];
  if (keys.Find("beam_hardening") != nullptr)
    corrections.beam_hardening = keys.Numbers("beam_hardening", 0);
  if (const toml::node* node = keys.Find("air"); node != nullptr && node->is_boolean()) {
    corrections.find_air = node->value_or(true);
  } else if (const auto air = keys.Counts<4>("air")) {
    const auto [left, right, top, bottom] = *air;
    const Frames& frames = *source.views.frames;
    if (left >= right || right > frames.columns() || top >= bottom || bottom > frames.rows()) {
      keys.Fail("air", absl::StrFormat("must be [first column, end column, first row, end row] "
                                       "within %d columns and %d rows",
                                       frames.columns(), frames.rows()));
    }
    corrections.air = air;
  }
  if (keys.Find("paganin") == nullptr) return;
  constexpr double kWavelengthAtOneKev = 1.239841984e-6;
  std::optional<Keys> paganin = keys.Table("paganin");
  if (paganin && source.has_pixel_size) {
    const double wavelength = kWavelengthAtOneKev / paganin->Positive("energy").value_or(HUGE_VAL);
    corrections.paganin_area = wavelength * paganin->Positive("distance").value_or(0) *
                               paganin->Positive("delta_over_beta").value_or(0) /
                               (4 * tomography::kPi);
    paganin->RefuseOthers();
  }
  if (corrections.paganin_area == 0) {
    keys.Fail("paganin",
              "must be a table of energy, distance and delta_over_beta, and needs a pixel_size");
  }
}

// `stem` starts the names of the arrays.
std::string Describe(const tomography::Scan& scan, const std::string& stem) {
  const auto list = [](const auto& values) { return toml::array{values[0], values[1], values[2]}; };
  const tomography::Grid& grid = scan.geometry.grid;
  toml::table table{{"format_version", 1},
                    {"projections", stem + "_projections.npy"},
                    {"values", "line_integrals"},
                    {"beam", NameOf(scan.geometry.beam)},
                    {"vectors", stem + "_views.txt"},
                    {"grid_size", list(grid.size)},
                    {"voxel_size", list(grid.voxel)},
                    {"grid_centre", list(grid.centre)}};
  if (!scan.weights.empty()) table.insert("weights", stem + "_weights.npy");
  if (scan.geometry.curved) table.insert("detector", "curved");
  if (!scan.centre_known) table.insert("centre_column", "auto");
  if (!scan.in_millimetres) table.insert("length_unit", "pixel");
  std::ostringstream text;
  text << toml::toml_formatter(table, toml::format_flags::allow_unicode_strings) << '\n';
  return text.str();
}

}  // namespace

ScanSource OpenDescription(const std::string& path) {
  const toml::table table = Parse(path);
  Keys keys(path, table);
  if (keys.Number("format_version").value_or(1) != 1) {
    keys.Fail("format_version", "must be 1; a later one needs a later Piazzi");
  }
  ScanSource source = OpenProjections(path, keys);
  SetAsideFiles(keys, source);
  TakeImages(keys, source);
  TakeBeam(keys, source);
  source.orbit.curved = keys.Choice("detector", {"flat", "curved"}) == 1;
  Override(keys.Counts<3>("grid_size"), source.grid_size);
  Override(keys.Positive<3>("voxel_size"), source.voxel_size);
  if (const std::vector<double> centre = keys.Numbers("grid_centre", 3); !centre.empty()) {
    source.grid_centre = {centre[0], centre[1], centre[2]};
  }
  TakeViews(keys, source);
  TakeOrbit(keys, source);
  if (const toml::node* centre = keys.Find("centre_column")) {
    source.centre_known = centre->value_or(std::string()) != "auto";
    if (source.centre_known) source.orbit.centre_column = keys.Number("centre_column");
  }
  if (keys.Choice("length_unit", {"mm", "pixel"}) == 1) source.has_pixel_size = false;
  TakeCorrections(keys, source);
  keys.RefuseOthers();
  source.names.push_back(path);
  for (const std::string& named : keys.named_paths()) source.names.push_back(WithoutDataset(named));
  if (!source.geometry && source.orbit.angles.empty() && source.objections.empty()) {
    FailInFile(
        path, "it must give the angles, as in: angles = \"angles.txt\", or angles = {range = 180}");
  }
  return source;
}

void WriteDescription(const tomography::Scan& scan, const std::string& path) {
  const tomography::Geometry& geometry = scan.geometry;
  const std::string stem = std::filesystem::path(path).replace_extension();
  OutputFile description(path), views(stem + "_views.txt");
  description.Write(Describe(scan, std::filesystem::path(stem).filename()));
  std::string text = "# Source, detector centre, column step and row step: x, y and z of each.\n";
  for (const tomography::View& view : geometry.views) {
    for (const tomography::Point& point :
         {view.source, view.centre, view.column_step, view.row_step}) {
      for (const double value : point) AppendNumber(text, value);
    }
    text.back() = '\n';
  }
  views.Write(text);
  Image image;
  image.shape = {static_cast<int64_t>(geometry.views.size()), geometry.rows, geometry.columns};
  image.values = scan.projections;
  ThrowIfError(WriteImage(image, stem + "_projections.npy"));
  image.values = scan.weights;
  if (!scan.weights.empty()) ThrowIfError(WriteImage(image, stem + "_weights.npy"));
  views.Commit();
  description.Commit();
}

}  // namespace piazzi::internal
