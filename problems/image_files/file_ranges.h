// Bytes at known places in files, which any number of threads read and write at once.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace piazzi::internal {

// It closes itself. Errors are Failures that start with `name`.
using Descriptor = std::shared_ptr<const int>;

Descriptor OpenDescriptor(const std::string& name, bool to_write = false);
// A file without a name, in the temporary folder. Its disk space is claimed at once.
Descriptor TemporaryFile(int64_t bytes);

void ReadRange(int file, const std::string& name, int64_t offset, int64_t bytes, void* target);
void WriteRange(int file, const std::string& name, int64_t offset, int64_t bytes,
                const void* source);

}  // namespace piazzi::internal
