// A dataset as frames. The library reads fill values, and says nothing, where a virtual dataset has
// no source, so the sources are checked here.
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "problems/image_files/hdf5_handles.h"

namespace piazzi::internal::hdf5 {
namespace {

namespace fs = std::filesystem;

size_t SourceCount(hid_t properties) {
  size_t count = 0;
  H5Pget_virtual_count(properties, &count);
  return count;
}

// In the places where the library looks. Empty if it is in none.
std::string FindSource(fs::path name, const std::string& holder) {
  const fs::path home = fs::absolute(holder).parent_path();
  std::vector<fs::path> places;
  if (name.is_absolute()) places.push_back(std::exchange(name, name.filename()));
  const char* prefixes = std::getenv("HDF5_VDS_PREFIX");  // NOLINT(concurrency-mt-unsafe)
  for (const absl::string_view prefix :
       absl::StrSplit(prefixes == nullptr ? "" : prefixes, ':', absl::SkipEmpty())) {
    places.push_back(absl::StrReplaceAll(prefix, {{"${ORIGIN}", home.string()}}) / name);
  }
  std::error_code ignored;
  places.insert(places.end(),
                {home / name, name, fs::weakly_canonical(holder, ignored).parent_path() / name});
  for (const fs::path& place : places) {
    if (fs::is_regular_file(place, ignored)) return place;
  }
  return {};
}

// Adds the file that a link has led to and, for a virtual dataset, all that it draws on.
void AddSources(hid_t dataset, const std::string& title, int depth,
                std::vector<std::string>& files) {
  constexpr int kMaxDepth = 8;
  if (depth > kMaxDepth) FailInFile(title, "this virtual dataset draws on itself");
  char text[PATH_MAX] = {};
  H5Fget_name(dataset, text, sizeof(text));
  const std::string holder = files.emplace_back(text);
  const Handle properties = Own(H5Dget_create_plist(dataset));
  std::set<std::pair<std::string, std::string>> seen;
  for (size_t k = 0, count = SourceCount(*properties); k < count; ++k) {
    // Sources that are numbered by a pattern end at the first that is missing.
    const auto name_of = [&](auto get) {
      get(*properties, k, text, sizeof(text) - 1);
      return absl::StrReplaceAll(text, {{"%b", "0"}, {"%%", "%"}});
    };
    const std::string name = name_of(H5Pget_virtual_filename),
                      inner = name_of(H5Pget_virtual_dsetname);
    if (!seen.emplace(name, inner).second) continue;
    const std::string found = name == "." ? holder : FindSource(name, holder);
    if (found.empty())
      FailInFile(title, "this virtual dataset draws on " + name + ", which is missing");
    const Handle file = Own(Checked(H5Fopen(found.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT), found,
                                    "open this source of " + title));
    AddSources(*OpenDataset(*file, found, inner), title, depth + 1, files);
  }
}

// The first and last index along an axis that each source fills. Empty if all are filled.
std::vector<std::array<hsize_t, 2>> MappedRanges(hid_t dataset, int axis) {
  const Handle properties = Own(H5Dget_create_plist(dataset));
  std::vector<std::array<hsize_t, 2>> ranges(SourceCount(*properties));
  for (size_t k = 0; k < ranges.size(); ++k) {
    hsize_t first[H5S_MAX_RANK] = {}, last[H5S_MAX_RANK] = {};
    if (H5Sget_select_bounds(*Own(H5Pget_virtual_vspace(*properties, k)), first, last) < 0)
      return {};
    ranges[k] = {first[axis], last[axis]};
  }
  return ranges;
}

class DatasetFrames final : public Frames {
 public:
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
    AddSources(*dataset_, path_ + ":" + name_, 0, files);
    mapped_ = MappedRanges(*dataset_, by_rows_ ? 1 : 0);
    files.push_back(path_);
    if (sizes.size() == 3) StudyLayout(file, *stored, encoding);
  }

  std::optional<FrameExtent> Locate(int64_t frame) const override {
    if (starts_.empty() || starts_[frame] < 0) return {};
    return FrameExtent{&holder_, starts_[frame], row_stride_, plain_};
  }

  void Read(int64_t frame, float* target) const override { ReadRows(frame, {0, rows()}, target); }

