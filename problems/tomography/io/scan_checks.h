// What is looked over in a scan's source before any pixel is read.
#pragma once

#include "problems/tomography/io/scan_source.h"

namespace piazzi::internal {

// Fails unless the views and their geometry fit. It fills in angles that are missing.
void CheckViews(ScanSource& source);
// Of slips that would give a wrong volume, and no error.
void WarnOfOrbit(ScanSource& source);
std::vector<std::string> FilesOf(const ScanSource& source);

}  // namespace piazzi::internal
