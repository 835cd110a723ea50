#include "base/files/file.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include "piazzi/base/status.h"

namespace piazzi::internal {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void FailWithCode(const std::string& path, const char* action, int code) {
  throw Failure(InvalidInput(
      absl::StrCat(path, ": cannot ", action, ": ", std::generic_category().message(code))));
}

// -1 for a pipe or a device. `file` is what opening the path has just given.
int64_t SizeOf(const std::string& path, std::FILE* file) {
  struct stat status {};
  if (file == nullptr || fstat(fileno(file), &status) != 0) FailWithCode(path, "read", errno);
  if (S_ISDIR(status.st_mode)) FailWithCode(path, "read", EISDIR);
  return S_ISREG(status.st_mode) ? status.st_size : -1;
}

}  // namespace

std::string_view WithoutCompressionSuffix(std::string_view path) {
  return HasCompressionSuffix(path) ? path.substr(0, path.rfind('.')) : path;
}

int DescriptorNamed(const std::string& path) {
  constexpr int kMaxLinks = 40;
  std::error_code error;
  fs::path link = fs::absolute(path, error);
  for (int hop = 0; hop < kMaxLinks && !error && fs::is_symlink(link, error); ++hop) {
    int descriptor = -1;
    if (absl::SimpleAtoi(link.filename().string(), &descriptor) &&
        fs::equivalent(link.parent_path(), "/proc/self/fd", error)) {
      return descriptor;
    }
    link = link.parent_path() / fs::read_symlink(link, error);
  }
  return -1;
}

InputFile::InputFile(std::string path, Decompress decompress)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "re"), std::fclose) {
  const int64_t size = SizeOf(path_, file_.get());
  source_ = MakeSource(path_, fileno(file_.get()), size, decompress == Decompress::kByContent);
  if (!source_->compressed()) size_ = size;
}

// It stays a block ahead, so that whoever takes the last byte has had the checksum checked.
int64_t InputFile::Read(void* target, int64_t count) {
  int64_t done = 0;
  while (!at_end_ && (done < count || block_.empty())) {
    const size_t copied = block_.copy(static_cast<char*>(target) + done, count - done);
    done += static_cast<int64_t>(copied);
    block_.remove_prefix(copied);
    if (block_.empty()) at_end_ = (block_ = source_->Next()).empty();
  }
  return done;
}

RandomAccessFile::RandomAccessFile(std::string path)
    : path_(std::move(path)),
      file_(std::fopen(path_.c_str(), "re"), std::fclose),
      size_(SizeOf(path_, file_.get())) {
  if (size_ < 0) throw Failure(InvalidInput(path_ + ": it is not a regular file"));
}

int64_t RandomAccessFile::Read(int64_t offset, void* target, int64_t count) const {
  int64_t done = 0;
  for (int64_t more = -1; done < count && more != 0; done += std::max<int64_t>(more, 0)) {
    more =
        pread(fileno(file_.get()), static_cast<char*>(target) + done, count - done, offset + done);
    if (more < 0 && errno != EINTR) FailWithCode(path_, "read", errno);
  }
  return done;
}

void CheckIntact(const std::string& path) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return;
  InputFile file(path);
  char ignored[1 << 12];
  while (file.size() < 0 && file.Read(ignored, sizeof(ignored)) > 0) {
  }
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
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
  if (path_.empty() || (exists && !S_ISREG(earlier.st_mode) && !S_ISSOCK(earlier.st_mode))) {
    std::fflush(stdout);
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else if (const int named = DescriptorNamed(path_); named >= 0) {
    std::fflush(stdout);
    if ((fcntl(named, F_GETFL) & O_ACCMODE) == O_RDONLY) FailWithCode(path_, "write", EBADF);
    descriptor_ = fcntl(named, F_DUPFD_CLOEXEC, 0);
  } else {
    // Renaming would replace even a file that its owner has protected.
    Check(!exists || access(path_.c_str(), W_OK) == 0);
    static std::atomic<int> serial = 0;
    std::error_code error;
    target_ = fs::weakly_canonical(path_, error);
    if (error) FailWithCode(path_, "write", error.value());
    const std::string name = absl::StrCat(target_, ".", getpid(), "-", serial++, ".tmp");
    const mode_t mode = exists ? earlier.st_mode & 0777 : 0666;
    descriptor_ = open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor_ >= 0) temporary_ = name;
    if (descriptor_ >= 0 && exists) fchmod(descriptor_, mode);  // Without the umask.
  }
  Check(descriptor_ >= 0);
  sink_ = MakeSink(path_, descriptor_);
  Check(sink_ != nullptr);
}

// The disk works while the rest is formatted, so that little is left for Close() to wait for.
void OutputFile::Write(std::string_view bytes) {
  constexpr size_t kWriteBackBytes = size_t{8} << 20;
  Check(sink_->Write(bytes));
  if ((unsent_bytes_ += bytes.size()) < kWriteBackBytes || temporary_.empty()) return;
  sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);
  unsent_bytes_ = 0;
}

void OutputFile::Close() {
  if (descriptor_ < 0) return;
  Check(sink_->Finish());
  Check(temporary_.empty() || fsync(descriptor_) == 0);
  Check(close(std::exchange(descriptor_, -1)) == 0);
}

void OutputFile::Commit() {
  Close();
  Check(temporary_.empty() || rename(temporary_.c_str(), target_.c_str()) == 0);
  temporary_.clear();
}

void OutputFile::Discard() {
  sink_.reset();
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::Check(bool ok) const {
  if (!ok) FailWithCode(path_, "write", errno);
}

void CheckWritable(const std::string& path) {
  std::error_code ignored;
  // Opening a pipe, and closing it again, would end its reader.
  if (!fs::is_other(path, ignored)) const OutputFile trial(path);
}

}  // namespace piazzi::internal
