#include "problems/image_files/file_ranges.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "problems/image_files/frames.h"

namespace piazzi::internal {
namespace {

Descriptor Own(int file) {
  return {new int(file), [](const int* owned) {
            if (*owned >= 0) close(*owned);
            delete owned;
          }};
}

std::string Cause(int code = errno) { return std::generic_category().message(code); }

}  // namespace

Descriptor OpenDescriptor(const std::string& name, bool to_write) {
  const int file = open(name.c_str(), (to_write ? O_RDWR : O_RDONLY) | O_CLOEXEC);
  if (file < 0) FailInFile(name, (to_write ? "cannot write: " : "cannot read: ") + Cause());
  return Own(file);
}

Descriptor TemporaryFile(int64_t bytes) {
  std::error_code ignored;
  std::string path = std::filesystem::temp_directory_path(ignored) / "piazzi-XXXXXX";
  const int file = mkostemp(path.data(), O_CLOEXEC);
  const int error = file < 0 ? errno : posix_fallocate(file, 0, bytes);
  if (file >= 0) unlink(path.c_str());
  Descriptor owned = Own(file);
  if (error == 0) return owned;
  throw Failure(Status(StatusCode::kOutOfMemory, "no room for " + std::to_string(bytes) +
                                                     " bytes in " + path + ": " + Cause(error)));
}

void ReadRange(int file, const std::string& name, int64_t offset, int64_t bytes, void* target) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count =
        pread(file, static_cast<char*>(target) + done, bytes - done, offset + done);
    if (count == 0) FailInFile(name, "the file is cut short");
    if (count < 0 && errno != EINTR) FailInFile(name, "cannot read: " + Cause());
    done += std::max<ssize_t>(count, 0);
  }
}

void WriteRange(int file, const std::string& name, int64_t offset, int64_t bytes,
                const void* source) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count =
        pwrite(file, static_cast<const char*>(source) + done, bytes - done, offset + done);
    if (count < 0 && errno != EINTR) FailInFile(name, "cannot write: " + Cause());
    done += std::max<ssize_t>(count, 0);
  }
}

}  // namespace piazzi::internal
