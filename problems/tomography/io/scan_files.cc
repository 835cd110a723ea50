#include "piazzi/problems/tomography/scan_files.h"

#include "base/guard.h"
#include "piazzi/problems/tomography/streaming.h"
#include "problems/tomography/io/scan_source.h"

namespace piazzi::tomography {

Result<Scan> ReadScan(const std::string& path, const ReadScanOptions& options, Context context) {
  Result<ScanStream> stream = ScanStream::Open(path, options, std::move(context));
  if (!stream.ok()) return stream.status();
  return stream->Read();
}

Status WriteScan(const Scan& scan, const std::string& path) {
  PIAZZI_RETURN_IF_ERROR(Check(scan.geometry));
  if (internal::ExtensionOf(path) != ".toml")
    return InvalidInput(path + ": the name of a scan's description must end in .toml");
  return internal::Guard([&] {
    internal::WriteDescription(scan, path);
    return Status();
  });
}

}  // namespace piazzi::tomography
