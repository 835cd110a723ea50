// Files, plain or compressed. Every error is a Failure that starts with the file's name.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct archive;

namespace piazzi::internal {

// "scene.txt" for "scene.txt.bz2".
std::string_view WithoutCompressionSuffix(std::string_view path);

// Binary formats say kNever, since their first bytes may look like a compressed stream's.
enum class Decompress { kByContent, kNever };

// Reads a file or a pipe from start to end. It undoes gzip, bzip2, xz and zstd.
class InputFile {
 public:
  explicit InputFile(std::string path, Decompress decompress = Decompress::kByContent);

  const std::string& path() const { return path_; }
  // The size of the contents, or -1 if the file is compressed or a pipe.
  int64_t size() const { return size_; }

  // Returns the number of bytes read, which is below `count` only at the end of the file.
  int64_t Read(void* target, int64_t count);

 private:
  [[noreturn]] void Fail() const;

  std::string path_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
  int64_t size_ = -1;
  bool at_end_ = false;
};

// Writes under a temporary name, so that an earlier file survives unless Commit() succeeds. Names
// that end in .gz, .bz2, .xz or .zst are compressed. Devices and pipes are written in place.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  // Buffered, so small pieces are cheap.
  void Write(std::string_view bytes);
  // Where a library that wants a file's name may write the contents, in place of Write().
  const std::string& working_path() const { return temporary_.empty() ? path_ : temporary_; }
  // Puts everything on the disk. Of several files that belong together, close all, then commit.
  void Close();
  // Closes the file and gives it its name.
  void Commit();

 private:
  void Open();
  void Discard();
  void Check(bool ok) const;

  std::string path_, target_, temporary_;  // The target is the path with its links resolved.
  int descriptor_ = -1;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

// Fails as writing would, and leaves nothing behind: for use before a long computation.
void CheckWritable(const std::string& path);

}  // namespace piazzi::internal
