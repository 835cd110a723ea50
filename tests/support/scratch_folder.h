#pragma once

#include <string>
#include <vector>

namespace piazzi::testing {

// An empty folder that lasts as long as this object.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  std::string Path(const std::string& name = "") const { return path_ + "/" + name; }
  // Stores exactly these bytes, and returns the file's path.
  std::string Write(const std::string& name, const std::string& bytes) const;
  std::string Read(const std::string& name) const;
  // The names of its entries, sorted.
  std::vector<std::string> List() const;

 private:
  std::string path_;
};

}  // namespace piazzi::testing
