#include "problems/image_files/hdf5_file.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include <algorithm>

#include "base/files/text.h"
#include "problems/image_files/hdf5_handles.h"

namespace piazzi::internal {
namespace {

using namespace hdf5;  // NOLINT(google-build-using-namespace)

Handle OpenAttribute(hid_t file, const std::string& object, const std::string& name) {
  return Own(H5Aopen_by_name(file, object.c_str(), name.c_str(), H5P_DEFAULT, H5P_DEFAULT));
}

// Empty unless the object is one string.
std::string ReadText(hid_t type, hid_t space, FunctionRef<void(hid_t type, void* text)> read) {
  if (H5Tget_class(type) != H5T_STRING || H5Sget_simple_extent_npoints(space) != 1) return {};
  if (H5Tis_variable_str(type) > 0) {
    char* text = nullptr;
    read(type, static_cast<void*>(&text));
    const std::shared_ptr<char> owner(text, H5free_memory);
    return text == nullptr ? "" : text;
  }
  std::vector<char> text(H5Tget_size(type) + 1);
  read(type, text.data());
  return text.data();
}

}  // namespace

std::string WithoutDataset(const std::string& path) { return path.substr(0, path.rfind(":/")); }

bool IsHdf5Name(const std::string& path) {
  const std::string extension = ExtensionOf(WithoutDataset(path));
  return extension == ".h5" || extension == ".hdf5" || extension == ".hdf" || extension == ".nxs" ||
         extension == ".nx";
}

std::unique_ptr<Frames> OpenHdf5(const std::string& path) {
  const Hdf5File file(WithoutDataset(path));
  if (path != file.path()) return file.Stack(path.substr(file.path().size() + 1));
  for (const char* name : {"/volume", "/exchange/data", "/data"}) {
    if (file.Has(name)) return file.Stack(name);
  }
  FailInFile(path, "name a dataset, as in " + path + ":/entry/data");
}

Hdf5File::Hdf5File(std::string path) : path_(std::move(path)) {
  const Turn turn;
  file_ =
      Own(Checked(H5Fopen(path_.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT), path_, "open it as HDF5"));
}

bool Hdf5File::Has(const std::string& object) const {
  const Turn turn;
  return H5Lexists(*file_, object.c_str(), H5P_DEFAULT) > 0;
}

std::vector<std::string> Hdf5File::Members(const std::string& group) const {
  const Turn turn;
  std::vector<std::string> names;
  const auto add = [](hid_t, const char* name, const H5L_info_t*, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(name);
    return 0;
  };
  H5Literate_by_name(*file_, group.c_str(), H5_INDEX_NAME, H5_ITER_INC, nullptr, add, &names,
                     H5P_DEFAULT);
  for (std::string& name : names) name.insert(0, group == "/" ? group : group + "/");
  return names;
}

bool Hdf5File::IsGroup(const std::string& object) const {
  const Turn turn;
  return *Own(H5Gopen2(*file_, object.c_str(), H5P_DEFAULT)) >= 0;
}

std::optional<std::vector<int64_t>> Hdf5File::Shape(const std::string& dataset) const {
  const Turn turn;
  const Handle data = Own(H5Dopen2(*file_, dataset.c_str(), H5P_DEFAULT));
  hsize_t sizes[H5S_MAX_RANK];
  const int rank = H5Sget_simple_extent_dims(*Own(H5Dget_space(*data)), sizes, nullptr);
  if (rank < 0) return {};
  return std::vector<int64_t>(sizes, sizes + rank);
}

std::vector<double> Hdf5File::Numbers(const std::string& dataset) const {
  const Turn turn;
  const Handle data = OpenDataset(*file_, path_, dataset), space = Own(H5Dget_space(*data));
  const Handle type = Own(H5Dget_type(*data));
  if (H5Tget_class(*type) == H5T_STRING) {
    double number = 0;
    return absl::SimpleAtod(Text(dataset), &number) ? std::vector{number} : std::vector<double>();
  }
  std::vector<double> numbers(std::max<hssize_t>(H5Sget_simple_extent_npoints(*space), 0));
  if (numbers.empty()) return numbers;
  if (H5Pget_layout(*Own(H5Dget_create_plist(*data))) == H5D_VIRTUAL) {
    OpenStack(*file_, path_, dataset, false);  // Which checks its sources.
  }
  Checked(H5Dread(*data, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, numbers.data()), path_,
          "read numbers from " + dataset);
  return numbers;
}

std::string Hdf5File::Text(const std::string& dataset) const {
  const Turn turn;
  const Handle data = Own(H5Dopen2(*file_, dataset.c_str(), H5P_DEFAULT));
  return ReadText(*Own(H5Dget_type(*data)), *Own(H5Dget_space(*data)), [&](hid_t type, void* text) {
    H5Dread(*data, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, text);
  });
}

std::unique_ptr<Frames> Hdf5File::Stack(const std::string& dataset) const {
  const Turn turn;
  // Data Exchange names the axes, as in "theta:y:x", or "y:theta:x" for sinograms.
  const std::string axes = TextAttribute(dataset, "axes");
  const bool by_rows = absl::StartsWith(axes, "y:theta");
  if (absl::StrContains(axes, "theta") && absl::StrContains(axes, "x:")) {
    FailInFile(path_, absl::StrFormat("the axes of %s must be theta:y:x or y:theta:x, but are %s",
                                      dataset, Quoted(axes)));
  }
  std::unique_ptr<Frames> frames = OpenStack(*file_, path_, dataset, by_rows);
  const std::vector<double> spacing = NumberAttribute(dataset, "spacing_xyz");
  const std::vector<double> origin = NumberAttribute(dataset, "origin_xyz");
  const std::vector<double> directions = NumberAttribute(dataset, "directions_xyz");
  if (spacing.size() == 3 && origin.size() == 3) {
    frames->placement = {{spacing[0], spacing[1], spacing[2]},
                         {origin[0], origin[1], origin[2]},
                         TextAttribute(dataset, "length_unit") == "mm"};
    for (size_t k = 0; directions.size() == 9 && k < 9; ++k)
      frames->placement->directions[k / 3][k % 3] = directions[k];
  }
  // As netCDF packs floats into integers.
  const std::vector<double> slope = NumberAttribute(dataset, "scale_factor"),
                            intercept = NumberAttribute(dataset, "add_offset");
  return Rescaled(std::move(frames), slope.empty() ? 1 : slope[0],
                  intercept.empty() ? 0 : intercept[0]);
}

std::string Hdf5File::TextAttribute(const std::string& object, const std::string& name) const {
  const Turn turn;
  const Handle attribute = OpenAttribute(*file_, object, name);
  return ReadText(*Own(H5Aget_type(*attribute)), *Own(H5Aget_space(*attribute)),
                  [&](hid_t type, void* text) { H5Aread(*attribute, type, text); });
}

std::vector<double> Hdf5File::NumberAttribute(const std::string& object,
                                              const std::string& name) const {
  const Turn turn;
  const Handle attribute = OpenAttribute(*file_, object, name),
               space = Own(H5Aget_space(*attribute));
  std::vector<double> numbers(std::max<hssize_t>(H5Sget_simple_extent_npoints(*space), 0));
  if (H5Aread(*attribute, H5T_NATIVE_DOUBLE, numbers.data()) < 0) numbers.clear();
  return numbers;
}

void WriteHdf5(const Image& image, Samples samples, OutputFile& output) {
  const Turn turn;
  const std::string& path = output.working_path();
  const auto check = [&](hid_t result) { return Checked(result, path, "write HDF5"); };
  const Handle file = Own(check(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT)));
  const std::vector<hsize_t> sizes(image.shape.begin(), image.shape.end());
  const Handle space = Own(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
  const hid_t types[] = {H5T_NATIVE_UINT8, H5T_NATIVE_UINT16, H5T_NATIVE_FLOAT};
  const hid_t type = types[static_cast<int>(image.type)];
  const Handle creation = Own(H5Pcreate(H5P_DATASET_CREATE));
  H5Pset_alloc_time(*creation, H5D_ALLOC_TIME_EARLY);
  H5Pset_fill_time(*creation, H5D_FILL_TIME_NEVER);
  const Handle data =
      Own(check(H5Dcreate2(*file, "/volume", type, *space, H5P_DEFAULT, *creation, H5P_DEFAULT)));
  if (samples.pages != nullptr)
    samples.pages->push_back(static_cast<int64_t>(H5Dget_offset(*data)));
  constexpr hsize_t kPieceValues = 1 << 18;
  const hsize_t layer = ValueCount(image) / sizes[0], layers = 1 + kPieceValues / layer;
  std::vector<hsize_t> start(sizes.size()), piece = sizes;
  for (; samples.pages == nullptr && start[0] < sizes[0]; start[0] += layers) {
    piece[0] = std::min(layers, sizes[0] - start[0]);
    const hsize_t count = piece[0] * layer;
    check(
        H5Sselect_hyperslab(*space, H5S_SELECT_SET, start.data(), nullptr, piece.data(), nullptr));
    const std::string values =
        samples(static_cast<int64_t>(start[0] * layer), static_cast<int64_t>(count));
    const Handle memory =
        Own(H5Screate_simple(static_cast<int>(piece.size()), piece.data(), nullptr));
    check(H5Dwrite(*data, type, *memory, *space, H5P_DEFAULT, values.data()));
  }
  const auto attach = [&](const char* name, hid_t kind, hsize_t count, const void* values) {
    const Handle extent = Own(H5Screate_simple(count > 1 ? 1 : 0, &count, nullptr));
    check(H5Awrite(*Own(H5Acreate2(*data, name, kind, *extent, H5P_DEFAULT, H5P_DEFAULT)), kind,
                   values));
  };
  if (const Annotations& scale = image.annotations; scale.slope != 1 || scale.intercept != 0) {
    attach("scale_factor", H5T_NATIVE_DOUBLE, 1, &scale.slope);
    attach("add_offset", H5T_NATIVE_DOUBLE, 1, &scale.intercept);
  }
  if (image.placement) {
    attach("spacing_xyz", H5T_NATIVE_DOUBLE, 3, image.placement->spacing.data());
    attach("origin_xyz", H5T_NATIVE_DOUBLE, 3, image.placement->origin.data());
    if (const auto& directions = image.placement->directions;
        directions != Placement().directions) {
      attach("directions_xyz", H5T_NATIVE_DOUBLE, 9, directions.data());
    }
    const std::string unit = image.placement->in_millimetres ? "mm" : "pixel";
    const Handle text = Own(H5Tcopy(H5T_C_S1));
    H5Tset_size(*text, unit.size() + 1);
    attach("length_unit", *text, 1, unit.c_str());
  }
  check(H5Fflush(*file, H5F_SCOPE_LOCAL));
}

}  // namespace piazzi::internal
