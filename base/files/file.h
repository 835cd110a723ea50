// Files, plain or compressed. Every error is a Failure that starts with the file's name.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "base/files/archive_stream.h"

namespace piazzi::internal {

// "scene.txt" for "scene.txt.bz2".
std::string_view WithoutCompressionSuffix(std::string_view path);

// 1 for "/dev/stdout", 3 for "/dev/fd/3", and -1 for a name that is not of an open descriptor.
int DescriptorNamed(const std::string& path);

// Binary formats say kNever, since their first bytes may look like a compressed stream's.
enum class Decompress { kByContent, kNever };

// Reads a file or a pipe from start to end. It undoes gzip, bzip2, xz and zstd, and checks
// their checksums by the time that it gives the last byte.
class InputFile {
 public:
  explicit InputFile(std::string path, Decompress decompress = Decompress::kByContent);

  const std::string& path() const { return path_; }
  // The size of the contents, or -1 if the file is compressed or a pipe.
  int64_t size() const { return size_; }

  // Returns the number of bytes read, which is below `count` only at the end of the file.
  int64_t Read(void* target, int64_t count);

 private:
  std::string path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::unique_ptr<ByteSource> source_;
  std::string_view block_;  // What is left of the source's latest.
  int64_t size_ = -1;
  bool at_end_ = false;
};

// A plain, regular file, of which several threads may read any parts.
class RandomAccessFile {
 public:
  explicit RandomAccessFile(std::string path);

  const std::string& path() const { return path_; }
  int64_t size() const { return size_; }

  // Returns the number of bytes read, which is below `count` only at the end of the file.
  int64_t Read(int64_t offset, void* target, int64_t count) const;

 private:
  std::string path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  int64_t size_ = -1;
};

// Throws if a compressed file is damaged. Contents that make no sense may come before its checksum.
void CheckIntact(const std::string& path);

// Writes under a temporary name, so that an earlier file survives unless Commit() succeeds. Names
// that end in .gz, .bz2, .xz or .zst are compressed. Devices and pipes are written in place, and
// so is a name such as /dev/stdout, after whatever its file already holds.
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
  size_t unsent_bytes_ = 0;  // Written since the disk was last set to work.
  std::unique_ptr<ByteSink> sink_;
};

// Fails as writing would, and leaves nothing behind: for use before a long computation.
void CheckWritable(const std::string& path);

}  // namespace piazzi::internal