  void ReadRows(int64_t frame, Range some, float* target) const override {
    const Turn turn;
    std::vector<hsize_t> first(shape.size()), sizes(shape.begin(), shape.end());
    if (shape.size() > 1) {
      first[shape.size() - 2] = some.begin;
      sizes[shape.size() - 2] = some.size();
    }
    for (auto axis = static_cast<int>(shape.size()) - 3; axis >= 0; --axis) {
      first[axis] = frame % shape[axis];
      frame /= shape[axis];
      sizes[axis] = 1;
    }
    if (shape.size() > 2 && !mapped_.empty() &&
        std::none_of(mapped_.begin(), mapped_.end(), [&](const auto& range) {
          return range[0] <= first[0] && first[0] <= range[1];
        })) {
      FailInFile(path_, absl::StrFormat("the virtual dataset %s has no source for frame %d", name_,
                                        first[0]));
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
  // Finds the frames that lie in the file as they are, and can be read past the library's lock.
  void StudyLayout(hid_t file, hid_t stored, Encoding encoding) {
    constexpr int64_t kMaxChunks = 1 << 13;  // Each search goes through all of them.
    const Handle properties = Own(H5Dget_create_plist(*dataset_));
    hsize_t chunk[3] = {}, user_block = 0;
    const bool chunked =
        H5Pget_layout(*properties) == H5D_CHUNKED && H5Pget_chunk(*properties, 3, chunk) == 3;
    if (chunked && chunk[by_rows_ ? 1 : 0] == 1) {  // No chunk is needed twice, so none is cached.
      dataset_.reset();
      dataset_ = Own(Checked(H5Dopen2(file, name_.c_str(), H5P_DEFAULT), path_, "open " + name_));
    }
    plain_ = {encoding.kind, static_cast<int>(H5Tget_size(stored)),
              (H5Tget_order(stored) == H5T_ORDER_BE) == kLittleEndian};
    holder_.resize(std::max<ssize_t>(H5Fget_name(*dataset_, nullptr, 0), 0));
    H5Fget_name(*dataset_, holder_.data(), holder_.size() + 1);
    H5Pget_userblock(*Own(H5Fget_create_plist(*Own(H5Iget_file_id(*dataset_)))), &user_block);
    if (H5Tget_precision(stored) != 8 * H5Tget_size(stored) ||
        (plain_.kind == 'f' && plain_.bytes != 4 && plain_.bytes != 8) || user_block != 0 ||
        H5Pget_nfilters(*properties) != 0) {
      return;
    }
    const int64_t row_bytes = int64_t{columns()} * plain_.bytes, frame_bytes = rows() * row_bytes;
    row_stride_ = by_rows_ ? count() * row_bytes : row_bytes;
    if (const haddr_t start = chunked ? HADDR_UNDEF : H5Dget_offset(*dataset_);
        start != HADDR_UNDEF) {
      for (int64_t k = 0; k < count(); ++k)
        starts_.push_back(static_cast<int64_t>(start) + k * (by_rows_ ? row_bytes : frame_bytes));
    }
    const auto each = static_cast<int64_t>(chunk[0]);
    if (!chunked || by_rows_ || chunk[1] != static_cast<hsize_t>(rows()) ||
        chunk[2] != static_cast<hsize_t>(columns()) || count() / each > kMaxChunks)
      return;
    haddr_t start = HADDR_UNDEF;
    for (int64_t k = 0; k < count(); ++k) {
      const hsize_t corner[] = {static_cast<hsize_t>(k), 0, 0};
      if (k % each == 0 &&
          H5Dget_chunk_info_by_coord(*dataset_, corner, nullptr, &start, nullptr) < 0)
        start = HADDR_UNDEF;
      starts_.push_back(
          start == HADDR_UNDEF ? -1 : static_cast<int64_t>(start) + k % each * frame_bytes);
    }
  }

  std::string holder_;  // The file with the data, to which a link may have led.
  std::vector<int64_t> starts_;
  int64_t row_stride_ = 0;
  Encoding plain_;
  std::string path_, name_;
  Handle dataset_;
  bool by_rows_ = false;
  std::vector<std::array<hsize_t, 2>> mapped_;
};

}  // namespace

Handle OpenDataset(hid_t file, const std::string& path, const std::string& name) {
  // Chunks that span many frames are then decompressed once.
  constexpr size_t kCacheSlots = 10007, kCacheBytes = size_t{1} << 30;
  const Handle access = Own(H5Pcreate(H5P_DATASET_ACCESS));
  H5Pset_chunk_cache(*access, kCacheSlots, kCacheBytes, 1);
  const hid_t dataset = H5Dopen2(file, name.c_str(), *access);
  if (dataset >= 0) return Own(dataset);
  H5L_info_t link = {};
  const bool linked =
      H5Lget_info(file, name.c_str(), &link, H5P_DEFAULT) >= 0 && link.type == H5L_TYPE_EXTERNAL;
  std::vector<char> value(linked ? link.u.val_size : 0);
  const char *other = nullptr, *inner = nullptr;
  if (linked && H5Lget_val(file, name.c_str(), value.data(), value.size(), H5P_DEFAULT) >= 0 &&
      H5Lunpack_elink_val(value.data(), value.size(), nullptr, &other, &inner) >= 0) {
    FailInFile(path, absl::StrFormat("%s is a link to %s in %s, which cannot be opened; that file "
                                     "may also lie beside this one",
                                     name, inner, other));
  }
  return Own(Checked(H5Dopen2(file, name.c_str(), *access), path, "open " + name));
}

std::unique_ptr<Frames> OpenStack(hid_t file, const std::string& path, const std::string& name,
                                  bool by_rows) {
  return std::make_unique<DatasetFrames>(file, path, name, by_rows);
}

}  // namespace piazzi::internal::hdf5
