#include "piazzi/problems/tomography/scan_files.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <filesystem>

#include "piazzi/base/internal/backend.h"
#include "piazzi/base/internal/collectives.h"
#include "piazzi/base/internal/guard.h"
#include "piazzi/base/internal/text.h"
#include "piazzi/problems/tomography/internal/centre.h"
#include "piazzi/problems/tomography/internal/corrections.h"
#include "piazzi/problems/tomography/internal/points.h"
#include "piazzi/problems/tomography/internal/scan_shares.h"
#include "piazzi/problems/tomography/internal/support.h"

namespace piazzi::tomography {
namespace {

using internal::FailInFile;
using internal::Range;
using internal::ScanSource;

void CheckViews(ScanSource& source) {
  const int64_t views = source.views.count();
  std::vector<double>& angles = source.orbit.angles;
  if (!source.geometry && angles.empty()) {
    source.warnings.emplace_back(
        "the scan gives no angles, so its views are taken to divide 180 degrees evenly");
    angles = EvenAngles(static_cast<int>(views), kPi);
  }
  const size_t given = source.geometry ? source.geometry->views.size() : angles.size();
  if (static_cast<int64_t>(given) != views) {
    FailInFile(source.path, absl::StrFormat("there are %d views, but %d %s", views, given,
                                            source.geometry ? "in the geometry" : "angles"));
  }
  if (source.geometry) {
    if (source.geometry->columns == source.columns() && source.geometry->rows == source.rows())
      return;
    FailInFile(source.path,
               absl::StrFormat("the machine has %d x %d pixels, but the images have %d x %d",
                               source.geometry->rows, source.geometry->columns, source.rows(),
                               source.columns()));
  }
  const auto [least, most] = std::minmax_element(angles.begin(), angles.end());
  if (views > 1 && *most - *least < 2.1 * kPi * kDegree) {
    source.warnings.push_back(absl::StrFormat(
        "the angles span only %.3g degrees; are they in radians?", (*most - *least) / kDegree));
  }
}

int Fitting(double extent, double voxel) {
  return static_cast<int>(std::clamp(std::round(extent / voxel), 1.0, 1e6));
}

// The grid keeps about its extent. Slices that stand alone keep their thickness.
void Resample(const Point& voxel, Beam beam, Grid& grid) {
  for (int k = 0; k < (beam == Beam::kFan || grid.size[2] == 1 ? 2 : 3); ++k) {
    grid.size[k] = Fitting(grid.size[k] * grid.voxel[k], voxel[k]);
    grid.voxel[k] = voxel[k];
  }
}

void Bin(const internal::Binning& binning, Geometry& geometry) {
  const int spare_columns = geometry.columns % binning.columns,
            spare_rows = geometry.rows % binning.rows;
  for (View& view : geometry.views) {
    view.centre =
        view.centre - 0.5 * spare_columns * view.column_step - 0.5 * spare_rows * view.row_step;
    view.column_step = binning.columns * view.column_step;
    view.row_step = binning.rows * view.row_step;
  }
  geometry.columns /= binning.columns;
  geometry.rows /= binning.rows;
  // Sides of the voxel that are already long stay as they are.
  Grid& grid = geometry.grid;
  const double wanted = binning.columns * std::min(grid.voxel[0], grid.voxel[1]);
  for (int k = 0; k < 3; ++k) {
    const int factor = std::min({Fitting(wanted, grid.voxel[k]), binning.columns, grid.size[k]});
    if (k == 2) grid.centre[k] -= 0.5 * (grid.size[k] % factor) * grid.voxel[k];
    grid.size[k] /= factor;
    grid.voxel[k] *= factor;
  }
}

void Crop(const ReadScanOptions& options, Grid& grid) {
  for (int k = 0; k < 3; ++k) {
    auto [first, end] = options.region[k];
    if (first < 0) first += grid.size[k];
    if (end <= 0) end += grid.size[k];
    if (first < 0 || first >= end || end > grid.size[k]) {
      throw Failure(InvalidInput(
          absl::StrFormat("the voxels from %d up to %d along %c are not among the %d of the grid",
                          first, end, "xyz"[k], grid.size[k])));
    }
    if (k == 2 && options.middle_slice) {
      first = (first + end) / 2;
      end = first + 1;
    }
    grid.centre[k] += 0.5 * (first + end - grid.size[k]) * grid.voxel[k];
    grid.size[k] = end - first;
  }
}

Geometry GeometryOf(const ScanSource& source, const ReadScanOptions& options,
                    const internal::Binning& binning) {
  Result<Geometry> made = source.geometry ? *source.geometry : MakeGeometry(source.orbit);
  if (!made.ok()) FailInFile(source.path, made.status().message());
  Geometry& geometry = *made;
  if (source.geometry && source.orbit.centre_column)
    internal::SetCentreColumn(geometry, *source.orbit.centre_column);
  Grid& grid = geometry.grid;
  if (source.voxel_size) Resample(*source.voxel_size, geometry.beam, grid);
  if (source.voxel_size && source.geometry) grid.voxel = *source.voxel_size;
  grid.size = source.grid_size.value_or(grid.size);
  grid.centre = source.grid_centre.value_or(grid.centre);
  if (const Status status = Check(geometry); !status.ok())
    FailInFile(source.path, status.message());
  Bin(binning, geometry);
  if (const auto side = options.voxel_size) Resample({*side, *side, *side}, geometry.beam, grid);
  Crop(options, grid);
  internal::ThrowIfError(Check(geometry));
  return geometry;
}

// Those behind a part of the grid, and those that show the axis.
Range RowsNeeded(const Geometry& geometry, const ScanSource& source,
                 const ReadScanOptions& options) {
  constexpr int64_t kSpareRows = 8;
  const bool part = options.middle_slice || options.region[2] != std::array<int, 2>{};
  if (!part || source.geometry) return {0, geometry.rows};
  Range rows = internal::RowsBehindGrid(geometry);
  if (!source.centre_known && geometry.beam == Beam::kCone) {
    const Range central = internal::CentralRows(geometry);
    rows = {std::min(rows.begin, central.begin), std::max(rows.end, central.end)};
  }
  return {std::max<int64_t>(rows.begin - kSpareRows, 0),
          std::min<int64_t>(rows.end + kSpareRows, geometry.rows)};
}

Scan Read(const std::string& path, const ReadScanOptions& options, Context& context) {
  const internal::Ranks ranks(context);
  internal::ThreadPool& threads = context.host().threads();
  constexpr int kRingWidth = 5;
  ScanSource source = internal::ExtensionOf(path) == ".toml" ? internal::OpenDescription(path)
                                                             : internal::OpenScanFile(path);
  CheckViews(source);
  Orbit& orbit = source.orbit;
  orbit.columns = source.columns();
  orbit.rows = source.rows();
  if (options.centre_column) orbit.centre_column = options.centre_column;
  source.centre_known = (source.centre_known && !options.find_centre) || options.centre_column;
  if (options.bin > orbit.columns) {
    FailInFile(path, absl::StrFormat("its %d columns do not fill a bin of %d", orbit.columns,
                                     options.bin));
  }
  internal::Binning binning{options.bin, std::min(options.bin, orbit.rows), {}};
  binning.kept_rows = RowsNeeded(GeometryOf(source, options, binning), source, options);
  const auto geometry = [&] {
    Geometry whole = GeometryOf(source, options, binning);
    internal::SelectRows(whole, binning.kept_rows);
    return whole;
  };

  Scan scan{geometry(),      {},          {}, source.centre_known, source.has_pixel_size,
            source.warnings, source.files};
  LoadProjections(ranks, source, binning, options.progress, threads, scan);
  const std::optional<int> ring_width =
      options.ring_width ? options.ring_width : source.corrections.ring_width;
  if (ring_width ? *ring_width > 0 : !source.flats.empty() && ShowsRings(ranks, scan)) {
    RemoveRings(ranks, ring_width.value_or(kRingWidth), context.host(), scan);
  }
  if (source.geometry || (source.centre_known && source.direction_known)) return scan;

  // Opposed rays of a diverging beam agree only if the angles have the right sign.
  auto centre = FindCentre(ranks, scan.geometry, scan, threads);
  if (!source.direction_known && orbit.beam != Beam::kParallel) {
    constexpr double kClearlyBetter = 0.9;
    const std::vector<double> given = orbit.angles;
    for (double& angle : orbit.angles) angle = -angle;
    const auto reversed = FindCentre(ranks, geometry(), scan, threads);
    if (reversed && (!centre || reversed->mismatch < kClearlyBetter * centre->mismatch)) {
      centre = reversed;
    } else {
      orbit.angles = given;
    }
  }
  if (centre && !source.centre_known) {
    orbit.centre_column = (centre->column + 0.5) * options.bin - 0.5;
    scan.centre_known = true;
  }
  scan.geometry = geometry();
  return scan;
}

std::string TomlString(const std::filesystem::path& path) {
  return "\"" + absl::StrReplaceAll(path.filename().string(), {{"\"", "\\\""}, {"\n", "\\n"}}) +
         "\"";
}

std::string Describe(const Scan& scan, const std::string& stem) {
  const auto list = [](const auto& values) {
    return "[" +
           absl::StrJoin(values, ", ",
                         [](std::string* text, double value) {
                           absl::StrAppendFormat(text, "%.15g", value);
                         }) +
           "]";
  };
  constexpr const char* kBeams[] = {"parallel", "fan", "cone"};
  const Grid& grid = scan.geometry.grid;
  std::string text = absl::StrFormat(
      "format_version = 1\nprojections = %s\nvalues = \"line_integrals\"\nbeam = \"%s\"\nvectors = "
      "%s\n"
      "grid_size = %s\nvoxel_size = %s\ngrid_centre = %s\n",
      TomlString(stem + "_projections.npy"), kBeams[static_cast<int>(scan.geometry.beam)],
      TomlString(stem + "_views.txt"), list(grid.size), list(grid.voxel), list(grid.centre));
  if (!scan.weights.empty()) text += "weights = " + TomlString(stem + "_weights.npy") + "\n";
  if (!scan.centre_known) text += "centre_column = \"auto\"\n";
  if (!scan.in_millimetres) text += "length_unit = \"pixel\"\n";
  return text;
}

void Write(const Scan& scan, const std::string& path) {
  const Geometry& geometry = scan.geometry;
  const std::string stem = std::filesystem::path(path).replace_extension();
  internal::OutputFile description(path), views(stem + "_views.txt");
  description.Write(Describe(scan, stem));
  std::string text = "# Source, detector centre, column step and row step: x, y and z of each.\n";
  for (const View& view : geometry.views) {
    for (const Point& point : {view.source, view.centre, view.column_step, view.row_step}) {
      for (const double value : point) internal::AppendNumber(text, value);
    }
    text.back() = '\n';
  }
  views.Write(text);
  Image image;
  image.shape = {static_cast<int64_t>(geometry.views.size()), geometry.rows, geometry.columns};
  image.values = scan.projections;
  internal::ThrowIfError(WriteImage(image, stem + "_projections.npy"));
  image.values = scan.weights;
  if (!scan.weights.empty()) internal::ThrowIfError(WriteImage(image, stem + "_weights.npy"));
  views.Commit();
  description.Commit();
}

}  // namespace

Result<Scan> ReadScan(const std::string& path, const ReadScanOptions& options, Context context) {
  return Together(internal::Ranks(context), [&]() -> Result<Scan> {
    if (options.bin < 1 || options.ring_width.value_or(0) < 0 ||
        !(options.voxel_size.value_or(1) > 0) ||
        !std::isfinite(options.centre_column.value_or(0))) {
      return InvalidInput(
          "the bin and the voxel size must be above 0, the ring width at least 0, and the centre "
          "finite");
    }
    return Read(path, options, context);
  });
}

Status WriteScan(const Scan& scan, const std::string& path) {
  PIAZZI_RETURN_IF_ERROR(Check(scan.geometry));
  if (internal::ExtensionOf(path) != ".toml")
    return InvalidInput(path + ": the name of a scan's description must end in .toml");
  return internal::Guard([&] {
    Write(scan, path);
    return Status();
  });
}

}  // namespace piazzi::tomography
