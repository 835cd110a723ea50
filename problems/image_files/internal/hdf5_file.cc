#include "piazzi/problems/image_files/internal/hdf5_file.h"

#include <absl/strings/match.h>
#include <hdf5.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <mutex>

namespace piazzi::internal {
namespace {

// While this lives, no other thread of ours is in the library, and it prints no errors.
class Turn {
 public:
  Turn() {
    H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_); }

 private:
  static inline std::recursive_mutex mutex;
  std::lock_guard<std::recursive_mutex> lock_{mutex};
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

// Adds the library's innermost message if the result is an error.
hid_t Checked(hid_t result, const std::string& path, const std::string& action) {
  if (result >= 0) return result;
  std::string cause;
  const auto take_first = [](unsigned, const H5E_error2_t* error, void* text) {
    *static_cast<std::string*>(text) = error->desc;
    return 1;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take_first, &cause);
  FailInFile(path, "cannot " + action + ": " + cause);
}

using Handle = std::shared_ptr<const hid_t>;

Handle Own(hid_t id) {
  return {new hid_t(id), [](const hid_t* owned) {
            const Turn turn;
            if (*owned >= 0) H5Idec_ref(*owned);
            delete owned;
          }};
}

Handle OpenDataset(hid_t file, const std::string& path, const std::string& name) {
  // Chunks that span many frames are then decompressed once.
  constexpr size_t kCacheSlots = 10007, kCacheBytes = size_t{1} << 30;
  const Handle access = Own(H5Pcreate(H5P_DATASET_ACCESS));
  H5Pset_chunk_cache(*access, kCacheSlots, kCacheBytes, 1);
  return Own(Checked(H5Dopen2(file, name.c_str(), *access), path, "open " + name));
}

Handle OpenAttribute(hid_t file, const std::string& object, const std::string& name) {
  return Own(H5Aopen_by_name(file, object.c_str(), name.c_str(), H5P_DEFAULT, H5P_DEFAULT));
}

// The file that a link has led to and, for a virtual dataset, those that it draws on.
std::vector<std::string> FilesOf(hid_t dataset) {
  char name[PATH_MAX] = {};
  H5Fget_name(dataset, name, sizeof(name));
  std::vector<std::string> files = {name};
  const Handle properties = Own(H5Dget_create_plist(dataset));
  size_t sources = 0;
  H5Pget_virtual_count(*properties, &sources);
  for (size_t k = 0; k < sources; ++k) {
    H5Pget_virtual_filename(*properties, k, name, sizeof(name) - 1);
    files.push_back(std::filesystem::path(files[0]).parent_path() / name);
  }
  return files;
}

class DatasetFrames final : public Frames {
 public:
  // With `by_rows` a stack is stored [row][frame][column].
  DatasetFrames(hid_t file, std::string path, std::string name, bool by_rows)
      : path_(std::move(path)), name_(std::move(name)), dataset_(OpenDataset(file, path_, name_)) {
    const Handle space = Own(H5Dget_space(*dataset_)), stored = Own(H5Dget_type(*dataset_));
    std::vector<hsize_t> sizes(std::max(H5Sget_simple_extent_ndims(*space), 0));
    H5Sget_simple_extent_dims(*space, sizes.data(), nullptr);
    Encoding encoding{H5Tget_class(*stored) == H5T_FLOAT ? 'f' : '?'};
    if (H5Tget_class(*stored) == H5T_INTEGER) {
      encoding = {H5Tget_sign(*stored) == H5T_SGN_NONE ? 'u' : 'i',
                  static_cast<int>(H5Tget_size(*stored))};
    }
    by_rows_ = by_rows && sizes.size() == 3;
    if (by_rows_) std::swap(sizes[0], sizes[1]);
    Describe(path_ + ":" + name_, {sizes.begin(), sizes.end()}, encoding);
    files = FilesOf(*dataset_);
    files.push_back(path_);
  }

