#include "piazzi/base/internal/file.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <archive.h>
#include <archive_entry.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "piazzi/base/status.h"

namespace piazzi::internal {
namespace {

constexpr int kBufferBytes = 1 << 16;

// A shared Piazzi loads libarchive when it first opens a file. With the ten libraries that it
// brings along, that takes longer than a small solve, and a program that only solves is spared it.
#ifdef PIAZZI_LOADS_LIBARCHIVE
void* FindInLibarchive(const char* name) {
  void* library = dlopen("libarchive.so.13", RTLD_LAZY);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function != nullptr) return function;
  throw Failure(
      Unavailable(absl::StrCat("files need libarchive, which did not load: ", dlerror())));
}
#define PIAZZI_ARCHIVE_CALL(name)  \
  decltype(&archive_##name) name = \
      reinterpret_cast<decltype(name)>(FindInLibarchive("archive_" #name))
#else
#define PIAZZI_ARCHIVE_CALL(name) decltype(&archive_##name) name = archive_##name
#endif

struct LibarchiveCalls {
  PIAZZI_ARCHIVE_CALL(entry_free);
  PIAZZI_ARCHIVE_CALL(entry_new);
  PIAZZI_ARCHIVE_CALL(entry_set_filetype);
  PIAZZI_ARCHIVE_CALL(error_string);
  PIAZZI_ARCHIVE_CALL(filter_code);
  PIAZZI_ARCHIVE_CALL(read_data);
  PIAZZI_ARCHIVE_CALL(read_free);
  PIAZZI_ARCHIVE_CALL(read_new);
  PIAZZI_ARCHIVE_CALL(read_next_header);
  PIAZZI_ARCHIVE_CALL(read_open_filename);
  PIAZZI_ARCHIVE_CALL(read_support_filter_bzip2);
  PIAZZI_ARCHIVE_CALL(read_support_filter_gzip);
  PIAZZI_ARCHIVE_CALL(read_support_filter_xz);
  PIAZZI_ARCHIVE_CALL(read_support_filter_zstd);
  PIAZZI_ARCHIVE_CALL(read_support_format_empty);
  PIAZZI_ARCHIVE_CALL(read_support_format_raw);
  PIAZZI_ARCHIVE_CALL(write_add_filter_bzip2);
  PIAZZI_ARCHIVE_CALL(write_add_filter_gzip);
  PIAZZI_ARCHIVE_CALL(write_add_filter_xz);
  PIAZZI_ARCHIVE_CALL(write_add_filter_zstd);
  PIAZZI_ARCHIVE_CALL(write_close);
  PIAZZI_ARCHIVE_CALL(write_data);
  PIAZZI_ARCHIVE_CALL(write_free);
  PIAZZI_ARCHIVE_CALL(write_header);
  PIAZZI_ARCHIVE_CALL(write_new);
  PIAZZI_ARCHIVE_CALL(write_open_fd);
  PIAZZI_ARCHIVE_CALL(write_set_bytes_in_last_block);
  PIAZZI_ARCHIVE_CALL(write_set_bytes_per_block);
  PIAZZI_ARCHIVE_CALL(write_set_filter_option);
  PIAZZI_ARCHIVE_CALL(write_set_format_raw);
};
#undef PIAZZI_ARCHIVE_CALL

const LibarchiveCalls& Libarchive() {
  static const LibarchiveCalls kCalls;
  return kCalls;
}

struct Compression {
  const char* suffix;
  int (*LibarchiveCalls::*read)(archive*);
  int (*LibarchiveCalls::*write)(archive*);
};

constexpr Compression kCompressions[] = {
    {".gz", &LibarchiveCalls::read_support_filter_gzip, &LibarchiveCalls::write_add_filter_gzip},
    {".bz2", &LibarchiveCalls::read_support_filter_bzip2, &LibarchiveCalls::write_add_filter_bzip2},
    {".xz", &LibarchiveCalls::read_support_filter_xz, &LibarchiveCalls::write_add_filter_xz},
    {".zst", &LibarchiveCalls::read_support_filter_zstd, &LibarchiveCalls::write_add_filter_zstd},
};

const Compression* CompressionOf(std::string_view path) {
  for (const Compression& compression : kCompressions) {
    if (absl::EndsWith({path.data(), path.size()}, compression.suffix)) return &compression;
  }
  return nullptr;
}

[[noreturn]] void FailWithCode(const std::string& path, const char* action, int code) {
  throw Failure(InvalidInput(
      absl::StrCat(path, ": cannot ", action, ": ", std::generic_category().message(code))));
}

}  // namespace

std::string_view WithoutCompressionSuffix(std::string_view path) {
  return CompressionOf(path) != nullptr ? path.substr(0, path.rfind('.')) : path;
}

InputFile::InputFile(std::string path, Decompress decompress)
    : path_(std::move(path)), archive_(Libarchive().read_new(), Libarchive().read_free) {
  struct stat status {};
  if (stat(path_.c_str(), &status) != 0 || access(path_.c_str(), R_OK) != 0) {
    FailWithCode(path_, "read", errno);
  }
  if (S_ISDIR(status.st_mode)) FailWithCode(path_, "read", EISDIR);

  archive* reader = archive_.get();
  if (decompress == Decompress::kByContent) {
    for (const Compression& compression : kCompressions) (Libarchive().*compression.read)(reader);
  }
  Libarchive().read_support_format_raw(reader);
  Libarchive().read_support_format_empty(reader);
  if (Libarchive().read_open_filename(reader, path_.c_str(), kBufferBytes) != ARCHIVE_OK) Fail();
  archive_entry* entry = nullptr;
  const int result = Libarchive().read_next_header(reader, &entry);
  at_end_ = result == ARCHIVE_EOF;
  if (result != ARCHIVE_OK && !at_end_) Fail();
  if (S_ISREG(status.st_mode) && Libarchive().filter_code(reader, 0) == ARCHIVE_FILTER_NONE) {
    size_ = status.st_size;
  }
}

int64_t InputFile::Read(void* target, int64_t count) {
  int64_t done = 0;
  while (done < count && !at_end_) {
    const int64_t more =
        Libarchive().read_data(archive_.get(), static_cast<char*>(target) + done, count - done);
    if (more < 0) Fail();
    at_end_ = more == 0;
    done += more;
  }
  return done;
}

void InputFile::Fail() const {
  const char* cause = Libarchive().error_string(archive_.get());
  throw Failure(InvalidInput(absl::StrCat(path_, ": the file is truncated or damaged (",
                                          cause != nullptr ? cause : "cannot decompress", ")")));
}

OutputFile::OutputFile(std::string path)
    : path_(std::move(path)), archive_(Libarchive().write_new(), Libarchive().write_free) {
  try {
    Open();
  } catch (...) {
    Discard();
    throw;
  }
}

OutputFile::~OutputFile() { Discard(); }

void OutputFile::Open() {
  struct stat earlier {};
  const bool exists = stat(path_.c_str(), &earlier) == 0;
  if (path_.empty() || (exists && !S_ISREG(earlier.st_mode))) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    static std::atomic<int> serial = 0;
    std::error_code error;
    target_ = std::filesystem::weakly_canonical(path_, error);
    if (error) FailWithCode(path_, "write", error.value());
    const std::string name = absl::StrCat(target_, ".", getpid(), "-", serial++, ".tmp");
    const mode_t mode = exists ? earlier.st_mode & 0777 : 0666;
    descriptor_ = open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor_ >= 0) temporary_ = name;
  }
  Check(descriptor_ >= 0);

  archive* writer = archive_.get();
  if (const Compression* compression = CompressionOf(path_))
    (Libarchive().*compression->write)(writer);
  Libarchive().write_set_filter_option(writer, "gzip", "timestamp", nullptr);  // Repeatable bytes.
  Libarchive().write_set_format_raw(writer);
  Libarchive().write_set_bytes_per_block(writer, kBufferBytes);
  Libarchive().write_set_bytes_in_last_block(writer, 1);
  Check(Libarchive().write_open_fd(writer, descriptor_) == ARCHIVE_OK);
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(Libarchive().entry_new(),
                                                                       Libarchive().entry_free);
  Libarchive().entry_set_filetype(entry.get(), AE_IFREG);
  Check(Libarchive().write_header(writer, entry.get()) == ARCHIVE_OK);
}

void OutputFile::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const int64_t written = Libarchive().write_data(archive_.get(), bytes.data(), bytes.size());
    Check(written > 0);
    bytes.remove_prefix(written);
  }
}

void OutputFile::Close() {
  if (descriptor_ < 0) return;
  Check(Libarchive().write_close(archive_.get()) == ARCHIVE_OK);
  Check(temporary_.empty() || fsync(descriptor_) == 0);
  Check(close(std::exchange(descriptor_, -1)) == 0);
}

void OutputFile::Commit() {
  Close();
  Check(temporary_.empty() || rename(temporary_.c_str(), target_.c_str()) == 0);
  temporary_.clear();
}

void OutputFile::Discard() {
  archive_.reset();
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::Check(bool ok) const {
  if (!ok) FailWithCode(path_, "write", errno);
}

void CheckWritable(const std::string& path) {
  std::error_code ignored;
  // Opening a pipe, and closing it again, would end its reader.
  if (!std::filesystem::is_other(path, ignored)) const OutputFile trial(path);
}

}  // namespace piazzi::internal