  void Read(int64_t frame, float* target) const override {
    const Turn turn;
    std::vector<hsize_t> first(shape.size()), sizes(shape.begin(), shape.end());
    for (auto axis = static_cast<int>(shape.size()) - 3; axis >= 0; --axis) {
      first[axis] = frame % shape[axis];
      frame /= shape[axis];
      sizes[axis] = 1;
    }
    if (by_rows_) {
      std::swap(first[0], first[1]);
      std::swap(sizes[0], sizes[1]);
    }
    const Handle source = Own(H5Dget_space(*dataset_));
    const Handle memory =
        Own(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
    H5Sselect_hyperslab(*source, H5S_SELECT_SET, first.data(), nullptr, sizes.data(), nullptr);
    Checked(H5Dread(*dataset_, H5T_NATIVE_FLOAT, *memory, *source, H5P_DEFAULT, target), path_,
            "read " + name_ + " (it is damaged, or its compression needs HDF5_PLUGIN_PATH)");
  }

 private:
  std::string path_, name_;
  Handle dataset_;
  bool by_rows_ = false;
};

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

std::vector<double> Hdf5File::Numbers(const std::string& dataset) const {
  const Turn turn;
  const Handle data = OpenDataset(*file_, path_, dataset), space = Own(H5Dget_space(*data));
  std::vector<double> numbers(std::max<hssize_t>(H5Sget_simple_extent_npoints(*space), 0));
  if (numbers.empty()) return numbers;
  Checked(H5Dread(*data, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, numbers.data()), path_,
          "read numbers from " + dataset);
  return numbers;
}

std::unique_ptr<Frames> Hdf5File::Stack(const std::string& dataset) const {
  const Turn turn;
  // Data Exchange marks sinograms with axes = "y:theta:x".
  const bool by_rows = absl::StartsWith(TextAttribute(dataset, "axes"), "y:theta");
  auto frames = std::make_unique<DatasetFrames>(*file_, path_, dataset, by_rows);
  const std::vector<double> spacing = NumberAttribute(dataset, "spacing_xyz");
  const std::vector<double> origin = NumberAttribute(dataset, "origin_xyz");
  if (spacing.size() == 3 && origin.size() == 3) {
    frames->placement = {{spacing[0], spacing[1], spacing[2]},
                         {origin[0], origin[1], origin[2]},
                         TextAttribute(dataset, "length_unit") == "mm"};
  }
  return frames;
}

std::string Hdf5File::TextAttribute(const std::string& object, const std::string& name) const {
  const Turn turn;
  const Handle attribute = OpenAttribute(*file_, object, name), type = Own(H5Aget_type(*attribute));
  if (H5Tget_class(*type) != H5T_STRING ||
      H5Sget_simple_extent_npoints(*Own(H5Aget_space(*attribute))) != 1) {
    return {};
  }
  if (H5Tis_variable_str(*type) > 0) {
    char* text = nullptr;
    H5Aread(*attribute, *type, static_cast<void*>(&text));
    const std::shared_ptr<char> owner(text, H5free_memory);
    return text == nullptr ? "" : text;
  }
  std::vector<char> text(H5Tget_size(*type) + 1);
  H5Aread(*attribute, *type, text.data());
  return text.data();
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
  const Handle data =
      Own(check(H5Dcreate2(*file, "/volume", type, *space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)));
  constexpr hsize_t kPieceValues = 1 << 18;
  const hsize_t layer = ValueCount(image) / sizes[0], layers = 1 + kPieceValues / layer;
  std::vector<hsize_t> start(sizes.size()), piece = sizes;
  for (; start[0] < sizes[0]; start[0] += layers) {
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
  if (image.placement) {
    attach("spacing_xyz", H5T_NATIVE_DOUBLE, 3, image.placement->spacing.data());
    attach("origin_xyz", H5T_NATIVE_DOUBLE, 3, image.placement->origin.data());
    const std::string unit = image.placement->in_millimetres ? "mm" : "pixel";
    const Handle text = Own(H5Tcopy(H5T_C_S1));
    H5Tset_size(*text, unit.size() + 1);
    attach("length_unit", *text, 1, unit.c_str());
  }
  check(H5Fflush(*file, H5F_SCOPE_LOCAL));
}

}  // namespace piazzi::internal
